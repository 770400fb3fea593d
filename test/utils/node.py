"""Plays the Job controller, the scheduler and the kubelet on envtest, by writing what they would write."""

import secrets

from aiperf_operator.workload.pod import CONTAINER
from aiperf_runner.measure.figures import Figures, Metric
from aiperf_runner.outcome import Outcome
from controller_runtime.kinds import POD
from controller_runtime.meta import key_of

METRICS = {
    "request_throughput": {"unit": "requests/sec", "avg": 20.0},
    "time_to_first_token": {"unit": "ms", "avg": 100.0, "p50": 100.0, "p95": 120.0, "p99": 150.0},
}


def figures(succeeded=40, failed=0, cancelled=0, metrics=METRICS):
    return Figures(
        succeeded, failed, cancelled, {tag: Metric.from_json(each) for tag, each in metrics.items()}
    )


def finished(succeeded=40, failed=0, cancelled=0, metrics=METRICS, **fields):
    return Outcome("Finished", summary=figures(succeeded, failed, cancelled, metrics), **fields)


def interrupted(succeeded=7):
    return Outcome("Interrupted", "the pod was told to stop", figures(succeeded))


class Node:
    def __init__(self, client):
        self._client = client

    async def create_pod(self, workload, *, index=None, template=None, scheduled=True, suffix=None):
        template = template or workload["spec"]["template"]
        namespace, name = key_of(workload)
        annotations = {} if index is None else {"batch.kubernetes.io/job-completion-index": str(index)}
        metadata = {
            "namespace": namespace,
            "name": f"{name}-{index or 0}-{suffix or secrets.token_hex(3)}",
            "labels": template["metadata"]["labels"],
            "annotations": template["metadata"]["annotations"] | annotations,
        }
        spec = {
            "serviceAccountName": "default",
            **template["spec"],
            **({"nodeName": "node"} if scheduled else {}),
        }
        return await self._client.create(POD, {"metadata": metadata, "spec": spec})

    async def start_pod(self, workload, **options):
        return await self.set_state(await self.create_pod(workload, **options), "Running", running={})

    async def set_state(self, pod, phase, **state):
        container = {
            "name": CONTAINER,
            "image": "engine",
            "imageID": "",
            "ready": False,
            "restartCount": 0,
            "state": state,
        }
        return await self.set_status(pod, phase=phase, containerStatuses=[container])

    async def set_status(self, obj, kind=POD, **status):
        return await self._client.patch(kind, obj, {"status": status}, subresource="status")

    async def end_pod(self, pod, outcome=None, *, reason="Error"):
        passed = outcome is not None and outcome.reason == "Finished"
        end = {
            "exitCode": 0 if passed else 1,
            "reason": reason,
            "message": outcome.encode() if outcome else "",
        }
        return await self.set_state(pod, "Succeeded" if passed else "Failed", terminated=end)

    async def remove_pod(self, pod):
        await self._client.request("DELETE", POD.path(*key_of(pod)), body={"gracePeriodSeconds": 0})

    async def was_stopped(self, pod):
        return (await self._client.get(POD, key_of(pod)))["spec"].get("activeDeadlineSeconds") == 1
