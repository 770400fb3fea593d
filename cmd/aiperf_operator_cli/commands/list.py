from typing import Annotated

import typer

from aiperf_operator_cli import client_flags as flags


@flags.with_target
def command(
    name: Annotated[str | None, typer.Argument(help="Only those of this name.")] = None,
    stored: Annotated[
        bool, typer.Option("--stored", help="The stored runs, also of what was deleted.")
    ] = False,
    selector: Annotated[str, typer.Option("--selector", "-l", help="A label selector.")] = "",
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="In every namespace.")
    ] = False,
    output: flags.Output = "table",
    *,
    target: flags.Target,
) -> None:
    """List jobs and sweeps."""
    from aiperf_operator.cli.listing import list_live, list_stored

    if stored and (selector or all_namespaces):
        raise typer.BadParameter("it takes neither -l nor -A", param_hint="--stored")
    flags.on_cluster(
        lambda cluster: (
            list_stored(cluster, name, output)
            if stored
            else list_live(cluster, name, selector, output, everywhere=all_namespaces)
        ),
        target,
    )
