"""The objects that run one try of an AIPerfJob."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import orjson

from aiperf_operator.analysis.cost import cost_unknown, price_of
from aiperf_operator.api import names
from aiperf_operator.api.resolve import Note, ResolvedJob
from aiperf_operator.kinds import AIPERF_JOB, JOB_SET
from aiperf_operator.model.endpoint import endpoint_names
from aiperf_operator.model.server import Server
from aiperf_operator.workload.options import WorkloadOptions
from aiperf_operator.workload.pod import PLAN_FILE, RUNNER_FILE, pod_template
from aiperf_operator.workload.prompts import plan_prompts
from aiperf_operator.workload.run_plan import run_plan
from aiperf_operator.workload.runner_archive import runner_archive
from aiperf_operator.workload.sizing import Sizing, size
from aiperf_runner.plan import FIRST_POD_VARIABLE, Plan, Replica
from controller_runtime import Kind, Object
from controller_runtime.kinds import CONFIG_MAP, JOB, NETWORK_POLICY, SERVICE
from controller_runtime.meta import controller_reference, key_of, uid_of

# Leaves room for what JobSet appends to make a pod's name.
MAX_WORKLOAD_NAME = 42
MAX_ENDPOINTS_LISTED = 16
MAX_INT32 = 2**31 - 1
LEADER_JOB, WORKERS_JOB = "controller", "workers"  # in a JobSet; NVIDIA's names
SUPPORT_KINDS = (CONFIG_MAP, SERVICE, NETWORK_POLICY)


@dataclass(frozen=True)
class Rendering:
    kind: Kind
    workload: Object  # suspended
    support: list[tuple[Kind, Object]]  # no pod can start without the first, its ConfigMap
    plan: Plan
    sizing: Sizing
    notes: list[Note]
    endpoints: list[str]
    server: Server | None


def workload_name(job: Object, retry: int) -> str:
    # The dot forces a hash, so a retry's name cannot be that of another job's first try.
    stem = f"aiperf-{key_of(job).name}"
    return names.derived_name(f"{stem}.{retry}" if retry else stem, limit=MAX_WORKLOAD_NAME)


def support_name(job_uid: str, workload: str, spec_hash: str) -> str:
    """Unique to the resource and its spec, so that a pod never finds an object made for another."""
    return f"{workload}-{hashlib.sha256((job_uid + spec_hash).encode()).hexdigest()[:8]}"


def render(
    job: Object,
    resolved: ResolvedJob,
    spec_hash: str,
    retry: int,
    options: WorkloadOptions,
    server: Server | None = None,
    replicas: Sequence[Replica] = (),
) -> Rendering:
    spec, name = resolved.spec, workload_name(job, retry)
    support = support_name(uid_of(job), name, spec_hash)
    prompts = plan_prompts(resolved.benchmark)
    sizing = size(spec, resolved.benchmark, prompts.entries)
    selector = {names.JOB_UID_LABEL: uid_of(job), names.WORKLOAD_LABEL: name}
    labels = {
        "app": "aiperf",
        names.MANAGED_BY_LABEL: names.MANAGER_NAME,
        names.JOB_ID_LABEL: key_of(job).name,
    } | selector
    owned = {
        "namespace": key_of(job).namespace,
        "labels": labels,
        "ownerReferences": [controller_reference(AIPERF_JOB, job)],
    }

    template = partial(pod_template, spec, options, labels, support, spread=bool(sizing.worker_pods))
    if options.use_jobset:
        leader_host = f"{name}-{LEADER_JOB}-0-0.{name}"
        kind, workload_spec = JOB_SET, _jobset_spec(template, sizing)
    else:
        kind, leader_host, workload_spec = JOB, f"{name}-0.{support}", _job_spec(template, sizing, support)
    queueing = {
        names.QUEUE_LABEL: spec.scheduling.queue_name,
        names.QUEUE_PRIORITY_LABEL: spec.scheduling.priority_class,
    }
    metadata = owned | {
        "name": name,
        "labels": labels | {label: value for label, value in queueing.items() if value},
        "annotations": {names.SPEC_HASH_ANNOTATION: spec_hash},
    }

    plan = run_plan(job, resolved, sizing, prompts, options, leader_host)
    plan = replace(plan, replicas=list(replicas), price=price_of(spec.cost, server) if spec.cost else None)
    unpriced = spec.cost and cost_unknown(spec.cost, server)
    bodies: dict[Kind, Object] = {
        CONFIG_MAP: {
            "immutable": True,
            "data": {PLAN_FILE: orjson.dumps(plan).decode()},
            "binaryData": {RUNNER_FILE: runner_archive(with_inputs=plan.has_inputs)},
        }
    }
    if sizing.worker_pods:
        own_pods = {"podSelector": {"matchLabels": selector}}  # the engine's ports have no authentication
        bodies[NETWORK_POLICY] = {
            "spec": {**own_pods, "policyTypes": ["Ingress"], "ingress": [{"from": [own_pods]}]}
        }
    if sizing.worker_pods and kind == JOB:  # a JobSet makes its own
        bodies[SERVICE] = {
            "spec": {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": selector}
        }
    return Rendering(
        kind,
        {"metadata": metadata, "spec": {"suspend": True, **workload_spec}},
        [(each, {"metadata": owned | {"name": support}, **body}) for each, body in bodies.items()],
        plan,
        sizing,
        resolved.notes
        + _sizing_notes(resolved, sizing)
        + ([Note(unpriced.reason, unpriced.message)] if unpriced else []),
        endpoint_names(resolved.benchmark.endpoint.urls, key_of(job).namespace)[:MAX_ENDPOINTS_LISTED],
        server,
    )


def _job_spec(template: Callable[..., Object], sizing: Sizing, service: str) -> Object:
    if not sizing.worker_pods:
        pod = template(sizing.leader)
        # `aiperf kube attach` finds its pod by this. A fleet's pods share a template, so none can have it.
        pod["metadata"]["labels"]["jobset.sigs.k8s.io/replicatedjob-name"] = LEADER_JOB
        return _job_without_restarts(pod)
    pods = template(sizing.leader.at_least(sizing.worker))
    pods["spec"]["subdomain"] = service
    return _job_without_restarts(pods, indexes=sizing.worker_pods + 1)


def _jobset_spec(template: Callable[..., Object], sizing: Sizing) -> Object:
    jobs = {LEADER_JOB: _job_without_restarts(template(sizing.leader), indexes=1)}
    if sizing.worker_pods:
        workers = template(sizing.worker, env={FIRST_POD_VARIABLE: "1"})
        # JobSet answers a failed Job by deleting the others, which would cut the leader's upload short, and
        # no failurePolicy ignores one. So this Job never fails. A replaced worker is given no load to send.
        jobs[WORKERS_JOB] = _job_without_restarts(workers, sizing.worker_pods) | {"backoffLimit": MAX_INT32}
        del jobs[WORKERS_JOB]["backoffLimitPerIndex"]
    return {
        "successPolicy": {"operator": "All", "targetReplicatedJobs": [LEADER_JOB]},
        "failurePolicy": {"maxRestarts": 0},
        "network": {"enableDNSHostnames": True, "publishNotReadyAddresses": True},
        "replicatedJobs": [
            {"name": name, "replicas": 1, "template": {"spec": job}} for name, job in jobs.items()
        ],
    }


def _job_without_restarts(pods: Object, indexes: int = 0) -> Object:
    """A Job that replaces no pod, and that after a suspension starts none until the old ones are gone."""
    job = {"template": pods, "podReplacementPolicy": "Failed"}
    if not indexes:
        return job | {"backoffLimit": 0}
    # By index: a plain limit would delete the leader, and its outcome with it, when a worker fails.
    return job | {
        "completionMode": "Indexed",
        "completions": indexes,
        "parallelism": indexes,
        "backoffLimitPerIndex": 0,
    }


def _sizing_notes(resolved: ResolvedJob, sizing: Sizing) -> list[Note]:
    asked = resolved.benchmark.runtime.workers
    if asked is None or asked == sizing.workers:
        return []
    cause = "the engine needs the same number in each pod"
    return [
        Note("WorkersRounded", f"{asked} workers became {sizing.workers}, as {cause}; the load is the same")
    ]
