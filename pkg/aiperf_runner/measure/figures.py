"""What was measured: of a whole run, or of its steady window."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

Json = dict[str, Any]

# The share of the values at or below each statistic.
RANKS = {"min": 0.0, **{f"p{each}": each / 100 for each in (1, 5, 10, 25, 50, 75, 90, 95, 99)}, "max": 1.0}
ALL_STATS = ("avg", *RANKS)
USUAL_STATS = ("avg", "min", "p50", "p90", "p95", "p99", "max")


class Figure(NamedTuple):
    """The name of one number, such as the p95 of time_to_first_token."""

    metric: str
    stat: str = "avg"

    def __str__(self) -> str:
        return f"{self.metric}.{self.stat}"

    @staticmethod
    def parse(text: str) -> "Figure":
        return Figure(*text.rsplit(".", 1))


@dataclass(frozen=True, slots=True)
class Metric:
    """Over the requests that did not fail."""

    unit: str
    stats: Mapping[str, float]
    # More ranks and their values: where the percentiles fall once the failed requests are counted too.
    quantiles: tuple[tuple[float, float], ...] = ()

    def to_json(self) -> Json:
        quantiles = {"quantiles": [list(each) for each in self.quantiles]} if self.quantiles else {}
        return {"unit": self.unit, **self.stats, **quantiles}

    @staticmethod
    def from_json(data: Json) -> "Metric":
        stats = {stat: data[stat] for stat in ALL_STATS if _is_number(data.get(stat))}
        quantiles = tuple((float(rank), float(value)) for rank, value in data.get("quantiles", ()))
        return Metric(str(data.get("unit", "")), stats, quantiles)


@dataclass(frozen=True, slots=True)
class Figures:
    """Of the measured phases. It is false if none of their requests ended."""

    succeeded: int = 0
    failed: int = 0
    cancelled: int = 0  # on purpose
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    overdue: int = 0  # still open at the end, after far longer than any other request took

    def __bool__(self) -> bool:
        return self.total > 0

    @property
    def total(self) -> int:
        return self.succeeded + self.failed + self.cancelled

    @property
    def counted(self) -> int:
        return self.succeeded + self.failed

    @property
    def error_rate(self) -> float:
        return self.failed / max(self.counted, 1)

    def metric(self, tag: str) -> Metric | None:
        """Counts are our own: the engine omits those that are 0, and takes a cancellation for an error."""
        counts = {
            "request_error_rate": ("%", 100 * self.error_rate),
            "error_rate": ("ratio", self.error_rate),
            "error_request_count": ("requests", self.failed),
            "failed_requests": ("requests", self.failed),
            "request_count": ("requests", self.succeeded),
            "completed_request_count": ("requests", self.counted),
            "total_requests": ("requests", self.total),
        }
        if self and tag in counts:
            unit, value = counts[tag]
            return Metric(unit, dict.fromkeys(ALL_STATS, value))
        return self.metrics.get(tag)

    def value(self, tag: str, stat: str = "avg") -> float | None:
        metric = self.metric(tag)
        return float(metric.stats[stat]) if metric and stat in metric.stats else None

    def unit(self, tag: str) -> str:
        metric = self.metric(tag)
        return metric.unit if metric else ""

    def only(self, tags: Iterable[str]) -> "Figures":
        return replace(self, metrics={tag: self.metrics[tag] for tag in tags if tag in self.metrics})

    def to_json(self) -> Json:
        """As `status.summary` shows them."""
        if not self:
            return {}
        rare = {"cancelled_requests": self.cancelled, "overdue_requests": self.overdue}
        return {
            **{tag: metric.to_json() for tag, metric in self.metrics.items()},
            "total_requests": self.total,
            "failed_requests": self.failed,
            "error_rate": round(self.error_rate, 6),
            **{name: count for name, count in rare.items() if count},
        }

    @staticmethod
    def from_json(data: Json) -> "Figures":
        """Raises ValueError or TypeError for what `to_json` did not write."""
        metrics = {tag: Metric.from_json(each) for tag, each in data.items() if isinstance(each, dict)}
        total, failed = int(data.get("total_requests", 0)), int(data.get("failed_requests", 0))
        cancelled = int(data.get("cancelled_requests", 0))
        if not cancelled and "request_count" in metrics:  # format 1 shows them only by this difference
            cancelled = max(total - failed - int(metrics["request_count"].stats.get("avg", total)), 0)
        overdue = int(data.get("overdue_requests", 0))
        return Figures(total - failed - cancelled, failed, cancelled, metrics, overdue)


@dataclass(frozen=True, slots=True)
class Steady:
    """The steady window. Its bounds are seconds from the first measured request."""

    start: float
    end: float
    figures: Figures
    judged: bool = True  # false under `thresholds.window: whole`

    def to_json(self) -> Json:
        """As `status.steady` shows it."""
        bounds = {"startSeconds": self.start, "endSeconds": self.end}
        return bounds | self.figures.to_json() | ({} if self.judged else {"judged": False})

    @staticmethod
    def from_json(data: Json | None) -> "Steady | None":
        if not data:
            return None
        start, end = float(data["startSeconds"]), float(data["endSeconds"])
        return Steady(start, end, Figures.from_json(data), data.get("judged") is not False)


def rounded(value: float) -> float:
    """Six significant digits, but counts exactly."""
    return int(value) if value == int(value) else float(f"{value:.6g}")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
