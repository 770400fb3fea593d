"""Writes the report of a job or a sweep."""

import re
import sys
from pathlib import Path

from aiperf_operator.cli.connection.target import Target
from aiperf_operator.cli.output.display import say
from aiperf_operator.cli.sources import Sources
from aiperf_operator.model.run import Run
from aiperf_operator.report.job import job_view
from aiperf_operator.report.page import View, as_report
from aiperf_operator.report.sweep import sweep_view


async def write_report(target: Target, reference: str, path: Path | None) -> None:
    async with Sources(target) as sources:
        found = await sources.find(reference)
        subject = found.subject
        if isinstance(subject, Run):
            view = job_view(subject, await found.requests(), series=await found.series())
        else:
            view = sweep_view(subject)
    # A name from a file in a folder must not choose the place.
    run_id = subject.run_id if isinstance(subject, Run) else subject.uid
    stem = re.sub(r"[^\w-]+", "-", f"{subject.name}-{run_id[:8]}").strip("-")
    save(view, path or Path(f"{stem}.html"))


def save(view: View, path: Path) -> None:
    """`-` is standard output."""
    html = as_report(view).encode()
    if str(path) == "-":
        sys.stdout.buffer.write(html)
    else:
        path.write_bytes(html)
        say(f"Wrote {path}")
