"""The CRDs on a real apiserver, and `validate`'s agreement with it."""

import json

import pytest
from hypothesis import given, settings

from aiperf_operator.api.names import API_VERSION
from aiperf_operator.api.resolve import spec_hash
from aiperf_operator.api.schema import KINDS
from aiperf_operator.validate.admission import admit
from aiperf_operator.validate.manifests import parse_documents
from controller_runtime.errors import BadRequest, Invalid
from controller_runtime.meta import Kind
from test.conftest import ROOT
from test.utils.manifests import ABSENT, GRID, edit, manifest, odd_manifests

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(180)]
both_kinds = pytest.mark.parametrize("kind", KINDS)

E, R = "benchmark.endpoint", "benchmark.runtime"
FORM = {f"{E}.requestContentType": "multipart/form-data"}
CONVERGENCE = {"multiRun.convergence": {"metric": "request_latency", "minRuns": 3}}

# message, what breaks the rule, what then mends it
SHARED_RULES = [
    (
        "endpoint.template is required when endpoint.type='template'",
        {f"{E}.type": "template"},
        {f"{E}.template.body": "{}"},
    ),
    (
        "endpoint.template is only used when endpoint.type='template' (omit type to have it inferred)",
        {f"{E}.type": "chat", f"{E}.template.body": "{}"},
        {f"{E}.type": ABSENT},
    ),
    (
        "requestContentType='multipart/form-data' is only supported on endpoint types that accept form data: "
        "audio_transcription, image_edit, video_generation",
        FORM | {f"{E}.type": "chat"},
        {f"{E}.type": "image_edit"},
    ),
    (
        "endpoint.path must start with '/' (e.g. '/v1/chat/completions', not 'v1/chat/completions')",
        {f"{E}.path": "v1"},
        {f"{E}.path": "/v1"},
    ),
    ("runtime.apiHost requires runtime.apiPort to be set", {f"{R}.apiHost": "::"}, {f"{R}.apiPort": 80}),
    *(
        ("runtime.workersMin must be <= runtime.workers", {R: {"workersMin": least, "workers": 2}}, mend)
        for least, mend in (
            (3, {f"{R}.workers": 3}),
            ("10", {f"{R}.workers": "{{ count }}"}),
            (3, {f"{R}.workersMin": "{{ count }}"}),
        )
    ),
]
ONE_RUN = (
    "AIPerfJob.spec.multiRun must describe one run without convergence. "
    "Use kind: AIPerfSweep for multi-run orchestration."
)
MIN_RUNS = "multiRun.convergence.minRuns must be <= multiRun.numRuns; either lower minRuns or raise numRuns"
RULES = [
    *((kind, *rule) for kind in KINDS for rule in SHARED_RULES),
    ("AIPerfSweep", MIN_RUNS, CONVERGENCE | {"multiRun.numRuns": 2}, {"multiRun.numRuns": 3}),
    ("AIPerfJob", MIN_RUNS, CONVERGENCE | {"multiRun.numRuns": 1}, {"multiRun.convergence": ABSENT}),
    ("AIPerfJob", ONE_RUN, {"multiRun.numRuns": 2}, {"multiRun.numRuns": 1}),
    ("AIPerfJob", ONE_RUN, CONVERGENCE, {"multiRun.convergence": None}),
    (
        "AIPerfJob",
        "AIPerfJob.spec.sweep must be null/omitted. Use kind: AIPerfSweep for parameter sweeps.",
        {"sweep": GRID},
        {"sweep": None},
    ),
    (
        "AIPerfSweep",
        "AIPerfSweep.spec.sweep is required. Use kind: AIPerfJob for single benchmarks.",
        {"sweep": ABSENT},
        {"sweep": GRID},
    ),
]
MUTABLE = {"AIPerfJob": {"cancel", "timeoutSeconds"}, "AIPerfSweep": {"cancel", "ttlSecondsAfterFinished"}}
TWO_VALUES = {
    "server": ({"port": 1}, {"port": 2}),
    "cost": ({"perGpuHour": 1}, {"perGpuHour": 2}),
    "image": ("a", "b"),
    "imagePullPolicy": ("Always", "Never"),
    "resourceMode": ("none", "guaranteed"),
    "resources": ({"limits": {"cpu": 1}}, {"limits": {"cpu": 2}}),
    "thresholds": ({"maxErrorRate": 0}, {"maxErrorRate": 0.5}),
    "podTemplate": ({"env": [{"name": "A"}]}, {"env": [{"name": "B"}]}),
    "scheduling": ({"queueName": "a"}, {"queueName": "b"}),
    "failurePolicy": ({"retries": 1}, {"retries": 2}),
    "schemaVersion": ("2.0", "2.0"),
    "benchmark": tuple(
        manifest(changes={"benchmark.profiling.requests": n})["spec"]["benchmark"] for n in (1, 2)
    ),
    "sweep": (GRID, GRID | {"type": "zip"}),
    "multiRun": ({"cooldownSeconds": 1}, {"cooldownSeconds": 2}),
    "childMetadata": ({"labels": {"a": "1"}}, {"labels": {"a": "2"}}),
    **dict.fromkeys(("plot", "variables"), ({"a": 1}, {"a": 2})),
    **dict.fromkeys(("cancel", "keepFailedPods", "noSweepTable", "skipEndpointCheck"), (False, True)),
}


