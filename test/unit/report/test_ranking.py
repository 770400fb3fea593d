"""Several runs on one page."""

import random
from dataclasses import replace

import pytest

from aiperf_operator.compare.contenders import contenders_of
from aiperf_operator.compare.ranking import Ranking
from aiperf_operator.model.run import ERROR_RATE_EXCEEDED
from aiperf_operator.report.job import job_view
from aiperf_operator.report.ranking import ranking_view
from aiperf_operator.report.sweep import sweep_view
from test.unit.report.test_pages import RUN, figures, shown
from test.utils.jobs import job_spec
from test.utils.sweeps import ttft_under
from test.utils.tuning import tuned_sweep

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

SPEC = job_spec(thresholds={"sla": [ttft_under(100)]})


def trials(name, rates, ttft=50, **fields):
    runs = (replace(RUN, name=name, spec=SPEC, summary=figures(ttft, rate), **fields) for rate in rates)
    return [replace(run, run_id=f"{name}-{number}") for number, run in enumerate(runs)]


async def ranked(*groups):
    return Ranking(await contenders_of([([(run, None) for run in group], None) for group in groups], 0.95))


async def test_the_answer_names_the_leader_the_ties_and_those_that_miss():
    fast, slow = trials("fast", [30, 31, 29]), trials("slow", [20, 21, 19])
    late = trials("late", [50, 51, 49], ttft=500)
    answer = ranking_view(await ranked(slow, late, fast)).lead.answer
    assert answer.headline.startswith("fast serves the most within the SLA")
    assert "late misses the SLA" in answer.detail
    tied = ranking_view(await ranked(slow, fast, trials("twin", [29, 32, 28]))).lead
    assert tied.answer.headline.startswith("fast and twin tie")
    assert [row[0] for row in tied.standings.rows] == ["1 (tie)", "1 (tie)", "3"]


async def test_the_truly_best_is_in_first_place_nineteen_times_in_twenty():
    chance, firsts = random.Random(4711), 0
    for _ in range(100):
        groups = [trials(name, [chance.gauss(20, 1) for _ in range(3)]) for name in "abcd"]
        firsts += "a" in [each.name for each in (await ranked(*groups)).places[0]]
    assert firsts >= 92


async def test_equal_names_in_two_namespaces_are_told_apart():
    groups = [trials("bench", [20, 21], namespace=namespace) for namespace in ("red", "blue")]
    assert [each.name for each in (await ranked(*groups)).contenders] == ["red/bench", "blue/bench"]


def test_a_job_with_many_errors_still_has_its_limits_judged():
    run = replace(RUN, phase="Failed", reason=ERROR_RATE_EXCEEDED, spec=SPEC, summary=figures(50, failed=40))
    page = shown(job_view(run, None))
    assert "20% of the requests failed" in page.text
    assert "not judged" not in page.text
    assert "missed" in page.text


def test_an_inconclusive_sweep_has_no_green_winner():
    sweep = tuned_sweep().model_copy(update={"phase": "Failed", "error": "its gate cannot tell"})
    view = sweep_view(sweep)
    assert (view.lead.answer.tone, view.data["chosen"].is_settled) == ("warn", False)
