from typing import Annotated

import typer

from aiperf_operator_cli import client_flags as flags


@flags.with_target
def command(
    file: Annotated[str, typer.Argument(help="A resource or a plain AIPerf config; - for standard input.")],
    name: Annotated[str | None, typer.Option(help="In place of the name in the file.")] = None,
    image: Annotated[str | None, typer.Option(help="In place of spec.image.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A label to add. Repeatable.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Take the name of one that has ended. Its results are kept.")
    ] = False,
    detach: flags.Detach = False,
    output: flags.Output = "table",
    *,
    target: flags.Target,
) -> None:
    """Run a job or a sweep, and exit with its verdict.

    Exit codes: 0 passed, 1 infrastructure failure, 2 invalid spec, 3 missed threshold or regression,
    4 inconclusive, 5 cancelled. Interrupting this command cancels the run.
    """
    from aiperf_operator.cli.manifest import Overrides, checked, read, to_create
    from aiperf_operator.cli.run import run

    if any("=" not in each for each in label or ()):
        raise typer.BadParameter("write KEY=VALUE", param_hint="--label")
    labels = dict(each.split("=", 1) for each in label or ())
    document = checked(read(file), Overrides(name, image, labels))
    kind, resource = to_create(document)
    code = flags.on_cluster(
        lambda cluster: run(
            cluster, kind, resource, output, replace=replace, detach=detach, credentials=document.credentials
        ),
        target,
    )
    raise typer.Exit(code)
