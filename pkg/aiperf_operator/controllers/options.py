"""What every controller is given besides the manager."""

from dataclasses import dataclass

from aiperf_operator.service.client import ResultsClient
from aiperf_operator.workload.options import WorkloadOptions


@dataclass(frozen=True)
class OperatorOptions:
    workload: WorkloadOptions = WorkloadOptions()  # noqa: RUF009 - frozen, so sharing it is safe
    results: ResultsClient | None = None
    # How long a pod may be blocked by something that does not pass by itself, such as a missing Secret.
    startup_grace_seconds: float = 90
