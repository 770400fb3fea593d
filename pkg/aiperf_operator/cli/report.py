"""Writes the report of a job, of a sweep, or of several side by side."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from aiperf_operator.cli.connection.target import Target
from aiperf_operator.cli.errors import CommandError, ExitCode
from aiperf_operator.cli.output.display import markdown, say
from aiperf_operator.cli.output.sheets import lead_sheet
from aiperf_operator.cli.sources import Sources
from aiperf_operator.compare.comparison import DEFAULT_LEVEL
from aiperf_operator.compare.contenders import contenders_of
from aiperf_operator.compare.ranking import Ranking
from aiperf_operator.compare.sides import NotComparable, split_variation
from aiperf_operator.model.aggregate import Sweep
from aiperf_operator.report.job import job_view
from aiperf_operator.report.page import View, as_report
from aiperf_operator.report.ranking import ranking_view
from aiperf_operator.report.sweep import sweep_view


async def write_report(target: Target, references: Sequence[str], path: Path | None, output: str) -> None:
    try:
        async with Sources(target) as sources:
            view = await _view(sources, references, plots=output == "html")
    except NotComparable as error:
        raise CommandError(str(error), ExitCode.INVALID) from error
    if output == "markdown":
        _write(f"{markdown(lead_sheet(view))}\n", path or Path("-"))
    else:
        save(view, path or Path(view.file_name))
        if view.lead and str(path) != "-":
            say(str(view.lead.answer))


async def _view(sources: Sources, references: Sequence[str], *, plots: bool) -> View:
    first = references[0]
    is_one_thing = os.path.isdir(first) or ("," not in first and split_variation(first)[1] is None)
    if references[1:] or not is_one_thing:
        groups = [await sources.group(each) for each in references]
        return ranking_view(Ranking(await contenders_of(groups, DEFAULT_LEVEL)))
    found = await sources.find(first)
    if isinstance(found.subject, Sweep):
        return sweep_view(found.subject)
    if not plots:
        return job_view(found.subject, None)
    return job_view(found.subject, await found.requests(), series=await found.series())


def save(view: View, path: Path) -> None:
    _write(as_report(view), path)


def _write(text: str, path: Path) -> None:
    """`-` is standard output."""
    if str(path) == "-":
        sys.stdout.buffer.write(text.encode())
    else:
        path.write_bytes(text.encode())
        say(f"Wrote {path}")
