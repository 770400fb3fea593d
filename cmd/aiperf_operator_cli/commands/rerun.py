import typer

from aiperf_operator_cli import client_flags as flags


@flags.with_target
def command(
    name: flags.Reference,
    detach: flags.Detach = False,
    output: flags.Output = "table",
    *,
    target: flags.Target,
) -> None:
    """Run a job or a sweep again, keeping its results. Exits as run does."""
    from aiperf_operator.cli.run import rerun

    code = flags.on_cluster(lambda cluster: rerun(cluster, name, output, detach=detach), target)
    raise typer.Exit(code)
