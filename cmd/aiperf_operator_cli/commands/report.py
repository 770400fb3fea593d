from pathlib import Path
from typing import Annotated, Literal

import typer

from aiperf_operator_cli import client_flags as flags


@flags.with_target
def command(
    names: Annotated[
        list[str],
        typer.Argument(
            help="A job or a sweep, as NAME or NAME@RUN, or a folder that results downloaded. "
            "Several are ranked on one page; those joined by commas count as trials."
        ),
    ],
    file: Annotated[
        Path | None,
        typer.Option(
            "--file", "-f", help="By default ./NAME-RUN.html; Markdown is printed. - is standard output."
        ),
    ] = None,
    output: Annotated[Literal["html", "markdown"], flags.OUTPUT_FLAG] = "html",
    *,
    target: flags.Target,
) -> None:
    """Write the answer as one page that opens with no network, or as Markdown."""
    import asyncio

    from aiperf_operator.cli.report import write_report

    asyncio.run(write_report(target, names, file, output))
