from typing import Annotated, Literal

import typer

from aiperf_operator_cli import client_flags as flags


@flags.with_target
def command(
    url: Annotated[str, typer.Option(help="The server, as a pod reaches it.")],
    model: Annotated[str, typer.Option(help="The model's name at the server.")],
    sla: Annotated[
        list[str], typer.Option(help="Limits in ms, such as 'ttft:p95<500,itl:p95<30'. Repeatable.")
    ],
    isl: Annotated[int, typer.Option(min=1, help="Tokens in each prompt.")] = 1024,
    osl: Annotated[int, typer.Option(min=1, help="Tokens in each answer.")] = 256,
    load: Annotated[
        Literal["users", "rate"], typer.Option(help="Find concurrent users, or requests a second.")
    ] = "users",
    most: Annotated[int, typer.Option("--max", min=2, help="The highest load to try.")] = 4096,
    budget: Annotated[
        int | None, typer.Option(min=1, metavar="SECONDS", help="End with the best answer by then.")
    ] = None,
    price: Annotated[float | None, typer.Option(min=0, help="What one replica costs for an hour.")] = None,
    copy_of: Annotated[
        str | None,
        typer.Option(metavar="deployment/NAME", help="Measure copies of it, and not the live server."),
    ] = None,
    tune: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=A,B", help="A flag, a VARIABLE or image, with values to try. Repeatable."),
    ] = None,
    gpu_hours: Annotated[
        float | None, typer.Option(min=0.001, help="What the copies may use; by default 24.")
    ] = None,
    tokenizer: Annotated[str | None, typer.Option(help="By default the model's.")] = None,
    api_key_secret: Annotated[
        str | None, typer.Option(metavar="NAME:KEY", help="The Secret that holds the server's API key.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="By default a new one each time.")] = None,
    image: Annotated[str | None, typer.Option(help="The engine's image.")] = None,
    print_manifest: Annotated[
        bool, typer.Option("--print-manifest", "--dry-run", help="Print the AIPerfSweep, and run nothing.")
    ] = False,
    detach: flags.Detach = False,
    output: flags.Output = "table",
    *,
    target: flags.Target,
) -> None:
    """Find the load that a server holds within an SLA, or its best settings. It exits as `run` does."""
    from aiperf_operator.cli.capacity import Question, as_yaml, manifest, parse_sla
    from aiperf_operator.cli.tune_flags import tuned_server

    server = tuned_server(copy_of, tune or (), gpu_hours)
    limits = parse_sla(sla)
    question = Question(
        url, model, limits, isl, osl, load, most, budget, tokenizer, api_key_secret, server, price
    )
    sweep = manifest(question, name, image, target.namespace)
    if print_manifest:
        typer.echo(as_yaml(sweep), nl=False)
        return
    from aiperf_operator.cli.run import run
    from aiperf_operator.kinds import AIPERF_SWEEP

    code = flags.on_cluster(
        lambda cluster: run(cluster, AIPERF_SWEEP, sweep, output, replace=False, detach=detach), target
    )
    raise typer.Exit(code)
