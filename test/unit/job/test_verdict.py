import pytest

from aiperf_operator.api.common_spec import Thresholds
from aiperf_operator.controllers.job.verdict import measured_run, verdict
from aiperf_runner.measure.symptoms import Symptoms
from test.utils.node import finished

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]


def sla(stat="p95", threshold=200, tag="time_to_first_token", op="lt"):
    return {"sla": [{"metricTag": tag, "stat": stat, "op": op, "threshold": threshold}]}


@pytest.mark.parametrize(
    ("outcome", "thresholds", "reason", "detail"),
    [
        (finished(95, failed=5), {}, "Completed", "95 of 100"),
        (finished(94, failed=6, commonest_error="HTTP 503"), {}, "ErrorRateExceeded", "HTTP 503"),
        (finished(50, failed=50), {"maxErrorRate": 0.5}, "Completed", ""),
        (finished(0, failed=9), {"maxErrorRate": 1}, "ErrorRateExceeded", "100.0%"),
        (finished(10, cancelled=90), {}, "Completed", ""),
        (finished(0), {}, "NothingMeasured", "duration"),
        (finished(), sla(), "Completed", ""),
        (finished(), sla(threshold=120), "SLAViolated", "was 120 ms, wanted < 120"),
        (finished(), sla("avg", tag="goodput"), "Inconclusive", "not measured"),
        (finished(), sla(None, 21, "request_throughput"), "Completed", ""),
        (finished(), sla(None, 1, "request_error_rate"), "Completed", ""),
        (finished(98, failed=2), sla(None, 1, "request_error_rate"), "SLAViolated", "was 2"),
        (finished(), sla(None, 0, "error_request_count", "le"), "Completed", ""),
        (finished(10, cancelled=90), sla(None, 1, "request_error_rate"), "Completed", ""),
        (finished(980, failed=20), sla("p99"), "SLAViolated", "fell on a failed request"),
        (finished(99), sla("p99"), "Inconclusive", "at least 100"),
        (finished(100), sla("p99"), "Completed", ""),
        (finished(9), sla("p99", 10), "SLAViolated", ""),
        (finished(symptoms=Symptoms.from_json({"throttled": 0.5})), sla(), "Inconclusive", "CPU limit"),
        (
            finished(symptoms=Symptoms.from_json({"rateShortfall": 0.2})),
            sla(threshold=1),
            "Inconclusive",
            "wanted < 1",
        ),
        (finished(symptoms=Symptoms.from_json({"throttled": 0.5})), {}, "Completed", ""),
        (finished(storage_error="disk full"), {}, "ResultsUnavailable", "disk full"),
    ],
)
def test_the_verdict(outcome, thresholds, reason, detail):
    thresholds = Thresholds.model_validate(thresholds)
    ending = verdict(measured_run(outcome, thresholds), outcome, thresholds)
    assert (ending.reason, ending.phase) == (reason, "Completed" if reason == "Completed" else "Failed")
    assert detail in ending.message


@pytest.mark.parametrize(
    ("signs", "expected"),
    [
        (
            {"repeated": 0.005, "throttled": 0.05, "startLagMs": 3, "outageSeconds": 1, "outageFailures": 9},
            {},
        ),
        ({"repeated": 0.9, "cacheHits": 0.85}, {"PromptsRepeated": "85% of prompt tokens"}),
        ({"startLagMs": 400}, {"GeneratorOverloaded": "400 ms late"}),
        ({"workerLagMs": 4}, {}),
        ({"workerLagMs": 400}, {"GeneratorOverloaded": "short of CPU"}),
        ({"lengthMissed": 0.6}, {"OutputLengthMissed": "ignore_eos"}),
        ({"outageAt": 3600, "outageSeconds": 40, "outageFailures": 900}, {"Outage": "40 s, starting 3600 s"}),
    ],
)
def test_findings(signs, expected):
    run = measured_run(finished(symptoms=Symptoms.from_json(signs)), Thresholds())
    found = {each.reason: each.message for each in run.findings}
    assert found.keys() == expected.keys()
    assert all(detail in found[reason] for reason, detail in expected.items())
