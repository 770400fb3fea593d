"""What the runner tells the operator: in the pod's termination message, and through the results service."""

import base64
import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum

from aiperf_runner.measure.activity import Activity
from aiperf_runner.measure.compute import HEADLINE
from aiperf_runner.measure.figures import Figure, Figures, Json, Steady
from aiperf_runner.measure.symptoms import Symptoms

# The kubelet keeps 4 KiB of a message, and 12 KiB for all of a pod's containers in equal shares.
TERMINATION_BYTES = 3000
STORED_BYTES = 128 * 1024  # several times what every statistic of every metric takes
_FIRST_FIGURES = 7  # the rates, the latencies and the lengths
_PACKED = "zlib85:"
_TEXT_BYTES = {
    "reason": 64,
    "message": 700,
    "commonest_error": 200,
    "engine_version": 64,
    "storage_error": 300,
}


class Reason(StrEnum):
    FINISHED = "Finished"  # all the load was sent and measured; the operator judges the figures
    INTERRUPTED = "Interrupted"  # by SIGTERM; only the operator knows why
    CONFIG_REJECTED = "ConfigRejected"
    ENDPOINT_UNREACHABLE = "EndpointUnreachable"
    ENGINE_FAILED = "EngineFailed"
    ENGINE_UNSUPPORTED = "EngineUnsupported"
    OOM_KILLED = "OOMKilled"
    RESULTS_UNAVAILABLE = "ResultsUnavailable"
    STALLED = "Stalled"
    WORKER_LOST = "WorkerLost"


class Failure(Exception):
    """Ends the run early."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class Served:
    """What answered, as its own API tells it, and when: in seconds since 1970, of the measured phases."""

    engine: str = ""
    version: str = ""
    first_request_at: float = 0
    last_answer_at: float = 0

    def to_json(self) -> Json:
        return {name: value for name, value in asdict(self).items() if value}

    @staticmethod
    def from_json(data: Json) -> "Served":
        engine, version = (str(data.get(name, ""))[:64] for name in ("engine", "version"))
        first, last = (float(data.get(name, 0)) for name in ("first_request_at", "last_answer_at"))
        return Served(engine, version, first, last)


@dataclass(frozen=True)
class Outcome:
    reason: str
    message: str = ""
    summary: Figures = field(default_factory=Figures)
    steady: Steady | None = None
    commonest_error: str = ""
    symptoms: Symptoms = field(default_factory=Symptoms)
    engine_version: str = ""
    storage_error: str = ""
    served: Served = field(default_factory=Served)
    activity: Activity | None = None

    def encode(self, limit: int = TERMINATION_BYTES, needed: Sequence[Figure] = ()) -> str:
        """JSON if that fits in `limit` bytes, or else compressed. Of the figures, the `needed` go last."""
        for outcome in self._ever_smaller(needed):
            text = json.dumps(outcome._to_json(), separators=(",", ":"), ensure_ascii=False)
            if len(text.encode()) > limit:
                text = _PACKED + base64.b85encode(zlib.compress(text.encode(), 9)).decode()
            if len(text.encode()) <= limit:
                break
        return text

    @staticmethod
    def decode(text: str) -> "Outcome | None":
        """None for anything that a runner did not write."""
        try:
            if text.startswith(_PACKED):
                packed = base64.b85decode(text.removeprefix(_PACKED))
                text = zlib.decompressobj().decompress(packed, STORED_BYTES).decode()
            data = json.loads(text)
            texts = {name: data[name] for name in _TEXT_BYTES if name in data}
            outcome = Outcome(
                **texts,
                summary=Figures.from_json(data.get("summary") or _first_releases_summary(data)),
                steady=Steady.from_json(data.get("steady")),
                symptoms=Symptoms.from_json(data.get("symptoms") or data.get("signs", {})),
                served=Served.from_json(data.get("served", {})),
                activity=Activity.from_json(data.get("activity")),
            )
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            OverflowError,
            RecursionError,
            zlib.error,
        ):
            return None
        return outcome if all(isinstance(each, str) for each in texts.values()) else None

    def _ever_smaller(self, needed: Sequence[Figure]) -> Iterator["Outcome"]:
        yield self
        summary, steady = self.summary, self.steady
        judged = steady.figures.metrics.keys() if steady and steady.judged else set()
        # Metrics go from the end. First, though, those beyond the headline keep only what is judged.
        tags = list(dict.fromkeys([*(figure.metric for figure in needed), *summary.metrics]))
        spare = {figure.metric for figure in needed} - set(HEADLINE)
        summary = _trimmed(summary.only(tag for tag in tags if tag not in spare & judged), spare, needed)
        steady = steady and replace(steady, figures=_trimmed(steady.figures, spare, needed))
        essential = min(len({*(figure.metric for figure in needed), *HEADLINE[:_FIRST_FIGURES]}), len(tags))
        for count in reversed(range(len(tags) + 1)):
            kept = steady and replace(steady, figures=steady.figures.only(tags[:count]))
            smaller = replace(self, summary=summary.only(tags[:count]), steady=kept)
            # A verdict matters more than its explanation, and so do the first of the headline figures.
            if count >= essential:
                yield smaller
            if count <= essential:
                yield replace(smaller, activity=None)

    def _to_json(self) -> Json:
        data: Json = {
            name: getattr(self, name).encode(errors="replace")[:most].decode(errors="ignore")
            for name, most in _TEXT_BYTES.items()
        }
        data |= {"summary": self.summary.to_json(), "symptoms": self.symptoms.to_json()}
        data["served"] = self.served.to_json()
        data["activity"] = self.activity and self.activity.to_json()
        data["steady"] = self.steady and self.steady.to_json()
        return {name: value for name, value in data.items() if value or name == "reason"}


def _trimmed(figures: Figures, tags: set[str], needed: Sequence[Figure]) -> Figures:
    metrics = dict(figures.metrics)
    for tag in tags & metrics.keys():
        stats = {"min", "max", *(figure.stat for figure in needed if figure.metric == tag)}
        metrics[tag] = replace(
            metrics[tag], stats={s: v for s, v in metrics[tag].stats.items() if s in stats}
        )
    return replace(figures, metrics=metrics)


def _first_releases_summary(data: Json) -> Json:
    """A pod that was started before an upgrade still reports this way."""
    succeeded, failed, cancelled = (data.get(count, 0) for count in ("succeeded", "failed", "cancelled"))
    counts = {"total_requests": succeeded + failed + cancelled, "failed_requests": failed}
    return {**data.get("metrics", {}), **counts, "cancelled_requests": cancelled}
