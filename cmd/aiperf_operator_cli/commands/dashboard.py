from contextlib import suppress
from typing import Annotated

import typer

from aiperf_operator_cli import client_flags as flags


@flags.with_target
def command(
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1. By default a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open it in a browser.")] = True,
    *,
    target: flags.Target,
) -> None:
    """Open the dashboard, with your own rights."""
    from aiperf_operator.cli.dashboard import serve_dashboard

    with suppress(KeyboardInterrupt):
        flags.on_cluster(lambda cluster: serve_dashboard(cluster, port, browser=browser), target)
