import copy

import pytest
from hypothesis import given, settings

from aiperf_operator.api.common_spec import SLAFilter
from aiperf_operator.api.errors import SpecError
from aiperf_operator.api.normalize import normalize_benchmark
from aiperf_operator.api.resolve import resolve_job, spec_hash
from aiperf_operator.model.limit import limits_of
from test.utils.manifests import ABSENT, edit, job_spec, odd_manifests

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit, pytest.mark.timeout(60)]

B, E, P = "benchmark", "benchmark.endpoint", "benchmark.profiling"
PHASE = {"type": "concurrency", "requests": 5}
FILE = {"type": "file", "path": "/data/a.jsonl"}
USERS = {"type": "user_centric", "rate": 1, "users": 4}


def phases(*items):
    return {P: ABSENT, f"{B}.phases": [PHASE | item for item in items]}


def user_file(**fields):
    return {f"{B}.artifacts.user_files": [{"path": "a.txt", "content": "text"} | fields]}


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


REFUSALS = [
    (
        {f"{B}.datasets": [{"name": "a"}]},
        f"{B}.dataset",
        "'dataset' cannot be used with 'datasets'. "
        "Use 'dataset' for a single dataset or 'datasets' for multiple named datasets.",
    ),
    ({f"{B}.models": ["a"]}, f"{B}.model", "'model' cannot be used with 'models'"),
    ({f"{B}.phases": [PHASE]}, P, "'profiling' cannot be used with 'phases'"),
    (phases({"name": "profiling"}) | {f"{B}.warmup": PHASE}, f"{B}.warmup", "cannot be used with 'phases'"),
    ({P: ABSENT, f"{B}.warmup": PHASE}, f"{B}.warmup", "'warmup' requires 'profiling'"),
    ({P: ABSENT, f"{B}.phases": {"profiling": PHASE}}, f"{B}.phases", "must be a list"),
    ({f"{B}.dataset": ABSENT, f"{B}.datasets": [{}]}, f"{B}.datasets[0].name", "is required"),
    ({f"{B}.dataset": "sharegpt"}, f"{B}.dataset", "must be a mapping"),
    ({f"{B}.model": ABSENT}, f"{B}.models", "is required"),
    (
        phases({"name": "profiling"}, {"name": "Profiling", "kind": "profiling"}),
        f"{B}.phases[1].name",
        "duplicate",
    ),
    (phases({"name": "warmup"}), f"{B}.phases", "a 'profiling' phase is required"),
    (phases({"name": "main"}), f"{B}.phases[0].kind", "is required"),
    ({f"{P}.seamless": True}, f"{P}.seamless", "first phase"),
    ({f"{P}.kind": "warmup"}, f"{P}.kind", "must have that kind"),
    ({f"{P}.exclude_from_results": True}, f"{P}.excludeFromResults", "never"),
    ({f"{P}.prefill_concurrency": 1}, f"{P}.prefillConcurrency", "requires endpoint.streaming=true"),
    ({f"{P}.prefillConcurrency": 2, f"{E}.streaming": True}, f"{P}.prefillConcurrency", "<= concurrency"),
    ({f"{P}.grace_period": 1, f"{P}.gracePeriod": 1}, f"{P}.grace_period", "also given as gracePeriod"),
    ({f"{P}.gracePeriod": 1}, f"{P}.gracePeriod", "needs duration"),
    ({f"{P}.duration": "5 days"}, f"{P}.duration", "such as 30s"),
    ({f"{P}.rate": 5}, f"{P}.rate", "not used by a phase of type concurrency"),
    ({f"{P}.type": "poisson"}, f"{P}.rate", "exactly one of"),
    ({P: USERS | {"requests": 3}}, f"{P}.requests", ">= users"),
    ({P: {"type": "fixed_schedule", "startOffset": 1}}, f"{P}.startOffset", "autoOffset"),
    ({P: USERS, f"{B}.dataset": FILE}, f"{P}.type", "multi_turn"),
    (
        {f"{P}.type": "fixed_schedule", f"{B}.dataset": FILE | {"sampling": "random"}},
        f"{P}.type",
        "sequential",
    ),
    ({f"{B}.sweep": {}}, f"{B}.sweep", "Move it up to spec.sweep in an AIPerfSweep"),
    ({f"{B}.random_seed": 1}, f"{B}.randomSeed", "Move it up to spec.randomSeed"),
    ({f"{B}.runtime": {"workers_min": 3, "workers": 2}}, f"{B}.runtime", "workersMin must be <="),
    ({f"{B}.runtime.api_host": "::"}, f"{B}.runtime", "apiHost requires"),
    ({f"{E}.request_content_type": "multipart/form-data"}, E, "only supported on endpoint types"),
    ({f"{E}.urls": ["ftp://a"]}, f"{E}.urls[0]", "http or https"),
    ({f"{E}.urls": ["a:99999"]}, f"{E}.urls[0]", "valid port"),
    ({f"{E}.perChunkUsage": True}, f"{E}.perChunkUsage", "useServerTokenCount"),
    ({f"{E}.type": "image_retrieval", f"{B}.tokenizer.name": "a"}, f"{B}.tokenizer", "does not support"),
    (
        {f"{E}.type": "completions", f"{B}.dataset.prompts.cache_bust.target": "first_turn_prefix"},
        f"{B}.dataset",
        "does not support cacheBust",
    ),
    (user_file(path="../a"), f"{B}.artifacts.userFiles[0].path", "'..'"),
    (user_file(path="/a"), f"{B}.artifacts.userFiles[0].path", "relative"),
    (user_file(path="a\n"), f"{B}.artifacts.userFiles[0].path", "control"),
    (user_file(format="json"), f"{B}.artifacts.userFiles[0].content", "structured"),
    (user_file(format="text", content={}), f"{B}.artifacts.userFiles[0].content", "string"),
    ({f"{P}.concurrency": "${C:4}"}, f"{P}.concurrency", "sizes the workload"),
    ({f"{B}.runtime.workers": "${W}"}, f"{B}.runtime.workers", "sizes the workload"),
    ({"image": " "}, "image", "blank"),
    ({"sweep": {}}, "", "Use kind: AIPerfSweep"),
    ({"multiRun.numRuns": 2}, "", "one run"),
    ({"podTemplate.podSecurityContext.runAsUser": 0}, "podTemplate.podSecurityContext.runAsUser", "root"),
    (
        {"podTemplate.containerSecurityContext.privileged": True},
        "podTemplate.containerSecurityContext.privileged",
        "privileges",
    ),
    ({"podTemplate.extraPodSpec.hostNetwork": True}, "podTemplate.extraPodSpec.hostNetwork", "security"),
    ({f"{E}.extra": nested(70)}, "", "nested more than 64"),
    ({f"{E}.extra.a": "x" * 10**6}, B, "larger than 900 KiB"),
]


