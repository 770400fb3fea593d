import pytest

from aiperf_operator.cli.exit_codes import job_code, sweep_code

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]


def failed(reason):
    return {"phase": "Failed", "reason": reason}


def grid(phase, *reasons, feasible=(True,)):
    usual = {"index": 0, "label": "", "values": {}, "trials": 1, "failedTrials": 0, "metrics": {}}
    variations = [usual | {"feasible": each} for each in feasible]
    aggregate = {"pareto": [], "confidence": {"level": 0.95, "variations": variations}}
    return {"phase": phase, "aggregate": aggregate, "runs": [{"phase": "Completed"}, *map(failed, reasons)]}


def search(phase, outcome, *reasons):
    status = grid(phase, *reasons)
    status["aggregate"]["searches"] = [{"outcome": outcome, "probes": 1}]
    return status


@pytest.mark.parametrize(
    ("reason", "code"),
    [
        ("ErrorRateExceeded", 3),
        ("Regression", 3),
        ("Inconclusive", 4),
        ("InvalidSpec", 2),
        ("TimedOut", 1),
        ("New", 1),
    ],
)
def test_a_failed_jobs_code_follows_its_reason(reason, code):
    assert job_code(failed(reason)) == code


@pytest.mark.parametrize(
    ("status", "code"),
    [
        (grid("Succeeded", feasible=(True, False)), 0),
        (grid("Succeeded", feasible=(False, None)), 3),
        (grid("Succeeded", feasible=(None,)), 4),
        (grid("PartiallyFailed", "Evicted", "SLAViolated"), 3),
        (grid("PartiallyFailed", "Evicted", "Inconclusive"), 1),
        (grid("PartiallyFailed", "Inconclusive"), 4),
        (grid("PartiallyFailed"), 1),
        (grid("Cancelled", "SLAViolated"), 5),
        (failed("InvalidSpec"), 2),
        (grid("Failed") | failed("Regression"), 3),
        (search("Succeeded", "Bracketed", "SLAViolated"), 0),
        (search("Succeeded", "Inconclusive"), 4),
        (search("Failed", "NothingPassed", "SLAViolated"), 3),
        (search("PartiallyFailed", "Bracketed", "SLAViolated", "Evicted"), 1),
    ],
)
def test_a_sweeps_code_follows_its_runs_and_its_answer(status, code):
    assert sweep_code(status) == code


def test_runs_that_status_no_longer_lists_count_too():
    assert sweep_code(grid("PartiallyFailed"), [failed("Regression")]) == 3
