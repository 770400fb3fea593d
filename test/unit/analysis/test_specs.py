import copy

import pytest

from aiperf_operator.analysis.specs import workload_differences

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

BASE = {
    "benchmark": {
        "model": "m",
        "endpoint": {"url": "a:8000"},
        "dataset": {"isl": 128, "osl": 16},
        "profiling": {"type": "concurrency", "concurrency": 4, "duration": "1m"},
    }
}


def changed(path, value, base=BASE):
    node = spec = copy.deepcopy(base)
    *parents, last = path.split(".")
    for key in parents:
        node = node.setdefault(key, {})
    node[last] = value
    return spec


def test_spelling_and_defaults_do_not_matter():
    phase = {"name": "profiling", "type": "concurrency", "concurrency": 4, "duration": 60}
    long = {
        "timeoutSeconds": 0,
        "benchmark": {
            "models": {"items": [{"name": "m"}]},
            "endpoint": {"urls": ["http://a:8000"], "type": "chat", "use_legacy_max_tokens": False},
            "datasets": [{"name": "default", "prompts": {"isl": {"mean": 128, "stddev": 0}, "osl": 16}}],
            "phases": [phase],
        },
    }
    assert workload_differences(BASE, long) == []


@pytest.mark.parametrize(
    ("path", "value", "workload"),
    [
        ("benchmark.profiling.concurrency", 8, True),
        ("benchmark.dataset.isl", 256, True),
        ("benchmark.dataset.prompts.cacheBust.target", "none", True),
        ("benchmark.endpoint.streaming", True, True),
        ("benchmark.endpoint.type", "completions", True),
        ("benchmark.endpoint.extra.ignore_eos", True, True),
        ("benchmark.tokenizer.name", "gpt2", True),
        ("benchmark.somethingNew", 1, True),
        ("benchmark.endpoint.url", "b:8000", False),
        ("benchmark.endpoint.apiKey", "${KEY}", False),
        ("benchmark.model", "other", False),
        ("image", "aiperf:next", False),
        ("randomSeed", 7, False),
        ("resources.requests.cpu", 4, False),
        ("thresholds.maxErrorRate", 0.5, False),
    ],
)
def test_what_changes_the_workload(path, value, workload):
    found = workload_differences(BASE, changed(path, value))
    assert {each.changes_workload for each in found} == {workload}


def test_a_warmup_does_not_shift_the_measured_phase():
    found = workload_differences(BASE, changed("benchmark.warmup", {"type": "concurrency", "requests": 5}))
    assert {each.path.split(".")[1] for each in found} == {"warmup"}


def test_a_variable_counts_where_it_is_used():
    base = changed("benchmark.profiling.concurrency", "{{ load }}")
    base = changed("benchmark.endpoint.url", "http://{{ host }}", base)
    base = changed("benchmark.dataset.osl", "${OSL}", base)

    def spec(users, host, osl):
        env = [{"name": "OSL", "value": osl}]
        variables = {"load": "{{ users * 2 }}", "users": users, "host": host}
        return base | {"variables": variables, "podTemplate": {"env": env}}

    found = workload_differences(spec(1, "a", "8"), spec(2, "b", "9"))
    assert {each.path: each.changes_workload for each in found} == {
        "podTemplate.env.OSL": True,
        "variables.users": True,
        "variables.host": False,
    }


def test_credentials_are_not_shown():
    found = workload_differences(BASE, changed("benchmark.endpoint.apiKey", "sk-secret"))
    assert found
    assert "sk-secret" not in repr(found)
