from pathlib import Path
from typing import Annotated

import typer

from aiperf_operator_cli import client_flags as flags


@flags.with_target
def command(
    name: flags.StoredRun,
    folder: Annotated[Path | None, typer.Option("--dir", "-d", help="By default ./NAME-RUN.")] = None,
    file: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Only files that match. Repeatable.")
    ] = None,
    download: Annotated[bool, typer.Option(help="Without it, only print the result.")] = True,
    output: flags.Output = "table",
    *,
    target: flags.Target,
) -> None:
    """Download a run's files, and print its result."""
    from aiperf_operator.cli.download import fetch_run

    flags.on_cluster(
        lambda cluster: fetch_run(cluster, name, folder, file or (), output, files=download), target
    )
