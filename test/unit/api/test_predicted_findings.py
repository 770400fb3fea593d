import pytest

from aiperf_operator.api.errors import SpecError
from aiperf_operator.api.resolve import resolve_job
from test.utils.jobs import job_spec

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

P99 = {"sla": [{"metricTag": "request_latency", "stat": "p99", "op": "lt", "threshold": 1}]}
REUSE = {"dataset": {"prompts": {"cacheBust": {"target": "none"}}}}


def gate(tag, stat="avg"):
    return {"baseline": {"run": "r", "metrics": [{"metricTag": tag, "stat": stat}]}}


@pytest.mark.parametrize(
    ("fields", "reasons"),
    [
        ({"load": {"requests": 1000}}, []),
        ({"load": {"requests": 99}, "thresholds": P99}, ["TooFewSamples"]),
        ({"load": {"requests": 100}, "thresholds": P99}, []),
        ({"load": {"requests": 99}, "thresholds": gate("request_latency", "p99")}, ["TooFewSamples"]),
        ({"load": {"requests": 99, "concurrency": 100}}, ["LoadNotReached"]),
        ({"load": {"requests": 100, "concurrency": 100}}, []),
        ({"load": {"duration": 1}, "thresholds": P99}, []),
        ({"load": {"requests": 101}, "benchmark": REUSE}, ["PromptsRepeated"]),
        ({"load": {"requests": 100}, "benchmark": REUSE}, []),
        ({"resources": {"limits": {"cpu": "500m"}}}, ["GeneratorOverloaded"]),
        ({"resources": {"limits": {"cpu": 2}}}, []),
        (
            {"podTemplate": {"extraPodSpec": {"volumes": [{"name": "v", "hostPath": {}}]}}},
            ["RiskyPodTemplate"],
        ),
    ],
)
def test_what_would_mislead_is_said_beforehand(fields, reasons):
    assert [note.reason for note in resolve_job(job_spec(**fields)).notes] == reasons


@pytest.mark.parametrize(
    ("thresholds", "cause"),
    [
        (gate("ttft"), "which way this metric is better"),
        (gate("request_throughput", "p50"), "has no p50"),
        (gate("time_to_first_token"), "only with streaming"),
        ({"sla": [P99["sla"][0] | {"metricTag": "output_token_throughput"}]}, "has no p99"),
        ({"sla": [P99["sla"][0] | {"metricTag": "inter_token_latency"}]}, "only with streaming"),
    ],
)
def test_a_threshold_that_no_run_could_meet_is_refused(thresholds, cause):
    with pytest.raises(SpecError, match=cause):
        resolve_job(job_spec(endpoint={"streaming": False}, thresholds=thresholds))
