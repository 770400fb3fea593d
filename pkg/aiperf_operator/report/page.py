"""Turns a view into HTML: a report that needs no other file, or a page of the dashboard."""

import base64
import functools
import gzip
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import jinja2
import orjson
from markupsafe import Markup

from aiperf_operator.model.findings import Finding
from aiperf_operator.report import words
from aiperf_operator.report.answer import Answer
from aiperf_operator.report.plots import Plot
from aiperf_runner.measure.figures import Figure

STATIC = Path(__file__).with_name("static")
# Plotly styles what it draws inline, and saves a picture through a blob.
_POLICY = "default-src 'none'; base-uri 'none'; img-src data: blob:; style-src 'unsafe-inline'"
DASHBOARD_POLICY = f"{_POLICY}; script-src 'self'; connect-src 'self'; form-action 'self'"


class Tile(NamedTuple):
    title: str
    value: str
    unit: str
    note: str

    @staticmethod
    def of(figure: Figure, value: float, unit: str, note: str = "") -> "Tile":
        written = words.quantity(value, words.unit_of(figure.metric, unit))
        amount, space, rest = written.rpartition(" per ") if " per " in written else written.partition(" ")
        return Tile(words.figure_title(*figure), amount, (space + rest).strip(), note)


class Standings(NamedTuple):
    columns: list[str]
    rows: list[list[str]]
    leaders: int  # the rows in first place


@dataclass(frozen=True)
class Lead:
    """What every page opens with, in this order. `-o markdown` prints all of it but the plot."""

    answer: Answer
    plot: Plot | None = None
    tiles: Sequence[Tile] = ()
    caveats: Sequence[Finding] = ()  # what could mislead
    basis: str = ""  # what the figures are of
    standings: Standings | None = None
    command: str = ""  # that acts on the answer


@dataclass(frozen=True)
class View:
    template: str
    title: str
    data: dict[str, Any]
    namespace: str = ""
    refresh_seconds: int = 0  # in the dashboard, while what it shows may change
    lead: Lead | None = None
    stem: str = ""  # of its file, if it makes sense without the dashboard around it

    @property
    def file_name(self) -> str:
        """A name from a file in a folder must not choose the place, nor break a header."""
        return (re.sub(r"[^A-Za-z0-9_-]+", "-", self.stem).strip("-")[:150] or "report") + ".html"


def as_report(view: View) -> str:
    packed, plotly_hash = _packed_plotly()
    script = (STATIC / "page.js").read_text(encoding="utf-8")
    policy = f"{_POLICY}; form-action 'none'; script-src {_hash(script.encode())} {plotly_hash}"
    return _render(view, dashboard=False, policy=policy, script=Markup(script), packed_plotly=packed)


def as_dashboard_page(view: View, query: dict[str, str]) -> str:
    """`query` is that of the page's own address. Every link is relative, so any prefix will do."""
    return _render(view, dashboard=True, policy=DASHBOARD_POLICY, query=query)


@functools.cache
def scripts() -> dict[str, Path]:
    """What the dashboard serves under static/."""
    package = find_spec("plotly")
    assert package is not None
    assert package.origin is not None
    plotly = Path(package.origin).parent / "package_data" / "plotly.min.js"
    return {"plotly.js": plotly, "page.js": STATIC / "page.js"}


def link(page: str, query: dict[str, str] | None = None, /, **more: object) -> str:
    merged = {**(query or {}), **more}
    given = urlencode(
        {key: value for key, value in sorted(merged.items()) if value not in ("", None)}, safe="/@:,"
    )
    return f"./{page}?{given}" if given else f"./{page}"


def _render(view: View, **frame: Any) -> str:
    return _environment().get_template(view.template).render(view=view, **view.data, **frame)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    formats = ("number", "signed", "moment", "size", "setting", "short_label", "as_yaml")
    of_runs = ("cache_share", "bounds", "window")
    of_sentences = ("plain", "readable", "sentence", "listed", "statistic", "without_paths", "roughly")
    environment.filters |= {name: getattr(words, name) for name in (*formats, *of_runs, *of_sentences)}
    environment.filters |= {"metric_title": words.title, "as_json": lambda data: orjson.dumps(data).decode()}
    style = Markup((STATIC / "page.css").read_text(encoding="utf-8"))
    environment.globals |= {
        "link": link,
        "figure_title": words.figure_title,
        "unit_of": words.unit_of,
        "style": style,
    }
    return environment


@functools.cache
def _packed_plotly() -> tuple[str, str]:
    """Compressed, it makes a report less than half as large. page.js unpacks it."""
    source = scripts()["plotly.js"].read_bytes()
    return base64.b64encode(gzip.compress(source, 6, mtime=0)).decode(), _hash(source)


def _hash(script: bytes) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script).digest()).decode()}'"
