"""This checkout's manager against that of an earlier commit, in turn, on one apiserver.

python -m hack.bench.release [COMMIT] [--rounds N]
"""

import argparse
import asyncio
import compileall
import os
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from controller_runtime.kinds import JOB
from hack.bench.arena import arena
from hack.bench.operators import Figures, measure
from hack.cluster.shell import REPOSITORY

FIRST_RELEASE = "8b43f9c"
MANAGER: list[str | Path] = [
    sys.executable,
    "-c",
    "from aiperf_operator_cli.main import app; app()",
    "manager",
]
FIELDS = ("launches_per_second", "cpu_ms_per_job", "launch_ms", "cancel_ms", "memory_mib", "start_seconds")


def check_out(commit: str, folder: Path) -> None:
    archive = subprocess.check_output(["git", "archive", commit, "cmd", "pkg", "config"], cwd=REPOSITORY)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    compileall.compile_dir(folder, quiet=1)


async def one_round(checkouts: list[Path]) -> dict[Path, Figures]:
    """Each runs on its own CRDs, with today's libraries."""
    figures = {}
    async with arena() as place:
        for number, checkout in enumerate(checkouts):
            place.plane.install_crds("-k", checkout / "config/crd")
            sources = os.pathsep.join(str(checkout / each) for each in ("cmd", "pkg"))
            manager = place.process(MANAGER, PYTHONPATH=sources)
            figures[checkout] = await measure(place, f"manager-{number}", manager, JOB)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default=FIRST_RELEASE)
    parser.add_argument("--rounds", type=int, default=4)
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        check_out(args.commit, earlier := Path(scratch))
        # The second of a round meets a fuller etcd, so they take turns at being first.
        orders = [REPOSITORY, earlier], [earlier, REPOSITORY]
        rounds = [asyncio.run(one_round(orders[number % 2])) for number in range(args.rounds)]
    print(f"| | Now | {args.commit} | Ratio |\n|---|--:|--:|--:|")
    for field in FIELDS:
        now, then = ([getattr(each[who], field) for each in rounds] for who in (REPOSITORY, earlier))
        ratios = [one / other for one, other in zip(now, then, strict=True)]
        ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"
        medians = f"{statistics.median(now):.3g} | {statistics.median(then):.3g}"
        print(f"| {field.replace('_', ' ')} | {medians} | {ratio} |")


if __name__ == "__main__":
    main()
