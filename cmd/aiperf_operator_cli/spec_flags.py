"""The flags by which `run` and `import` change what they are given."""

from typing import Annotated, Literal

import typer

Name = Annotated[str | None, typer.Option(help="The resource's name, in place of any other.")]
Image = Annotated[str | None, typer.Option(help="In place of spec.image.")]
Url = Annotated[str | None, typer.Option(help="The server as a pod reaches it, in place of endpoint.urls.")]
TimestampUnit = Annotated[
    Literal["s", "ms", "us", "ns"] | None, typer.Option(help="The unit of a trace's timestamps.")
]