def api_kind(name):
    return Kind(API_VERSION, name, KINDS[name].plural)


async def create(client, namespace, resource, **options):
    resource = edit(resource, {"metadata.namespace": namespace})
    return await client.create(api_kind(resource["kind"]), resource, **options)


@pytest.mark.parametrize(("kind", "message", "breaks", "mends"), RULES)
async def test_each_rule_refuses_and_accepts(client, namespace, kind, message, breaks, mends):
    broken = manifest(kind, breaks)
    with pytest.raises(Invalid) as refusal:
        await create(client, namespace, broken)
    assert message in str(refusal.value)
    assert message in [problem.cause for problem in admit(broken)[1]]

    mended = broken | {"spec": edit(broken["spec"], mends)}
    await create(client, namespace, mended, strict=True)
    assert admit(mended)[1] == []


@both_kinds
@pytest.mark.parametrize(
    "change",
    [
        {"spec.cancel": "false"},
        {"spec.skipEndpointCheck": "true"},
        {"spec.ttlSecondsAfterFinished": "300"},
        {"spec.ttlSecondsAfterFinished": -1},
        {"spec.image": ""},
        {"spec.benchmark.datasets": [{}, {}]},
        {"spec.benchmark.phases": []},
        {"spec.benchmark.endpoint.urls": ABSENT},
        {"spec.benchmark.endpoint.type": "chatt"},
        {"spec.benchmark.endpoint.streaming": "yes"},
        {"spec.benchmark.endpoint.timeout": -1},
        {"spec.benchmark.runtime.workers": 0},
        {"metadata.name": "n" * 64},
    ],
    ids=str,
)
async def test_the_schema_refuses(client, namespace, kind, change):
    (path,) = change
    with pytest.raises(Invalid, match=path):
        await create(client, namespace, edit(manifest(kind), change))
    assert [problem.path for problem in admit(edit(manifest(kind), change))[1]] == [path]


@both_kinds
async def test_templates_snake_case_and_unknown_keys_are_stored_as_written(client, namespace, kind):
    changes = {
        f"{E}.type": "{{ api }}",
        f"{E}.streaming": "${STREAM:true}",
        f"{E}.timeout": "{{ 2 * 3 }}",
        f"{E}.api_key": "${KEY}",
        f"{E}.extra.stop": None,
        f"{R}.workers": "{{ count }}",
        f"{R}.futureKnob": 1,
        "benchmark.slos.request_latency": "{{ limit }}",
        "benchmark.futureSection": {"a": [None]},
        "benchmark.artifacts.userFiles": [{"path": "a", "content": "text"}, {"path": "b", "content": [1]}],
    }
    resource = manifest(kind, changes, name="n" * 63)
    assert (await create(client, namespace, resource))["spec"] == resource["spec"]


