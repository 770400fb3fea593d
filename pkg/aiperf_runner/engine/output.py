"""Reads what the engine prints and the summary that it writes."""

import json
import math
import re
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from aiperf_runner.engine.config import Config
from aiperf_runner.measure.compute import HEADLINE
from aiperf_runner.measure.figures import Figures, Metric, rounded
from aiperf_runner.outcome import Failure, Reason

_STATE = re.compile(r"System state: \w+ -> (\w+)")
_DURATION_OVER = re.compile(r"Phase (\S+) \(profiling\) sending complete .*timeout_triggered=True")
_CUT_OFF = re.compile(r"Phase (\S+) \(profiling\) complete \| completed=[\d,]+, cancelled=[1-9]")
_REFUSAL = re.compile(r"validation error|Configuration|Jinja|[Ee]nvironment variable|Tokenizer")
_NO_TOKENIZER = re.compile(r"Failed to load tokenizer '([^']+)'(?:: (.+))?")
_TOKENIZER_FIXES = {
    "gated|40[13] Client": "it is gated: accept its licence, and set HF_TOKEN in podTemplate.env",
    "trust_remote_code": "it runs code of its own: set tokenizer.trustRemoteCode if you trust it",
    "": (
        "set benchmark.tokenizer.name (the model's name by default) to a Hugging Face repository that the "
        "pod can reach, with HF_TOKEN if it is private, or to a mounted folder that holds tokenizer.json"
    ),
}
_NOISE = re.compile(r" \[type=\w+, input_value=.*|For further information visit.*|^[╭╰│─╮╯ ]+|[│─╮╯ ]+$")
_FILE_ENDINGS = re.compile(
    r"(_server_metrics\.(parquet|jsonl?|csv)|_(network_latency|gpu_telemetry|raw)\.jsonl"
    r"|_timeslices\.(csv|json)|_console\.txt|\.(parquet|csv|jsonl?))$"
)


class Log:
    """Follows the engine's state, and keeps the lines that would explain a failure."""

    def __init__(self) -> None:
        self.state = "initializing"
        self.load_started = False
        self.short_handed = False  # it gave up waiting for some worker pods
        # The phases that gave up on open requests, which get no record, and when each ended: before its grace
        # period, where the log tells.
        self.cut_off: dict[str, float] = {}
        self._duration_over: dict[str, float] = {}
        self._no_tokenizer: tuple[str, str] | None = None  # its name, and why
        self._in_panel = False
        self._panel: list[str] = []
        self._errors: list[str] = []
        self._last_lines: deque[str] = deque(maxlen=4)

    def read(self, line: str) -> None:
        if state := _STATE.search(line):
            self.state = state[1]
            self.load_started |= self.state == "profiling"
        if phase := _DURATION_OVER.search(line):
            self._duration_over[phase[1]] = time.time()
        if phase := _CUT_OFF.search(line):
            self.cut_off[phase[1]] = self._duration_over.get(phase[1], time.time())
        self.short_handed |= "Starting profiling with" in line
        text = _NOISE.sub("", line)
        if (found := _NO_TOKENIZER.search(text)) and (found[2] or not self._no_tokenizer):
            self._no_tokenizer = found[1], found[2] or "see the log"
        if line.startswith("╭"):
            self._in_panel = "Error" in line and not self._panel
        if self._in_panel and text and len(self._panel) < 30:
            self._panel.append(text)
        if line.startswith("╰"):
            self._in_panel = False
        if " ERROR " in line and len(self._errors) < 2:
            self._errors.append(line.partition(" ERROR ")[2].strip())
        if text:
            self._last_lines.append(text)

    def failure(self, exit_code: int) -> Failure:
        if self._no_tokenizer and not self.load_started:
            name, why = self._no_tokenizer
            fix = next(fix for sign, fix in _TOKENIZER_FIXES.items() if re.search(sign, why, re.IGNORECASE))
            return Failure(
                Reason.CONFIG_REJECTED, f"cannot load the tokenizer {name!r}; {fix}; the cause: {why}"
            )
        detail = " ".join(self._panel or self._errors or self._last_lines)
        if not self.load_started and _REFUSAL.search(" ".join(self._panel)):
            return Failure(Reason.CONFIG_REJECTED, f"the engine refused the configuration: {detail}")
        return Failure(Reason.ENGINE_FAILED, f"the engine exited with code {exit_code}: {detail}")


def file_names(config: Config) -> tuple[str, str]:
    """Of the summary and of the per-request records."""
    prefix = _FILE_ENDINGS.sub("", str(config["benchmark"].get("artifacts", {}).get("prefix") or ""))
    return (
        (f"{prefix}.json", f"{prefix}.jsonl")
        if prefix
        else ("profile_export_aiperf.json", "profile_export.jsonl")
    )


def newest_server_start(folder: Path) -> float:
    """When the server's process began, if that changed while the engine scraped it. Otherwise 0."""
    starts = [0.0]
    for path in folder.glob("*server_metrics*.json"):
        with suppress(ValueError, LookupError, TypeError):
            for series in json.loads(path.read_bytes())["metrics"]["process_start_time_seconds"]["series"]:
                if series["stats"]["max"] - series["stats"]["min"] > 1:
                    starts.append(series["stats"]["max"])
    return max(starts)


class Summary:
    """Empty if the engine wrote none, or died while writing it."""

    def __init__(self, path: Path) -> None:
        try:
            self._data: dict[str, Any] = json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):
            self._data = {}
        self.exists = bool(self._data)
        self.whole = (
            self.exists and self._data.get("is_complete", True) and not self._data.get("was_cancelled")
        )
        self.engine_version = str(self._data.get("aiperf_version", ""))

    def value(self, tag: str, stat: str = "avg") -> float | None:
        metric = self._data.get(tag)
        value = metric.get(stat) if isinstance(metric, dict) else None
        return value if isinstance(value, int | float) and math.isfinite(value) else None

    def metrics(self, tags: Iterable[str]) -> dict[str, Metric]:
        found = {
            tag: Metric.from_json(self._data[tag]) for tag in tags if isinstance(self._data.get(tag), dict)
        }
        if not self._data.get("error_summary"):  # the engine counts these only among errors
            found.setdefault("context_overflow_count", Metric("requests", {"avg": 0}))
        return {
            tag: Metric(each.unit, {s: rounded(v) for s, v in each.stats.items()})
            for tag, each in found.items()
        }

    def figures(self) -> Figures:
        """As the engine counted them, for a run that no runner followed."""
        errors = self._data.get("error_summary") or ()
        cancelled = sum(
            e["count"] for e in errors if e["error_details"].get("type") == "RequestCancellationError"
        )
        succeeded, errored = (int(self.value(tag) or 0) for tag in ("request_count", "error_request_count"))
        return Figures(succeeded, errored - cancelled, cancelled, self.metrics(HEADLINE)).only(HEADLINE)
