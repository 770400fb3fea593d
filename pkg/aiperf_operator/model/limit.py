"""One limit of an SLA."""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from aiperf_operator.api.common_spec import SLAFilter
from aiperf_operator.api.metrics import default_stat
from aiperf_runner.measure.figures import Figure, Json

_SIGNS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPERATORS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": math.isclose,
}


@dataclass(frozen=True, slots=True)
class Limit:
    metric: str
    stat: str
    op: str  # as a sign, such as <=
    threshold: float

    def __str__(self) -> str:
        return f"{self.figure} {self.op} {self.threshold:g}"

    @property
    def figure(self) -> Figure:
        return Figure(self.metric, self.stat)

    @property
    def is_ceiling(self) -> bool:
        return self.op.startswith("<")

    def allows(self, value: float) -> bool:
        return _OPERATORS[self.op](value, self.threshold)


def limits_of(filters: Iterable[SLAFilter]) -> tuple[Limit, ...]:
    return tuple(Limit(each.metric_tag, each.stat, _SIGNS[each.op], each.threshold) for each in filters)


def limits_in(spec: Json) -> tuple[Limit, ...]:
    """Of a stored spec, which is not validated again: a later rule must not make an old run unreadable."""
    filters = (spec.get("thresholds") or {}).get("sla") or ()
    return tuple(
        Limit(tag := f["metricTag"], f.get("stat") or default_stat(tag), _SIGNS[f["op"]], f["threshold"])
        for f in filters
    )
