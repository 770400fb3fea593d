"""What the manager keeps in memory: our resources, our own workloads and pods, and a few warnings."""

from dataclasses import dataclass

from aiperf_operator.api import names
from aiperf_operator.api.job_status import TERMINAL_PHASES
from aiperf_operator.controllers.sharing import loaded_endpoints, uid_if_sent_no_load
from aiperf_operator.kinds import AIPERF_JOB, JOB_SET
from aiperf_operator.workload.observed import slim_pod, slim_workload
from controller_runtime import Key, Kind, Manager, Object, Rule, Store
from controller_runtime.kinds import CORE_EVENT, JOB, POD
from controller_runtime.meta import annotations_of, key_of, labels_of, pick, status_of

RBAC = tuple(Rule(kind, "list watch") for kind in (AIPERF_JOB, JOB, JOB_SET, POD, CORE_EVENT))

BY_JOB = "job"  # workloads and pods, by their AIPerfJob's UID
BY_SUBJECT = "subject"  # warnings, by the Key of what they are about
BY_LOADED_ENDPOINT = "endpoint"
SENT_NO_LOAD = "idle"  # jobs, by their UID
# The only sign of a missing ServiceAccount or volume, of a refusal, and of a node that cannot run the pod.
WARNING_REASONS = ("FailedCreate", "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
_THE_LOAD = ("benchmark", "variables")


@dataclass(frozen=True)
class Stores:
    jobs: Store
    workloads: dict[Kind, Store]
    pods: Store
    warnings: list[Store]


def make_stores(manager: Manager, *, jobsets: bool) -> Stores:
    cache = manager.cache
    ours: dict[str, str | None] = {names.MANAGED_BY_LABEL: names.MANAGER_NAME, names.JOB_UID_LABEL: None}
    kinds = (JOB, JOB_SET) if jobsets else (JOB,)
    stores = Stores(
        jobs=cache.store(AIPERF_JOB, transform=_slim_job),
        workloads={kind: cache.store(kind, labels=ours, transform=slim_workload) for kind in kinds},
        pods=cache.store(POD, labels=ours, transform=slim_pod),
        warnings=[
            cache.store(CORE_EVENT, fields=f"reason={reason}", transform=_slim_warning)
            for reason in WARNING_REASONS
        ],
    )
    stores.jobs.add_index(BY_LOADED_ENDPOINT, loaded_endpoints)
    stores.jobs.add_index(SENT_NO_LOAD, uid_if_sent_no_load)
    for store in (stores.pods, *stores.workloads.values()):
        store.add_index(BY_JOB, lambda obj: [labels_of(obj)[names.JOB_UID_LABEL]])
    for store in stores.warnings:
        store.add_index(BY_SUBJECT, lambda warning: [subject_of(warning)])
    return stores


def slim_resource(resource: Object) -> Object:
    metadata = {field: value for field, value in resource["metadata"].items() if field != "managedFields"}
    metadata["annotations"] = {
        name: v for name, v in annotations_of(resource).items() if name.startswith(names.GROUP)
    }
    return {"metadata": metadata, "spec": resource.get("spec") or {}, "status": status_of(resource)}


def _slim_job(job: Object) -> Object:
    """An ended job's load is read only to check an edit, and a sweep leaves thousands with their datasets."""
    slim = slim_resource(job)
    status, generation = slim["status"], slim["metadata"].get("generation")
    if status.get("phase") in TERMINAL_PHASES and status.get("observedGeneration") == generation:
        slim["spec"] = {key: value for key, value in slim["spec"].items() if key not in _THE_LOAD}
    return slim


def job_key(child: Object) -> list[Key]:
    """The AIPerfJob of a workload or a pod."""
    return [Key(key_of(child).namespace, labels_of(child).get(names.JOB_ID_LABEL, ""))]


def subject_of(warning: Object) -> Key:
    return Key(key_of(warning).namespace, warning["involvedObject"].get("name", ""))


def _slim_warning(event: Object) -> Object:
    return pick(event, "reason", "message", "lastTimestamp") | {
        "metadata": pick(
            event["metadata"], "namespace", "name", "uid", "resourceVersion", "creationTimestamp"
        ),
        "involvedObject": pick(event["involvedObject"], "kind", "name", "uid"),
    }
