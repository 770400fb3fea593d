from typing import Annotated

import typer

from aiperf_operator_cli import client_flags as flags


@flags.with_target
def command(
    name: Annotated[str, typer.Argument(help="NAME for its latest run, or NAME@RUN as list --stored shows.")],
    *,
    target: flags.Target,
) -> None:
    """Print a stored run as a file for thresholds.baseline.file."""
    from aiperf_operator.cli.download import print_baseline

    flags.on_cluster(lambda cluster: print_baseline(cluster, name), target)