@pytest.mark.parametrize(
    ("changes", "path", "words"), REFUSALS, ids=[f"{r[1]} {r[2][:30]}" for r in REFUSALS]
)
def test_a_refusal_names_the_field_and_the_cause(changes, path, words):
    with pytest.raises(SpecError) as refusal:
        resolve_job(job_spec(changes))
    (problem,) = refusal.value.problems
    assert problem.path == f"spec.{path}".rstrip(".")
    assert words in str(refusal.value)


def test_problems_in_different_sections_come_at_once():
    with pytest.raises(SpecError) as refusal:
        resolve_job(job_spec({"image": " ", f"{E}.apiKey": "k", f"{E}.urls": ["a b"], f"{P}.requests": 0}))
    assert len(refusal.value.problems) == 4


def test_shorthand_and_canonical_form_give_one_envelope():
    short = job_spec(
        {
            E: {"urls": ["server:8000"], "use_server_token_count": True},
            f"{B}.dataset": {"isl": {"mean": 9, "stddev": 1}, "prompts": {"isl": {"mean": 5}}, "osl": 7},
            f"{B}.warmup": PHASE,
            P: PHASE | {"duration": None},
            "randomSeed": 0,
        }
    )
    long = {
        "endpoint": {"urls": ["http://server:8000"], "useServerTokenCount": True},
        "models": {"items": [{"name": "llama"}]},
        "datasets": [
            {"name": "default", "type": "synthetic", "prompts": {"isl": {"mean": 5, "stddev": 1}, "osl": 7}}
        ],
        "phases": [PHASE | {"name": kind, "kind": kind} for kind in ("warmup", "profiling")],
    }
    assert resolve_job(short).envelope == {"benchmark": long, "randomSeed": 0}
    assert resolve_job({"benchmark": long}).envelope == {"benchmark": long}


