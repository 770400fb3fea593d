"""From a server's pods to what a run records of it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from aiperf_operator.api.server import ServerPod, ServerWorkload
from aiperf_operator.model.server import Server, engine_named_in
from aiperf_operator.server.command import command_line
from aiperf_runner.plan import Replica
from controller_runtime import Object
from controller_runtime.meta import find_condition, key_of, labels_of, parse_time, status_of, uid_of

MAX_PODS_LISTED = 100
GROUP_SET_LABEL = "leaderworkerset.sigs.k8s.io/name"
_GROUP_LABEL = "leaderworkerset.sigs.k8s.io/group-index"
_WORKER_LABEL = "leaderworkerset.sigs.k8s.io/worker-index"
_HASH_LABELS = {"pod-template-hash": "Deployment", "rollouts-pod-template-hash": "Rollout"}
_GPU_RESOURCE = re.compile(r"[a-z.]+/gpu(\.shared)?|nvidia\.com/mig-.+|gpu\.intel\.com/(i915|xe)")
_PRODUCT_LABELS = (
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
)


@dataclass(frozen=True)
class Pod:
    """One pod of a server. It lives only as long as its lookup, since `stored` can hold credentials."""

    stored: Object
    target_port: int | str | None = None

    @property
    def uid(self) -> str:
        return uid_of(self.stored)

    @property
    def name(self) -> str:
        return key_of(self.stored).name

    @property
    def node(self) -> str:
        return str(self.stored["spec"].get("nodeName", ""))

    @property
    def has_ended(self) -> bool:
        return status_of(self.stored).get("phase") in ("Succeeded", "Failed")

    @property
    def left_at(self) -> float | None:
        """When it was told to stop, from which moment no Service sends it new requests."""
        metadata = self.stored["metadata"]
        if "deletionTimestamp" not in metadata:
            return None
        return parse_time(metadata["deletionTimestamp"]) - int(metadata.get("deletionGracePeriodSeconds", 0))

    @property
    def ready_since(self) -> float | None:
        ready = find_condition(status_of(self.stored), "Ready") or {}
        if ready.get("status") != "True" or self.left_at is not None or self.has_ended:
            return None
        return parse_time(ready.get("lastTransitionTime") or self.stored["metadata"]["creationTimestamp"])

    @property
    def is_replica(self) -> bool:
        """The workers of a LeaderWorkerSet are part of their leader's replica."""
        return labels_of(self.stored).get(_WORKER_LABEL, "0") == "0"

    @property
    def group(self) -> tuple[str, str] | None:
        labels = labels_of(self.stored)
        return (labels[GROUP_SET_LABEL], labels.get(_GROUP_LABEL, "")) if GROUP_SET_LABEL in labels else None

    @property
    def revision(self) -> str:
        labels = labels_of(self.stored)
        hashes = ("leaderworkerset.sigs.k8s.io/template-revision-hash", *_HASH_LABELS)
        return next((labels[name] for name in (*hashes, "controller-revision-hash") if name in labels), "")

    @property
    def workload(self) -> tuple[str, str]:
        """Its kind and name. A ReplicaSet is named after its owner, which saves the right to read it."""
        if self.group:
            return "LeaderWorkerSet", self.group[0]
        owners = self.stored["metadata"].get("ownerReferences", ())
        owner = next((each for each in owners if each.get("controller")), {"kind": "Pod", "name": self.name})
        for label, kind in _HASH_LABELS.items():
            suffix = f"-{labels_of(self.stored).get(label)}"
            if owner["kind"] == "ReplicaSet" and owner["name"].endswith(suffix):
                return kind, owner["name"].removesuffix(suffix)
        return owner["kind"], owner["name"]

    @property
    def gpus(self) -> int | None:
        """None where they come from a ResourceClaim."""
        count = sum(map(_gpus_of, self.stored["spec"]["containers"]))
        return None if not count and self.stored["spec"].get("resourceClaims") else count

    @property
    def container(self) -> Object:
        """The one that serves. The port says least, since a proxy beside the engine may hold it."""

        def likelihood(container: Object) -> tuple[bool, ...]:
            ports = (
                port.get(key) for port in container.get("ports", ()) for key in ("name", "containerPort")
            )
            listens = self.target_port is not None and self.target_port in ports
            return _gpus_of(container) > 0, engine_named_in(_programs(container)) is not None, listens

        chosen: Object = max(self.stored["spec"]["containers"], key=likelihood)
        return chosen

    @property
    def container_status(self) -> Object:
        statuses, name = status_of(self.stored).get("containerStatuses", ()), self.container["name"]
        return next((each for each in statuses if each["name"] == name), {})

    @property
    def restarts(self) -> int:
        return int(self.container_status.get("restartCount", 0))

    @property
    def port(self) -> int | None:
        if isinstance(self.target_port, int):
            return self.target_port
        containers = self.stored["spec"]["containers"] if self.target_port else [self.container]
        ports = (port for container in containers for port in container.get("ports", ()))
        return next((p["containerPort"] for p in ports if self.target_port in (None, p.get("name"))), None)


