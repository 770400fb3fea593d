"""The status fields behind the Done and QPS columns."""

from aiperf_runner.measure.figures import Figures
from controller_runtime import Object


def requests_per_second(summary: Figures) -> float:
    return round(summary.value("request_throughput") or 0, 2)


def headline_fields(summary: Figures) -> Object:
    return {"requestsCompleted": summary.total, "requestsPerSecond": requests_per_second(summary)}
