"""The plan that the runner follows in the pod."""

import orjson

from aiperf_operator.api.benchmark import Benchmark
from aiperf_operator.api.names import REPORT_METRICS_ANNOTATION, run_epoch
from aiperf_operator.api.phases import Phase
from aiperf_operator.api.resolve import ResolvedJob
from aiperf_operator.workload.options import WorkloadOptions
from aiperf_operator.workload.pod import TOKEN_FILE, grace_seconds, secret_paths
from aiperf_operator.workload.prompts import Prompts
from aiperf_operator.workload.sizing import Sizing, peak_rate
from aiperf_runner import plan
from aiperf_runner.measure.window import Load, Pacing
from controller_runtime import Object
from controller_runtime.meta import annotations_of, key_of, uid_of

STALL_SECONDS = 900
IDLE_TRACE_SECONDS = 6 * 3600
UPLOAD_WAIT_SECONDS = 3600
VERBATIM_FORMATS = ("raw_payload", "inputs_json")  # each row is a request's whole body
# The runner sets these, if the run needs them.
RUNNER_OWNED = ("serviceRunType", "communication", "apiPort", "apiHost", "datasetApiBaseUrl", "workersMin")


def run_plan(
    job: Object,
    resolved: ResolvedJob,
    sizing: Sizing,
    prompts: Prompts,
    options: WorkloadOptions,
    leader_host: str,
) -> plan.Plan:
    spec = resolved.spec
    named = annotations_of(job).get(REPORT_METRICS_ANNOTATION, "").split(",")
    gated = spec.thresholds.baseline.metrics if spec.thresholds.baseline else []
    metrics = [limit.metric_tag for limit in spec.thresholds.sla] + [metric.metric_tag for metric in gated]
    metrics += [tag.strip() for tag in named if tag.strip()]
    results = fleet = None
    if options.results_url:
        waits = options.results_wait_seconds, UPLOAD_WAIT_SECONDS
        results = plan.Results(
            options.results_url, TOKEN_FILE, sizing.results_bytes, *waits, options.results_authority
        )
    if sizing.worker_pods:
        fleet = plan.Fleet(leader_host, sizing.worker_pods, sizing.workers_per_pod, sizing.processors_per_pod)
    engine_wait = resolved.benchmark.endpoint.wait_for_model_timeout
    endpoint_wait = max(spec.endpoint_ready_timeout_seconds, _number(engine_wait))
    return plan.Plan(
        *key_of(job),
        uid=uid_of(job),
        epoch=run_epoch(job["metadata"]),
        config=_engine_config(resolved.envelope, sizing, prompts),
        phases=[_phase(phase) for phase in resolved.benchmark.phases],
        endpoint_wait=0 if spec.skip_endpoint_check else endpoint_wait,
        stall_seconds=_stall_seconds(resolved),
        grace_seconds=grace_seconds(job["spec"]),
        metrics=list(dict.fromkeys(metrics)),
        limited=list(
            dict.fromkeys(f"{each.metric_tag}.{each.stat}" for _, each in spec.thresholds.figures())
        ),
        judges_steady=spec.thresholds.window == "steady",
        secret_variables=[
            variable["name"]
            for variable in spec.pod_template.env
            if isinstance(source := variable.get("valueFrom"), dict) and "secretKeyRef" in source
        ],
        secret_paths=secret_paths(spec),
        prompts_are_marked=prompts.marked,
        fresh_seed=prompts.fresh,
        exact_lengths=_lengths_are_exact(resolved.benchmark),
        either_length_field=not (
            "use_legacy_max_tokens" in resolved.benchmark.endpoint.model_fields_set
            or resolved.benchmark.dataset.format in VERBATIM_FORMATS
        ),
        digest_latencies=sizing.digest_latencies,
        results=results,
        fleet=fleet,
        has_inputs=resolved.benchmark.dataset.type == "file"
        or plan.UPLOAD_SCHEME.encode() in orjson.dumps(resolved.envelope["benchmark"]),
    )


def _engine_config(envelope: Object, sizing: Sizing, prompts: Prompts) -> Object:
    benchmark = envelope["benchmark"]
    runtime = {key: value for key, value in benchmark.get("runtime", {}).items() if key not in RUNNER_OWNED}
    processors = sizing.processors_per_pod * max(sizing.worker_pods, 1)
    runtime |= {"ui": "none", "workers": sizing.workers, "recordProcessors": processors}
    if sizing.worker_pods:
        runtime |= {
            "workersPerPod": sizing.workers_per_pod,
            "recordProcessorsPerPod": sizing.processors_per_pod,
        }
    dataset = dict(benchmark["datasets"][0])
    if prompts.add_marker:
        dataset["prompts"] = {**dataset.get("prompts", {}), "cacheBust": {"target": "first_turn_prefix"}}
    if prompts.fresh:
        dataset["entries"] = prompts.entries
        dataset.pop("randomSeed", None)
    return {**envelope, "benchmark": {**benchmark, "runtime": runtime, "datasets": [dataset]}}


def _lengths_are_exact(benchmark: Benchmark) -> bool:
    """Made-up text has no natural answer, so its length is part of the load. A real prompt has one."""
    extra, dataset = benchmark.endpoint.extra, benchmark.dataset
    for fields in (extra, extra.get("nvext")):
        if isinstance(fields, dict) and "ignore_eos" in fields:
            return bool(fields["ignore_eos"])
    return dataset.type == "synthetic" or "trace" in dataset.format


def _phase(phase: Phase) -> plan.Phase:
    shaped = {"rateRamp", "adaptiveScale", "timingMode"} & phase.model_dump(
        by_alias=True, exclude_unset=True, warnings=False
    ).keys()
    unhindered = phase.type in ("constant", "poisson") and not (
        phase.concurrency or phase.prefill_concurrency or shaped
    )
    return plan.Phase(
        phase.name, phase.kind != "warmup", phase.requests, phase.rate if unhindered else None, _load(phase)
    )


def _load(phase: Phase) -> Load:
    if phase.type == "fixed_schedule" or phase.rate_series or (phase.model_extra or {}).get("adaptiveScale"):
        return Load(Pacing.SCRIPTED)
    pacing = Pacing.USERS if phase.type == "concurrency" else Pacing.RATE
    by_sessions = bool(phase.sessions) and not (phase.requests or phase.duration)
    return Load(pacing, phase.concurrency or 1, phase.ramp_seconds, by_sessions)


def _stall_seconds(resolved: ResolvedJob) -> float:
    if resolved.spec.stall_timeout_seconds is not None:
        return resolved.spec.stall_timeout_seconds
    endpoint = resolved.benchmark.endpoint
    slow_request = _number(endpoint.timeout) + 60 if "timeout" in endpoint.model_fields_set else 0
    sparse_arrivals = (20 / rate for phase in resolved.benchmark.phases if (rate := peak_rate(phase)))
    # A replayed trace may be idle for as long as it likes; the engine's request timeout is the longest
    # excuse.
    replays = any(phase.type == "fixed_schedule" for phase in resolved.benchmark.phases)
    return max(STALL_SECONDS, slow_request, IDLE_TRACE_SECONDS if replays else 0, *sparse_arrivals)


def _number(value: object) -> float:
    """0 for a `${VAR}`, which only the pod can fill in."""
    return value if isinstance(value, int | float) else 0