def serving(pods: Sequence[Pod]) -> list[Pod]:
    ready = (pod for pod in pods if pod.is_replica and pod.ready_since is not None)
    return sorted(ready, key=lambda pod: pod.name)


def gpu_product(labels: dict[str, str]) -> str | None:
    """Of a node's labels, or of a pod's nodeSelector."""
    return next((labels[name] for name in _PRODUCT_LABELS if name in labels), None)


def describe(pods: Sequence[Pod]) -> Server:
    """Of one or more pods. Where they differ, the commonest kind stands for the server."""
    ready = serving(pods)
    kinds = Counter((pod.workload, pod.revision) for pod in ready or pods)
    commonest = max(sorted(kinds), key=kinds.__getitem__)
    pod = next(each for each in ready or pods if (each.workload, each.revision) == commonest)
    container, line = pod.container, command_line(pod.container)
    groups = {each.group for each in ready}
    gpus = [each.gpus for each in (*ready, *(p for p in pods if not p.is_replica and p.group in groups))]
    image_id = pod.container_status.get("imageID", "")
    notes = [line.note]
    if len({(each.container["image"], each.revision) for each in ready}) > 1:
        notes.append(f"the server's pods are not all alike; the image and args are those of {pod.name}")
    if None in gpus:
        notes.append("the server's GPUs come from a ResourceClaim, and are not counted")
    return Server(
        namespace=key_of(pod.stored).namespace,
        workload=ServerWorkload(kind=pod.workload[0], name=pod.workload[1]),
        revision=pod.revision or None,
        replicas=len(ready),
        image=container["image"],
        image_digest=image_id.rpartition("@")[2] or None,
        command=line.command or None,
        args=line.args or None,
        env=line.env or None,
        gpus=None if None in gpus else sum(filter(None, gpus)),
        engine=engine_named_in([*line.command[:3], *line.args[:3], container["image"]]),
        pods=[ServerPod(name=p.name, uid=p.uid, restarts=p.restarts) for p in ready[:MAX_PODS_LISTED]],
        notes=list(filter(None, notes)) or None,
    )


def replicas_of(pods: Sequence[Pod]) -> list[Replica]:
    return [
        Replica(pod.name, key_of(pod.stored).namespace, pod.node, ip, pod.port, pod.gpus or 0)
        for pod in serving(pods)[:MAX_PODS_LISTED]
        if (ip := status_of(pod.stored).get("podIP"))
    ]


def _programs(container: Object) -> list[str]:
    return [*container.get("command", ())[:3], container["image"]]


def _gpus_of(container: Object) -> int:
    limits = container.get("resources", {}).get("limits", {})
    return sum(int(n) for name, n in limits.items() if _GPU_RESOURCE.fullmatch(name) and n.isdigit())
