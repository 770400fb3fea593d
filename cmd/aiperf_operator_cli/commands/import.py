from typing import Annotated

import typer

from aiperf_operator_cli import spec_flags


def command(
    source: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE | -- COMMAND...", help="A shell script, a Job or an AIPerf config; or a command."
        ),
    ],
    name: spec_flags.Name = None,
    url: spec_flags.Url = None,
    image: spec_flags.Image = None,
    timestamp_unit: spec_flags.TimestampUnit = None,
) -> None:
    """Print the manifest for a command of aiperf, vllm bench serve, genai-perf or guidellm.

    A flag that has no equal is named, on standard error and in a comment.
    """
    from aiperf_operator.cli.importing.printing import manifests
    from aiperf_operator.cli.manifest import Overrides

    typer.echo(manifests(source, Overrides(name, image, {}, url, timestamp_unit)), nl=False)
