from typing import Annotated

import typer

from aiperf_operator_cli import client_flags as flags


@flags.with_target
def command(
    name: flags.Reference,
    wait: Annotated[bool, typer.Option("--wait", help="Return once it has stopped.")] = False,
    *,
    target: flags.Target,
) -> None:
    """Stop a job or a sweep, keeping what was measured."""
    from aiperf_operator.cli.run import cancel

    flags.on_cluster(lambda cluster: cancel(cluster, name, wait=wait), target)