def test_user_data_and_unknown_keys_keep_their_spelling():
    kept = {f"{E}.extra": {"batch_size": 1, "stop": None}, f"{B}.future_part": {"batch_size": 1}}
    job = resolve_job(job_spec(kept | {f"{P}.concurency": 8}))
    assert job.envelope[B]["endpoint"]["extra"] == kept[f"{E}.extra"]
    assert job.envelope[B]["future_part"] == {"batch_size": 1}
    assert [note.reason for note in job.notes] == ["UnknownKey", "UnknownKey"]
    assert "did you mean concurrency?" in job.notes[1].message


@pytest.mark.parametrize(
    ("phase", "requests"),
    [
        ({"type": "concurrency"}, 10),
        ({"type": "concurrency", "concurrency": 8}, 16),
        (USERS | {"users": 30, "concurrency": 2}, 30),
        ({"type": "concurrency", "duration": "2m"}, None),
        ({"type": "fixed_schedule"}, None),
    ],
)
def test_a_phase_that_would_never_stop_gets_a_request_count(phase, requests):
    job = resolve_job(job_spec({P: phase}))
    assert job.benchmark.phases[0].requests == job.envelope[B]["phases"][0].get("requests") == requests
    assert [note.reason for note in job.notes] == ["StopConditionDefaulted"] * bool(requests)


@pytest.mark.parametrize(("text", "seconds"), [(90, 90), ("30s", 30), ("1.5 min", 90), ("2H", 7200)])
def test_durations_are_seconds(text, seconds):
    assert resolve_job(job_spec({f"{P}.duration": text})).benchmark.phases[0].duration == seconds


def test_host_access_is_accepted_with_a_note():
    job = resolve_job(job_spec({"podTemplate.volumes": [{"name": "a", "hostPath": {"path": "/"}}]}))
    assert [note.reason for note in job.notes] == ["RiskyPodTemplate"]


@pytest.mark.parametrize(("op", "verdicts"), [("lt", "100"), ("le", "110"), ("gt", "001"), ("ge", "011")])
def test_sla_filter(op, verdicts):
    [limit] = limits_of([SLAFilter(metric_tag="request_latency", op=op, threshold=2)])
    assert "".join(str(int(limit.allows(value))) for value in (1, 2, 3)) == verdicts


def test_the_hash_ignores_key_order_and_mutable_fields_only():
    spec = job_spec({"image": "a"})
    assert spec_hash("AIPerfJob", dict(reversed(spec.items())) | {"cancel": True}) == spec_hash(
        "AIPerfJob", spec
    )
    assert spec_hash("AIPerfSweep", edit(spec, {"timeoutSeconds": 1})) != spec_hash("AIPerfSweep", spec)


@settings(max_examples=600)
@given(odd_manifests("AIPerfJob"))
def test_any_spec_resolves_or_is_refused_and_stays_untouched(resource):
    spec = resource.get("spec") if isinstance(resource.get("spec"), dict) else {}
    before = copy.deepcopy(spec)
    try:
        benchmark = resolve_job(spec).envelope[B]
    except SpecError as error:
        benchmark, problems = None, error.problems
    if benchmark is None:
        assert problems
        assert all(problem.path.startswith("spec") for problem in problems)
    else:
        assert normalize_benchmark(benchmark) == benchmark
    assert spec == before
