"""What the runner tells the operator: in the pod's termination message, and through the results service."""

import base64
import json
import zlib
from dataclasses import dataclass, field, replace
from enum import StrEnum

from aiperf_runner.measure.figures import Figures, Json, Steady
from aiperf_runner.measure.symptoms import Symptoms

# The kubelet keeps 4 KiB of a message, and 12 KiB for all of a pod's containers in equal shares.
TERMINATION_BYTES = 3000
STORED_BYTES = 128 * 1024  # several times what every statistic of every metric takes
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
class Outcome:
    reason: str
    message: str = ""
    summary: Figures = field(default_factory=Figures)
    steady: Steady | None = None
    commonest_error: str = ""
    symptoms: Symptoms = field(default_factory=Symptoms)
    engine_version: str = ""
    storage_error: str = ""

    def encode(self, limit: int = TERMINATION_BYTES) -> str:
        """JSON if that fits in `limit` bytes, or else compressed. Last, metrics go, from the end."""
        outcome, tags = self, list(self.summary.metrics)
        while True:
            text = json.dumps(outcome._to_json(), separators=(",", ":"), ensure_ascii=False)
            if len(text.encode()) > limit:
                text = _PACKED + base64.b85encode(zlib.compress(text.encode(), 9)).decode()
            if len(text.encode()) <= limit or not tags:
                return text
            tags.pop()
            steady = self.steady and replace(self.steady, figures=self.steady.figures.only(tags))
            outcome = replace(self, summary=self.summary.only(tags), steady=steady)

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

    def _to_json(self) -> Json:
        data: Json = {
            name: getattr(self, name).encode(errors="replace")[:most].decode(errors="ignore")
            for name, most in _TEXT_BYTES.items()
        }
        data |= {"summary": self.summary.to_json(), "symptoms": self.symptoms.to_json()}
        data["steady"] = self.steady and self.steady.to_json()
        return {name: value for name, value in data.items() if value or name == "reason"}


def _first_releases_summary(data: Json) -> Json:
    """A pod that was started before an upgrade still reports this way."""
    succeeded, failed, cancelled = (data.get(count, 0) for count in ("succeeded", "failed", "cancelled"))
    counts = {"total_requests": succeeded + failed + cancelled, "failed_requests": failed}
    return {**data.get("metrics", {}), **counts, "cancelled_requests": cancelled}
