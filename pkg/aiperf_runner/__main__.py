"""Usage: python runner.pyz PLAN SCRATCH_FOLDER TERMINATION_LOG"""

import os
import secrets
import sys
import tempfile
from pathlib import Path

from aiperf_runner.leader import Leader
from aiperf_runner.measure.figures import Figure
from aiperf_runner.outcome import Outcome, Reason
from aiperf_runner.plan import FIRST_POD_VARIABLE, Plan
from aiperf_runner.pod import Pod
from aiperf_runner.worker import work


def main() -> None:
    plan_file, scratch, termination_log = map(Path, sys.argv[1:])
    plan = Plan.read(plan_file)
    index = int(os.environ.get("JOB_COMPLETION_INDEX", "0")) + int(os.environ.get(FIRST_POD_VARIABLE, "0"))

    def leave_word(outcome: Outcome) -> None:
        termination_log.write_bytes(outcome.encode(needed=list(map(Figure.parse, plan.limited))).encode())

    with tempfile.TemporaryDirectory(prefix="aiperf-", ignore_cleanup_errors=True) as private:
        # The scratch volume may be the user's own, with the files of other pods and attempts on it.
        pod = Pod(plan, scratch / secrets.token_hex(4), Path(private), index if plan.fleet else 0)
        outcome = work(pod, plan.fleet) if plan.fleet and pod.index else Leader(pod).run(leave_word)
        leave_word(outcome)
    # An evicted pod that exits 0 would make its Job Complete.
    sys.exit(0 if outcome.reason == Reason.FINISHED else 1)


if __name__ == "__main__":
    main()
