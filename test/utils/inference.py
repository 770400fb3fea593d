"""Builds an inference server's objects, as its controllers and its kubelet would leave them."""

import time

from controller_runtime import Kind
from controller_runtime.kinds import POD, SERVICE
from controller_runtime.meta import format_time

DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
ARGS = ["--model", "qwen", "--max-num-seqs", "64", "--max-num-batched-tokens=8192"]


def server_pod(
    name="server-a", *, revision="r1", ready_since=1000, gpus=0, labels=None, status=None, **container
):
    """`ready_since` is None for a pod that is not ready. Other keywords are fields of its container."""
    container = {
        "name": "engine",
        "image": "vllm/vllm-openai:v1",
        "args": ARGS,
        "ports": [{"name": "http", "containerPort": 8001}],
        "resources": {"limits": {"nvidia.com/gpu": str(gpus)} if gpus else {}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        **container,
    }
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"qwen-{revision}", "uid": revision}
    ready = {"type": "Ready", "status": str(ready_since is not None)}
    state = {"name": "engine", "image": "", "imageID": "vllm@sha256:abc", "ready": True, "restartCount": 0}
    return {
        "metadata": {
            "namespace": "team",
            "name": name,
            "uid": name,
            "labels": {"app": "qwen", "pod-template-hash": revision, **(labels or {})},
            "ownerReferences": [owner | {"controller": True}],
        },
        "spec": {
            "nodeName": "node",
            "containers": [container],
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        },
        "status": {
            "phase": "Running",
            "podIP": "127.0.0.1",
            "conditions": [ready | {"lastTransitionTime": format_time(ready_since or 0)}],
            "containerStatuses": [state | (status or {})],
        },
    }


def crashed(at, count=1):
    ended = {"exitCode": 137, "reason": "OOMKilled", "finishedAt": format_time(at)}
    return {"restartCount": count, "lastState": {"terminated": ended}}


class InferenceServer:
    """On envtest, as http://server:8000."""

    def __init__(self, client, namespace):
        self._client, self._namespace = client, namespace

    async def create_service(self, **labels):
        spec = {"selector": {"app": "qwen"}, "ports": [{"port": 8000, "targetPort": "http"}]}
        metadata = {"namespace": self._namespace, "name": "server", "labels": labels}
        return await self._client.create(SERVICE, {"metadata": metadata, "spec": spec})

    async def create_pod(self, name="server-a", *, node="node", **options):
        pod = server_pod(name, **{"ready_since": time.time() - 600, **options})
        pod["metadata"] |= {"namespace": self._namespace, "uid": None}
        pod["spec"]["nodeName"] = node
        created = await self._client.create(POD, pod)
        return await self._client.patch(POD, created, {"status": pod["status"]}, subresource="status")

    async def create_deployment(self, replicas=1):
        pod = server_pod()
        template = {"metadata": {"labels": {"app": "qwen"}}, "spec": pod["spec"]}
        spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "qwen"}}, "template": template}
        metadata = {"namespace": self._namespace, "name": "qwen"}
        return await self._client.create(DEPLOYMENT, {"metadata": metadata, "spec": spec})
