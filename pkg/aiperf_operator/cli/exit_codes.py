"""From how a job or a sweep ended to the exit code of `run`."""

from collections.abc import Iterable

from aiperf_operator.api.job_status import TERMINAL_PHASES
from aiperf_operator.api.sweep_status import TERMINAL_PHASES as SWEEP_TERMINAL_PHASES
from aiperf_operator.cli.errors import ExitCode
from aiperf_operator.model.aggregate import Aggregate
from aiperf_operator.model.tuning import Fate
from controller_runtime import Object
from controller_runtime.meta import status_of

_BY_REASON = {
    "ErrorRateExceeded": ExitCode.MISSED,
    "SLAViolated": ExitCode.MISSED,
    "Regression": ExitCode.MISSED,
    "Inconclusive": ExitCode.INCONCLUSIVE,
    "InvalidSpec": ExitCode.INVALID,
    "ConfigRejected": ExitCode.INVALID,
    "BaselineMissing": ExitCode.INVALID,
}
_BY_OUTCOME = {"NothingPassed": ExitCode.MISSED, "Inconclusive": ExitCode.INCONCLUSIVE}
# A miss stands whatever befell the other runs, so it comes first.
_PRECEDENCE = (ExitCode.MISSED, ExitCode.INVALID, ExitCode.FAILED, ExitCode.CANCELLED, ExitCode.INCONCLUSIVE)


def has_ended(resource: Object) -> bool:
    return status_of(resource).get("phase") in (*TERMINAL_PHASES, *SWEEP_TERMINAL_PHASES)


def job_code(status: Object) -> ExitCode:
    by_phase = {"Completed": ExitCode.PASSED, "Cancelled": ExitCode.CANCELLED}
    return by_phase.get(status["phase"], _BY_REASON.get(status.get("reason", ""), ExitCode.FAILED))


def sweep_code(status: Object, children: Iterable[Object] = ()) -> ExitCode:
    """`children` are the statuses of its jobs that have ended, as its own lists only the latest."""
    aggregate, succeeded = Aggregate.from_status(status), status["phase"] == "Succeeded"
    if status["phase"] == "Cancelled" or status.get("reason") in _BY_REASON or aggregate is None:
        return job_code(status)
    codes = set() if succeeded else {job_code(each) for each in (*status.get("runs", ()), *children)}
    if aggregate.recommendation and aggregate.tuning:
        codes.discard(ExitCode.MISSED)  # the settings that lose may miss all they like
        if all(each.outcome is Fate.NOTHING_PASSED for each in aggregate.tuning.settings):
            codes.add(ExitCode.MISSED)
        elif not aggregate.recommendation.settled:
            codes.add(ExitCode.INCONCLUSIVE)
    elif aggregate.searches is not None:
        codes.discard(ExitCode.MISSED)  # to find where the SLA is missed is what a search is for
        codes |= {_BY_OUTCOME[each.outcome] for each in aggregate.searches if each.outcome in _BY_OUTCOME}
    elif succeeded and aggregate.best is None:
        feasible = {each.feasible for each in aggregate.variations}
        if True not in feasible:
            codes.add(ExitCode.MISSED if False in feasible else ExitCode.INCONCLUSIVE)
    otherwise = ExitCode.PASSED if succeeded else ExitCode.FAILED
    return next((code for code in _PRECEDENCE if code in codes), otherwise)
