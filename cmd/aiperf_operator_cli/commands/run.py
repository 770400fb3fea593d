from typing import Annotated

import typer

from aiperf_operator_cli import client_flags as flags
from aiperf_operator_cli import spec_flags


@flags.with_target
def command(
    source: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE | -- COMMAND...",
            help="A resource, an AIPerf config, - for standard input, or a command that `import` takes.",
        ),
    ],
    name: spec_flags.Name = None,
    url: spec_flags.Url = None,
    image: spec_flags.Image = None,
    timestamp_unit: spec_flags.TimestampUnit = None,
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
    """Run a job or a sweep, and exit with its verdict. Local files that it names are uploaded.

    Exit codes: 0 passed, 1 infrastructure failure, 2 invalid spec, 3 missed threshold or regression,
    4 inconclusive, 5 cancelled. Interrupting this command cancels the run.
    """
    from aiperf_operator.cli.importing.printing import to_run
    from aiperf_operator.cli.manifest import Overrides, checked, read
    from aiperf_operator.cli.run import run_document

    if any("=" not in each for each in label or ()):
        raise typer.BadParameter("write KEY=VALUE", param_hint="--label")
    labels = dict(each.split("=", 1) for each in label or ())
    written = read(source[0]) if len(source) == 1 else to_run(source)
    document = checked(written, Overrides(name, image, labels, url, timestamp_unit))
    code = flags.on_cluster(
        lambda cluster: run_document(cluster, document, output, replace=replace, detach=detach), target
    )
    raise typer.Exit(code)
