from typing import Annotated

import typer

from aiperf_operator_cli import client_flags as flags


@flags.with_target
def command(
    name: flags.StoredRun,
    note: Annotated[str, typer.Option(help="Why, for those who read the history.")] = "",
    *,
    target: flags.Target,
) -> None:
    """Accept a stored run as the new normal of its series, so that the gate judges later runs by it."""
    from aiperf_operator.cli.accept import accept

    flags.on_cluster(lambda cluster: accept(cluster, name, note), target)
