from pathlib import Path
from typing import Annotated, Literal

import typer


def command(
    file: Annotated[Path | None, typer.Argument(help="A new file. By default standard output.")] = None,
    kind: Annotated[
        Literal["job", "sweep", "search"],
        typer.Option(help="One run, a grid of loads, or a search for capacity."),
    ] = "job",
    model: Annotated[str, typer.Option(help="The model's name at the server.")] = "Qwen/Qwen3-0.6B",
    url: Annotated[str, typer.Option(help="The server, as a pod reaches it.")] = "http://my-server:8000",
    tokenizer: Annotated[str | None, typer.Option(help="By default the model's.")] = None,
    name: Annotated[str, typer.Option(help="What the names of its runs start with.")] = "benchmark",
) -> None:
    """Write a manifest to start from."""
    from aiperf_operator.cli.starter import starter

    text = starter(kind, name, model, url, tokenizer)
    if file is None or str(file) == "-":
        typer.echo(text, nl=False)
    else:
        with file.open("x", encoding="utf-8") as new:
            new.write(text)
