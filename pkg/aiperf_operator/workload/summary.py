"""The status fields behind the Done and QPS columns."""

from aiperf_runner.measure.figures import Figures
from controller_runtime import Object


def headline_fields(summary: Figures) -> Object:
    rate = summary.value("request_throughput") or 0
    return {"requestsCompleted": summary.total, "requestsPerSecond": round(rate, 2)}
