"""Live progress on standard error: one changing line in a terminal, and a line now and then in a log."""

import math
import time
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from aiperf_operator.cli.output.display import cell_text, say
from aiperf_operator.model.aggregate import Aggregate, SearchAnswer
from aiperf_operator.model.run import Run
from aiperf_operator.report import words
from controller_runtime import Object
from controller_runtime.meta import condition_is_true, find_condition

LOG_SECONDS = 15
_FIGURES = (
    ("request_throughput", "avg", "{} requests/s"),
    ("time_to_first_token", "p50", "TTFT p50 {} ms"),
    ("inter_token_latency", "p50", "ITL p50 {} ms"),
)


def obstacle(status: Object) -> str:
    """What a job or a sweep waits for, if it says."""
    blocked = find_condition(status, "Blocked") if condition_is_true(status, "Blocked") else None
    return str((status.get("startupIssue") or blocked or {}).get("message") or status.get("waitingFor", ""))


def stage(status: Object) -> str:
    parts = (
        status.get("phase", "Waiting for the operator"),
        status.get("currentPhase") or status.get("subPhase", "").replace("_", " "),
        status.get("currentChildRef", {}).get("label"),
        obstacle(status),
    )
    return ", ".join(filter(None, parts))


def counts(status: Object) -> str:
    if "maxTotalRuns" in status:
        ended = status.get("completedRuns", 0) + status.get("failedRuns", 0)
        if search := _running_search(status):
            known = f"capacity {words.capacity(search)}" if search.interval else ""
            runs = f"{ended} runs, {status.get('failedRuns', 0)} failed"
            return ", ".join(filter(None, (runs, known, words.search_time(search))))
        return f"{ended}/{status['maxTotalRuns']} runs, {status.get('failedRuns', 0)} failed"
    if not (summary := Run.from_status(status).summary):
        return ""
    total = f"/{status['requestsTotal']}" if status.get("requestsTotal") else ""
    parts = [f"{summary.total}{total} requests", f"{summary.failed} failed"]
    parts += (
        text.format(cell_text(value)) for tag, stat, text in _FIGURES if (value := summary.value(tag, stat))
    )
    return ", ".join(parts)


def _running_search(status: Object) -> SearchAnswer | None:
    aggregate = Aggregate.from_status(status)
    searches = aggregate and aggregate.searches
    return next((each for each in searches or () if each.outcome == "Searching"), None)


class Progress:
    def __init__(self) -> None:
        console = Console(stderr=True)
        self._spinner = Spinner("dots")
        self._live = Live(self._spinner, console=console, transient=True) if console.is_interactive else None
        self._stage, self._logged_at = "", -math.inf

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def show(self, status: Object) -> None:
        line = cell_text(": ".join(filter(None, (stage(status), counts(status)))))
        if self._live:
            self._spinner.update(text=Text(line))
        elif stage(status) != self._stage or time.monotonic() > self._logged_at + LOG_SECONDS:
            self._stage, self._logged_at = stage(status), time.monotonic()
            say(line)
