"""Names that users, other tools and stored resources rely on."""

import hashlib
import re
from datetime import datetime
from typing import Any

GROUP = "aiperf.nvidia.com"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
MAX_NAME_LENGTH = 63

DEFAULT_ENGINE_IMAGE = "nvcr.io/nvidia/ai-dynamo/aiperf:0.13.0"

JOB_ID_LABEL = f"{GROUP}/job-id"
JOB_UID_LABEL = f"{GROUP}/job-uid"
WORKLOAD_LABEL = f"{GROUP}/workload"
SWEEP_LABEL = f"{GROUP}/sweep"
SWEEP_UID_LABEL = f"{GROUP}/sweep-uid"
SWEEP_RUN_EPOCH_LABEL = f"{GROUP}/sweep-run-epoch"
VARIATION_INDEX_LABEL = f"{GROUP}/variation-index"
VARIATION_LABEL = f"{GROUP}/variation-label"
TRIAL_INDEX_LABEL = f"{GROUP}/trial-index"
# "true" on a Service lets jobs of other namespaces record its pods; "false" on a pod lets no job do so.
READABLE_LABEL = f"{GROUP}/readable"
MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
MANAGER_NAME = "aiperf-operator"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
QUEUE_PRIORITY_LABEL = "kueue.x-k8s.io/priority-class"

SPEC_HASH_ANNOTATION = f"{GROUP}/spec-hash"
# On a workload once its UID is in status: from then on, only Kueue suspends or resumes it.
RELEASED_ANNOTATION = f"{GROUP}/released"
VARIATION_VALUES_ANNOTATION = f"{GROUP}/variation-values"
# Comma-separated metric tags that `status.summary` must hold besides the usual ones.
REPORT_METRICS_ANNOTATION = f"{GROUP}/report-metrics"

UPLOAD_AUDIENCE = "aiperf-results-upload"  # of benchmark pods' tokens
RESULTS_AUDIENCE = "aiperf-results"  # of tokens that are good for the results service alone

RESULTS_SERVICE = "aiperf-operator-results"
RESULTS_TLS = (
    f"{RESULTS_SERVICE}-tls"  # a Secret with the key of its CA, and a ConfigMap with the certificate
)

NVIDIA_FINALIZER = f"{GROUP}/finalizer"


def derived_name(stem: str, suffix: str = "", limit: int = MAX_NAME_LENGTH) -> str:
    """`stem + suffix` as a DNS label. A stem that had to change gains a hash, so it stays unique."""
    clean = re.sub(r"[^a-z0-9-]", "-", stem)
    if clean == stem and len(stem) + len(suffix) <= limit:
        return stem + suffix
    digest = hashlib.sha256(stem.encode()).hexdigest()[:8]
    return f"{clean[: limit - len(suffix) - len(digest) - 1].rstrip('-')}-{digest}{suffix}"


def run_epoch(metadata: dict[str, Any]) -> int:
    """Tells apart resources that had one name: creation seconds, then six digits from the UID."""
    created = int(datetime.fromisoformat(metadata["creationTimestamp"]).timestamp())
    salt = int.from_bytes(hashlib.sha256(metadata["uid"].encode()).digest()[:8])
    return created * 10**6 + salt % 10**6


def created_in(epoch: int) -> int:
    """When the resource with that `run_epoch` was created."""
    return epoch // 10**6
