from typing import Annotated

import typer

from aiperf_operator_cli import client_flags as flags


@flags.with_target
def command(
    name: Annotated[str, typer.Argument(help="A job, a sweep for its latest job, or NAME@RUN.")],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the pod ends.")] = False,
    tail: Annotated[int | None, typer.Option(min=0, help="Only the last lines.")] = None,
    all_pods: Annotated[bool, typer.Option("--all-pods", help="Of the worker pods too.")] = False,
    *,
    target: flags.Target,
) -> None:
    """Print a job's log, also after its pod is gone."""
    from aiperf_operator.cli.logs import print_log

    flags.on_cluster(
        lambda cluster: print_log(cluster, name, follow=follow, tail=tail, workers=all_pods), target
    )