@both_kinds
async def test_only_the_mutable_fields_can_be_changed_set_or_removed(client, namespace, kind):
    fields = [field.alias for field in KINDS[kind].spec.model_fields.values()]
    for index, key in enumerate(key for key in fields if (kind, key) != ("AIPerfJob", "sweep")):
        first, second = TWO_VALUES.get(key, (1, 2))
        edits = [(first, second)] if first != second else []
        if key not in ("benchmark", "sweep"):
            edits += [(ABSENT, first), (first, ABSENT)]
        for step, (before, after) in enumerate(edits):
            stored = await create(client, namespace, manifest(kind, {key: before}, name=f"r-{index}-{step}"))
            update = client.update(api_kind(kind), edit(stored, {f"spec.{key}": after}))
            if key in MUTABLE[kind]:
                assert spec_hash(kind, (await update)["spec"]) == spec_hash(kind, stored["spec"])
            else:
                message = f"spec.{key} is immutable after creation; create a new {kind} to change it"
                with pytest.raises(Invalid, match=message):
                    await update


@both_kinds
async def test_free_form_values_do_not_block_a_cancel(client, namespace, kind):
    changes = {f"{E}.timeout": 1.5, f"{R}.workers": "{{ a }}", "variables": {"a": None, "b": [1.5, {}]}}
    stored = await create(client, namespace, manifest(kind, changes))
    assert (await client.patch(api_kind(kind), stored, {"spec": {"cancel": True}}))["spec"]["cancel"] is True


async def test_the_hash_sees_an_edit_that_cel_misses(client, namespace):
    phase = {"name": "profiling", "type": "concurrency"}
    changes = {"benchmark.profiling": ABSENT, "benchmark.phases": [phase | {"requests": 5}]}
    stored = await create(client, namespace, manifest(changes=changes))
    edited = edit(stored, {"spec.benchmark.phases": [phase | {"duration": 5}]})
    updated = await client.update(api_kind("AIPerfJob"), edited)
    assert spec_hash("AIPerfJob", updated["spec"]) != spec_hash("AIPerfJob", stored["spec"])


@both_kinds
async def test_validate_agrees_with_the_apiserver(client, namespace, kind):
    resources = []
    settings(max_examples=1000)(given(odd_manifests(kind))(lambda resource: resources.append(resource)))()
    accepted = 0
    for resource in resources:
        stored, problems = admit(resource)
        try:
            reply = await client.request(
                "POST",
                api_kind(kind).path(namespace),
                body=resource,
                params={"dryRun": "All", "fieldValidation": "Strict"},
            )
        except (Invalid, BadRequest) as error:
            reply = {"refusal": str(error)}
        assert ("refusal" in reply) == bool(problems), (resource, reply, problems)
        if not problems:
            accepted += 1
            assert reply["spec"] == stored["spec"]
    assert 0.1 < accepted / len(resources) < 0.9


def test_yaml_is_read_as_kubectl_reads_it(apiserver):
    scalars = """y Y n yes No ON oFF true tRUE ~ null Null 010 08 0o17 0x1F 0b11 -0x1f +1 1_000 _1
        1e3 1E-2 1.0 1. .5
        -.5 1.5e+3 1:30 2024-01-02 2024-01-02T03:04:05Z 1.2.3 0.1 00 1e999 inf = 9223372036854775807 1e30
        '010' "no" !!str&nbsp;1 !!int&nbsp;"2"
    """
    variables = "".join(
        f"    v{i}: {text.replace('&nbsp;', ' ')}\n" for i, text in enumerate(scalars.split())
    )
    text = f"""\
apiVersion: {API_VERSION}
kind: AIPerfJob
metadata: {{name: demo}}
spec:
  benchmark: {{endpoint: {{urls: [a]}}}}
  variables:
    keys: {{true: 1, 010: 3, 1.5: 4}}
    one: &one {{a: 1, b: 1}}
    two: &two {{b: 2, c: 2}}
    first: {{<<: [*one, *two], a: 3}}
    last: {{a: 3, <<: *one}}
{variables}"""
    sent = apiserver.kubectl("create", "--dry-run=server", "-o", "json", "-f", "-", stdin=text).stdout
    (document,) = parse_documents(text.encode(), "text")
    ours, theirs = (
        json.dumps(side["spec"], sort_keys=True, indent=0) for side in (document.data, json.loads(sent))
    )
    assert ours == theirs


def test_the_crds_also_install_with_client_side_apply(apiserver):
    """That keeps a copy of each CRD in an annotation, which holds 256 KiB."""
    for path in (ROOT / "config/crd/bases").iterdir():
        renamed = path.read_text().replace("aiperf.nvidia.com", "copy.example.com")
        assert "created" in apiserver.kubectl("apply", "--dry-run=server", "-f", "-", stdin=renamed).stdout
