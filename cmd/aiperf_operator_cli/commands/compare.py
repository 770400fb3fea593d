from typing import Annotated, Literal

import typer

from aiperf_operator_cli import client_flags as flags


@flags.with_target
def command(
    a: Annotated[
        str,
        typer.Argument(
            help="NAME or NAME@RUN of a job or a sweep, SWEEP:INDEX for one variation, "
            "or a downloaded folder. Jobs joined by commas count as trials."
        ),
    ],
    b: Annotated[
        str | None,
        typer.Argument(help="As A. Without it, a sweep's first variation meets each of the others."),
    ] = None,
    confidence: Annotated[float, typer.Option(help="Level of the intervals.")] = 0.95,
    output: Annotated[Literal[flags.Format, "html"], flags.OUTPUT_FLAG] = "table",
    *,
    target: flags.Target,
) -> None:
    """Show how B differs from A, and whether that is more than noise."""
    import asyncio

    from aiperf_operator.cli.compare import show_comparison

    asyncio.run(show_comparison(target, a, b, confidence, output))
