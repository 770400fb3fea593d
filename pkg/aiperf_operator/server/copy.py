"""A copy of a server: a Job whose one pod nobody else selects, and which ends by itself."""

import math
from dataclasses import dataclass

from aiperf_operator.api import names
from aiperf_operator.kinds import AIPERF_SWEEP
from aiperf_operator.server.original import CannotCopy, Original
from controller_runtime import Object
from controller_runtime.meta import controller_reference, key_of, pick, uid_of

COPY_LABEL = f"{names.GROUP}/copy"  # on the Job and its pod; the value is the Job's name
# The Job's deadline. The manager keeps moving it on, so it passes only if the manager is gone.
LEASE_SECONDS = 600
GRACE_SECONDS = 10

# Any other label might be what a Service, a ReplicaSet or a router selects by. These set up the pod.
_KEPT_LABELS = ("azure.workload.identity/use", "sidecar.istio.io/inject")
_DROPPED_ANNOTATIONS = ("prometheus.io/", "kueue.x-k8s.io/")
_DROPPED_FIELDS = (
    *("hostNetwork", "hostPID", "hostIPC"),  # on the node's network, the live server could answer for it
    *("priority", "priorityClassName", "preemptionPolicy"),  # it must not evict, and may be evicted
    *("hostname", "subdomain", "setHostnameAsFQDN"),
    "readinessGates",  # a load balancer sets them, and none knows of the copy
)


@dataclass(frozen=True)
class Terms:
    port: int
    most_seconds: float  # from the pod's start
    queue: str | None = None
    queue_priority: str | None = None


def copy_name(sweep: Object, number: int) -> str:
    return names.derived_name(key_of(sweep).name, f"-copy-{uid_of(sweep)[:8]}-{number}", limit=56)


def check_can_be_copied(original: Original, spec: Object, port: int | None) -> None:
    """Raises CannotCopy."""
    if any("resourceClaimName" in claim for claim in spec.get("resourceClaims") or ()):
        fix = "use a resourceClaimTemplateName"
        raise CannotCopy(f"a copy would share the devices of the {original.reference}'s ResourceClaim; {fix}")
    if port is None:
        original.port(spec)


def copy_job(sweep: Object, number: int, original: Original, spec: Object, terms: Terms) -> Object:
    """`spec` is that of the pod, with the settings to try."""
    name, given = copy_name(sweep, number), original.template.get("metadata") or {}
    pod_labels = given.get("labels") or {}
    ours = {COPY_LABEL: name, names.SWEEP_LABEL: key_of(sweep).name, names.SWEEP_UID_LABEL: uid_of(sweep)}
    queueing = pick(original.labels | pod_labels, names.QUEUE_LABEL)
    queueing |= {names.QUEUE_LABEL: terms.queue} if terms.queue else {}
    queueing |= {names.QUEUE_PRIORITY_LABEL: terms.queue_priority} if terms.queue_priority else {}
    annotations = {
        key: value
        for key, value in (given.get("annotations") or {}).items()
        if not key.startswith(_DROPPED_ANNOTATIONS)
    }
    return {
        "metadata": _owned(sweep, name) | {"labels": ours | queueing},
        "spec": {
            "suspend": names.QUEUE_LABEL in queueing,
            "backoffLimit": 0,
            "podReplacementPolicy": "Failed",
            "activeDeadlineSeconds": LEASE_SECONDS,
            "template": {
                "metadata": {"labels": pick(pod_labels, *_KEPT_LABELS) | ours, "annotations": annotations},
                "spec": _pod_spec(spec, original.container, terms),
            },
        },
    }


def copy_policy(sweep: Object) -> Object:
    """The original's NetworkPolicies go by its labels, and so neither guard a copy nor admit load to it."""
    is_a_copy = {"key": COPY_LABEL, "operator": "Exists"}
    is_a_benchmark = {"key": names.JOB_UID_LABEL, "operator": "Exists"}
    copies = {"matchLabels": {names.SWEEP_UID_LABEL: uid_of(sweep)}, "matchExpressions": [is_a_copy]}
    return {
        "metadata": _owned(sweep, names.derived_name(key_of(sweep).name, f"-copies-{uid_of(sweep)[:8]}")),
        "spec": {
            "podSelector": copies,
            "policyTypes": ["Ingress"],
            "ingress": [{"from": [{"podSelector": {"matchExpressions": [is_a_benchmark]}}]}],
        },
    }


def _owned(sweep: Object, name: str) -> Object:
    owners = [controller_reference(AIPERF_SWEEP, sweep)]
    return {"namespace": key_of(sweep).namespace, "name": name, "ownerReferences": owners}


def _pod_spec(spec: Object, serving: str, terms: Terms) -> Object:
    pod: Object = _without(spec, *_DROPPED_FIELDS) | {
        "restartPolicy": "Never",  # a crash is a result
        "activeDeadlineSeconds": max(math.ceil(terms.most_seconds), 1),  # which the kubelet keeps by itself
        "terminationGracePeriodSeconds": GRACE_SECONDS,
    }
    for group in pod.keys() & {"containers", "initContainers"}:
        pod[group] = [_container(each) for each in pod[group]]
    (server,) = (each for each in pod["containers"] if each["name"] == serving)
    if not server.keys() & {"readinessProbe", "startupProbe"}:
        server["readinessProbe"] = {"tcpSocket": {"port": terms.port}, "periodSeconds": 2}
    mounts = server.get("volumeMounts") or []
    # Engines are given the node's IPC for its shared memory, of which a pod has only 64 MiB.
    if spec.get("hostIPC") and all(each["mountPath"].rstrip("/") != "/dev/shm" for each in mounts):
        server["volumeMounts"] = [*mounts, {"name": "aiperf-shm", "mountPath": "/dev/shm"}]
        pod["volumes"] = [*pod.get("volumes", ()), {"name": "aiperf-shm", "emptyDir": {"medium": "Memory"}}]
    return pod


def _container(container: Object) -> Object:
    copied = container | {"terminationMessagePolicy": "FallbackToLogsOnError"}
    if ports := container.get("ports"):
        copied["ports"] = [_without(port, "hostPort", "hostIP") for port in ports]
    if hooks := container.get("lifecycle"):  # a copy has no traffic to drain
        copied["lifecycle"] = _without(hooks, "preStop")
    return copied


def _without(obj: Object, *fields: str) -> Object:
    return {key: value for key, value in obj.items() if key not in fields}
