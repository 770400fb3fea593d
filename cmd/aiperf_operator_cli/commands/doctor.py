from typing import Annotated

import typer

from aiperf_operator_cli import client_flags as flags


@flags.with_target
def command(
    name: Annotated[
        str | None, typer.Argument(help="A job or a sweep. Without one, check the cluster.")
    ] = None,
    output: flags.Output = "table",
    *,
    target: flags.Target,
) -> None:
    """Say why a job is stuck, or if the cluster is ready. Exits 1 on a problem."""
    from aiperf_operator.cli.doctor import diagnose

    code = flags.on_cluster(lambda cluster: diagnose(cluster, name, output), target)
    raise typer.Exit(code)
