"""Gathers the subcommands. Each imports what it needs when it runs, so `--help` stays quick."""

import codecs
import importlib
import io
import json
import pkgutil
import sys
from typing import Any

import typer
from typer.core import TyperCommand

from aiperf_operator.cli.errors import explain
from aiperf_operator.cli.text import for_terminal
from aiperf_operator_cli import commands

_SIGNS = {
    "\N{PLUS-MINUS SIGN}": "+/-",
    "\N{LESS-THAN OR EQUAL TO}": "<=",
    "\N{GREATER-THAN OR EQUAL TO}": ">=",
    "\N{EN DASH}": "-",
    "\N{HORIZONTAL ELLIPSIS}": "...",
    "\N{NO-BREAK SPACE}": " ",
}

app = typer.Typer(
    help="Benchmark LLM inference on Kubernetes with AIPerf.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.callback()
def _group() -> None:
    codecs.register_error("spelled_out", _spell_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="spelled_out")


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    """What a stream's encoding lacks: our own signs in ASCII, and anything else escaped as in JSON."""
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return "".join(_SIGNS.get(each) or json.dumps(each)[1:-1] for each in lacking), error.end


class _Command(TyperCommand):
    def invoke(self, ctx: Any) -> Any:
        """The one place where an error becomes a message and an exit code."""
        try:
            return super().invoke(ctx)
        except (typer.Exit, typer.Abort):
            raise
        except Exception as error:
            if (explained := explain(error)) is None:
                raise
            typer.echo(f"error: {for_terminal(explained)}", err=True)
            raise typer.Exit(explained.code) from error

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Also takes Go's spelling of a switch, as in `--metrics-secure=false`."""
        spellings = {
            f"{param.opts[0]}={value}": switch
            for param in self.params
            if param.secondary_opts
            for value, switch in (("true", param.opts[0]), ("false", param.secondary_opts[0]))
        }
        return super().parse_args(ctx, [spellings.get(arg, arg) for arg in args])


for _module in pkgutil.iter_modules(commands.__path__):
    app.command(_module.name.replace("_", "-"), cls=_Command)(
        importlib.import_module(f"{commands.__name__}.{_module.name}").command
    )
