"""What the cluster's administrator decides about every workload."""

from dataclasses import dataclass

from aiperf_operator.api.names import DEFAULT_ENGINE_IMAGE


@dataclass(frozen=True)
class WorkloadOptions:
    default_image: str = DEFAULT_ENGINE_IMAGE
    results_url: str | None = None
    # How long a job waits for the results service before it starts.
    results_wait_seconds: float = 300
    # None leaves it to the cluster, as OpenShift requires.
    pod_uid: int | None = 1000
    use_jobset: bool = False
    results_authority: str = ""  # the certificate of the results service's CA, as PEM
