import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiperf_operator.api.names import derived_name
from aiperf_operator.api.resolve import resolve_job
from aiperf_operator.workload.options import WorkloadOptions
from aiperf_operator.workload.render import render, workload_name
from aiperf_runner.engine.config import prepare
from test.utils.jobs import job_spec

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

METADATA = {"namespace": "ns", "name": "bench", "uid": "uid", "creationTimestamp": "2027-01-01T00:00:00Z"}
job_names = st.from_regex(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?", fullmatch=True)


def rendered(options=None, **fields):
    spec = job_spec(**fields)
    return render(
        {"metadata": METADATA, "spec": spec}, resolve_job(spec), "hash", 0, options or WorkloadOptions()
    )


def pod(**fields):
    return rendered(**fields).workload["spec"]["template"]["spec"]


@given(job_names, job_names, st.integers(0, 10), st.integers(0, 10))
def test_derived_names_are_labels_and_do_not_collide(first, second, retry, other_retry):
    name, other = (
        workload_name({"metadata": {"name": each}}, n) for each, n in ((first, retry), (second, other_retry))
    )
    assert re.fullmatch(r"[a-z]([a-z0-9-]{0,40}[a-z0-9])", name)
    assert (name == other) == ((first, retry) == (second, other_retry))
    assert len(derived_name(first, "-v00")) <= 63


@pytest.mark.parametrize(
    ("load", "runtime", "pods", "workers"),
    [
        ({"concurrency": 1}, {}, 0, 1),
        ({"concurrency": 1000}, {}, 0, 10),
        ({"concurrency": 1001}, {}, 2, 12),
        ({"concurrency": 1}, {"workersMin": 3}, 0, 3),
        ({"concurrency": 1}, {"workers": 15}, 2, 16),
        ({"concurrency": 1}, {"workers": 15, "workersPerPod": 5}, 3, 15),
        ({"type": "poisson", "rate": 10}, {}, 0, 1),
        ({"type": "poisson", "rate": 1000}, {}, 0, 5),
        ({"type": "poisson", "rate": 10_000, "concurrency": 8}, {}, 0, 1),
    ],
)
def test_workers_follow_the_load(load, runtime, pods, workers):
    rendering = rendered(load=load | {"requests": 2000}, benchmark={"runtime": runtime})
    assert (rendering.sizing.worker_pods, rendering.plan.config["benchmark"]["runtime"]["workers"]) == (
        pods,
        workers,
    )


@given(st.integers(1, 3000), st.integers(1, 100))
def test_any_worker_count_fits_equal_pods_with_less_than_one_to_spare_in_each(workers, per_pod):
    sizing = rendered(benchmark={"runtime": {"workers": workers, "workersPerPod": per_pod}}).sizing
    assert sizing.workers_per_pod <= per_pod
    assert workers <= sizing.workers < workers + max(sizing.worker_pods, 1)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, {"requests": {"cpu": "540m", "memory": "1281Mi"}}),
        ({"resourceMode": "none"}, {}),
        (
            {"resourceMode": "guaranteed"},
            {side: {"cpu": "2", "memory": "1281Mi"} for side in ("requests", "limits")},
        ),
        (
            {"resources": {"limits": {"memory": "900Mi"}}},
            {"requests": {"cpu": "540m"}, "limits": {"memory": "900Mi"}},
        ),
        ({"resourceMode": "none", "resources": {"requests": {"cpu": 3}}}, {"requests": {"cpu": 3}}),
    ],
)
def test_resources(fields, expected):
    assert pod(**fields)["containers"][0]["resources"] == expected


def test_a_soak_gets_memory_scratch_space_and_a_plea_to_autoscalers():
    soak = rendered(
        load={"concurrency": 100, "duration": "12h"},
        benchmark={"dataset": {"prompts": {"isl": 512, "osl": 256}}},
    )
    template = soak.workload["spec"]["template"]
    requests = template["spec"]["containers"][0]["resources"]["requests"]
    assert (requests["ephemeral-storage"], requests["memory"], soak.plan.digest_latencies) == (
        "11Gi",
        "4267Mi",
        True,
    )
    assert template["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"


def test_records_that_are_not_kept_need_no_room_in_the_store():
    assert (
        rendered(benchmark={"artifacts": {"records": False}}).sizing.results_bytes
        == 0
        < rendered().sizing.results_bytes
    )


def test_a_duration_gets_enough_untagged_prompts_for_the_quickest_server():
    plan = rendered(load={"concurrency": 8, "duration": 60}, endpoint={"type": "embeddings"}).plan
    assert plan.config["benchmark"]["datasets"][0]["entries"] == 48_000


def test_a_job_with_secrets_writes_no_parquet():
    secret = {"env": [{"name": "K", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]}
    plan = rendered(benchmark={"serverMetrics": {"formats": ["json", "parquet"]}}, podTemplate=secret).plan
    assert prepare(plan, {}, Path("out"))["benchmark"]["serverMetrics"]["formats"] == ["json", "jsonl"]


def test_a_pod_template_adds_to_the_pod_and_cannot_make_it_restart():
    volume = {"name": "big", "emptyDir": {}}
    spec = pod(
        podTemplate={
            "env": [{"name": "HOME", "value": "/mine"}],
            "volumeMounts": [{"name": "big", "mountPath": "/aiperf/scratch"}],
            "nodeSelector": {"pool": "cpu"},
            "podSecurityContext": {"runAsUser": 4242},
            "extraPodSpec": {"restartPolicy": "OnFailure", "volumes": [volume], "hostname": "h"},
        }
    )
    container = spec["containers"][0]
    assert (spec["restartPolicy"], spec["hostname"], spec["nodeSelector"]) == ("Never", "h", {"pool": "cpu"})
    assert (spec["securityContext"]["runAsUser"], spec["securityContext"]["runAsNonRoot"]) == (4242, True)
    assert container["env"] == [{"name": "HOME", "value": "/mine"}]
    assert {each["name"] for each in container["volumeMounts"]} == {each["name"] for each in spec["volumes"]}
    assert [each["name"] for each in container["volumeMounts"] if each["mountPath"] == "/aiperf/scratch"] == [
        "big"
    ]


def test_without_a_uid_the_cluster_chooses():
    assert not {"runAsUser", "fsGroup"} & pod(options=WorkloadOptions(pod_uid=None))["securityContext"].keys()


@pytest.mark.parametrize(
    ("dataset", "endpoint", "marker", "entries"),
    [
        ({"prompts": {"isl": 64}}, "chat", "first_turn_prefix", None),
        ({"prompts": {"isl": 8}}, "chat", None, 500),
        ({"prompts": {"isl": 64}}, "completions", None, 500),
        ({"prompts": {"isl": 64, "cacheBust": {"target": "none"}}}, "chat", "none", None),
        ({"prompts": {"isl": 64}, "prefixPrompts": {"poolSize": 2, "length": 32}}, "chat", None, None),
        ({"type": "file", "path": "/data"}, "chat", None, None),
    ],
)
def test_prompts_are_unique_unless_the_spec_says_otherwise(dataset, endpoint, marker, entries):
    plan = rendered(load={"requests": 500}, endpoint={"type": endpoint}, benchmark={"dataset": dataset}).plan
    [written] = plan.config["benchmark"]["datasets"]
    assert written.get("prompts", {}).get("cacheBust", {}).get("target") == marker
    assert (written.get("entries"), plan.fresh_seed) == (entries, entries is not None)
