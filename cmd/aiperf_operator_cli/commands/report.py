from pathlib import Path
from typing import Annotated

import typer

from aiperf_operator_cli import client_flags as flags


@flags.with_target
def command(
    name: Annotated[
        str,
        typer.Argument(help="A job or a sweep, as NAME or NAME@RUN, or a folder that results downloaded."),
    ],
    file: Annotated[
        Path | None, typer.Option("--file", "-f", help="By default ./NAME-RUN.html. - is standard output.")
    ] = None,
    *,
    target: flags.Target,
) -> None:
    """Write one HTML file that opens with no network."""
    import asyncio

    from aiperf_operator.cli.report import write_report

    asyncio.run(write_report(target, name, file))
