"""Prints a command's answer in the format that `-o` asks for."""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import yaml
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from aiperf_operator.cli.text import for_markdown, for_terminal
from aiperf_operator.sweep.spreadsheet import to_csv


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""


@dataclass(frozen=True)
class Sheet:
    headline: str = ""
    style: str = ""  # of the headline, in a terminal
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()
    flat: Table | None = None  # all in one table, for CSV; by default the first
    answer: str = ""  # a terminal has it last, where the eye is, and Markdown first
    command: str = ""  # that acts on the answer


def emit(output: str, data: Any, sheet: Sheet) -> None:
    """`data` is for JSON and YAML, and `sheet` for the rest."""
    if output == "json":
        print(json.dumps(data, indent=2))
    elif output == "yaml":
        print(yaml.safe_dump(data, sort_keys=False), end="")
    elif output == "csv":
        table = sheet.flat or sheet.tables[0]
        rows = (
            [for_terminal(c) if isinstance(c, str) else c for c in row]
            for row in (table.columns, *table.rows)
        )
        print(to_csv(rows), end="")
    elif output == "markdown":
        print(markdown(sheet))
    else:
        _print_sheet(sheet)


def say(message: str) -> None:
    """For the person, not for a pipe."""
    with suppress(OSError):  # a terminal that is gone must not keep a run from being cancelled
        print(for_terminal(message), file=sys.stderr, flush=True)


def cell_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 1 or not value else f"{value:.3g}"
    return " ".join(for_terminal(value).split())


def markdown(sheet: Sheet) -> str:
    def line(cells: Sequence[Any]) -> str:
        return f"| {' | '.join(for_markdown(cell_text(cell)) for cell in cells)} |"

    blocks = [f"### {for_markdown(sheet.headline)}"] if sheet.headline else []
    blocks += [f"**{for_markdown(sheet.answer)}**"] if sheet.answer else []
    for table in filter(_has_rows, sheet.tables):
        rule = "|" + "".join("--:|" if right else "---|" for right in _numeric(table))
        blocks += [f"**{for_markdown(table.title)}**"] if table.title else []
        blocks.append("\n".join([line(table.columns), rule, *map(line, table.rows)]))
    if sheet.notes:
        blocks.append("\n".join(f"- {for_markdown(note)}" for note in sheet.notes))
    if sheet.command:  # indented, since a patch could hold a fence
        blocks += ["To apply it:", f"    {for_terminal(sheet.command)}"]
    return "\n\n".join(blocks)


def _print_sheet(sheet: Sheet) -> None:
    console = Console(soft_wrap=True)
    blocks = [Text(for_terminal(sheet.headline), f"bold {sheet.style}")] if sheet.headline else []
    for table in filter(_has_rows, sheet.tables):
        # Laid out here: Rich's own tables shorten cells to fit, and a shortened figure is a wrong one.
        cells = [[cell_text(cell) for cell in row] for row in (table.columns, *table.rows)]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        numeric = _numeric(table)
        header, *lines = ("   ".join(map(_pad, row, widths, numeric)).rstrip() for row in cells)
        title = f"{cell_text(table.title)}\n" if table.title else ""
        blocks.append(Text.assemble((title + header, "bold"), "\n", "\n".join(lines)))
    if sheet.notes:
        blocks.append(Text("\n".join(map(for_terminal, sheet.notes)), "yellow"))
    if sheet.answer:
        blocks.append(Text(for_terminal(sheet.answer), "bold"))
    if sheet.command:
        blocks.append(Text(f"To apply it:\n  {for_terminal(sheet.command)}"))
    if blocks:
        console.print(Text("\n\n").join(blocks))


def _pad(text: str, width: int, right: bool) -> str:
    gap = " " * (width - cell_len(text))
    return gap + text if right else text + gap


def _has_rows(table: Table) -> bool:
    return bool(table.rows)


def _numeric(table: Table) -> list[bool]:
    return [any(type(cell) in (int, float) for cell in column) for column in zip(*table.rows, strict=True)]
