from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Shape(StrEnum):
    JOB = "job"
    SWEEP = "sweep"
    SEARCH = "search"


def command(
    file: Annotated[Path | None, typer.Argument(help="A new file. By default standard output.")] = None,
    kind: Annotated[
        Shape, typer.Option(help="One run, a grid of loads, or a search for capacity.")
    ] = Shape.JOB,
    model: Annotated[str, typer.Option(help="The model's name at the server.")] = "Qwen/Qwen3-0.6B",
    url: Annotated[str, typer.Option(help="The server, as a pod reaches it.")] = "http://my-server:8000",
    tokenizer: Annotated[str | None, typer.Option(help="By default the model's.")] = None,
    name: Annotated[str, typer.Option(help="What the names of its runs start with.")] = "benchmark",
) -> None:
    """Write a manifest to start from."""
    from aiperf_operator.cli.starter import starter, write_new

    text = starter(kind, name, model, url, tokenizer)
    if file is None or str(file) == "-":
        typer.echo(text, nl=False)
    else:
        write_new(file, text)
