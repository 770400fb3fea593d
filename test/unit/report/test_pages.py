from dataclasses import replace

import pytest

from aiperf_operator.model.aggregate import Sweep
from aiperf_operator.model.findings import Finding
from aiperf_operator.model.run import Run
from aiperf_operator.report.job import job_view
from aiperf_operator.report.listing import Paging, history_view
from aiperf_operator.report.page import as_dashboard_page
from aiperf_operator.report.requests import Binner
from aiperf_operator.report.sweep import sweep_view
from aiperf_runner.measure.figures import Figures, Steady
from hack.bench.invented_runs import request_lines, summary, sweep_files
from test.utils.jobs import job_spec
from test.utils.pages import Page
from test.utils.sweeps import CONCURRENCY, failed, grid, search, server_with_capacity, sweep_spec, ttft_under

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]


def figures(*values, requests=200, failed=0, **fields):
    return Figures.from_json(
        summary(*values, **fields) | {"total_requests": requests, "failed_requests": failed}
    )


RUN = Run("bench", "Completed", "ns", "id", summary=figures(50), spec=job_spec(), started_at=1e9)


def shown(view):
    return Page(as_dashboard_page(view, {}))


def sweep_page(block, server, **spec):
    files = sweep_files("ns", "sweep", "uid", sweep_spec(block, **spec), server)
    return shown(sweep_view(Sweep.parse(files["aggregate.json"])))


def saturating(variation, trial):
    load = variation.values[CONCURRENCY]
    return {"summary": summary(10 * load + trial, min(load, 6) + trial / 100)}


@pytest.mark.parametrize(
    ("threshold", "fields", "outcome"),
    [
        (100, {}, "65 ms met"),
        (60, {}, "65 ms missed time to first token p95 was 65 ms, and must be at most 60 ms"),
        (100, {"partial": True}, "65 ms cannot tell the run was not measured to its end"),
        (100, {"summary": figures(50, requests=10)}, "65 ms cannot tell 10 requests cannot show a p95"),
        (60, {"summary": figures(50, requests=10)}, "65 ms missed"),
        (60, {"findings": (Finding("GeneratorOverloaded", "no CPU"),)}, "65 ms cannot tell no CPU"),
        (100, {"summary": figures(50, failed=20), "reason": "ErrorRateExceeded"}, "a failed request missed"),
    ],
)
def test_an_sla_is_shown_as_the_job_was_judged(threshold, fields, outcome):
    run = replace(RUN, spec=job_spec(thresholds={"sla": [ttft_under(threshold)]}), **fields)
    assert f"at most {threshold} ms {outcome}" in shown(job_view(run, None)).text


def test_a_partial_run_says_so():
    assert "Partial" not in shown(job_view(RUN, None)).text
    assert "Partial run" in shown(job_view(replace(RUN, partial=True, phase="Cancelled"), None)).text


def test_a_sweep_shows_its_winner_front_intervals_and_sla():
    block = grid({"concurrency": [1, 2, 4, 8, 16]}, slaFilters=[ttft_under(100)])
    page = sweep_page(block, saturating, multiRun={"numRuns": 3})
    assert "Request throughput within the SLA is highest with 4 users: 4.01 requests/s." in page.text
    assert "tie" not in page.text
    front = page.trace("Pareto front", "front")
    assert front["x"] == pytest.approx([4.01, 2.01, 1.01])
    assert front["error_x"]["array"] == pytest.approx([4.303 * 0.01 / 3**0.5] * 3, rel=1e-3)
    assert page.trace("Pareto front", "misses the SLA")["x"] == pytest.approx([6.01, 6.01])
    assert [line["y0"] for line in page.plots["Time to first token p95"]["layout"]["shapes"]] == [100]


def test_a_winner_within_the_noise_says_so():
    page = sweep_page(grid({"concurrency": [8, 16]}), saturating, multiRun={"numRuns": 3})
    assert "highest with 8 users and 16 users, which tie" in page.text
    assert len(page.trace("Pareto front", "tied for best")["x"]) == 2
    assert "rests on one trial" in sweep_page(grid(), saturating).text


def test_a_search_names_the_loads_that_it_found():
    page = sweep_page(search(), server_with_capacity(37))
    assert "Holds 37 users within the SLA." in page.text
    assert "Misses it with 38 users" in page.text
    assert "First limit reached Time to first token p95 at most 100 ms" in page.text
    assert "search_iter" not in page.text


@pytest.mark.parametrize(
    "block",
    [
        {
            "type": "scenarios",
            "runs": [{"name": "short", "benchmark": {"dataset": {"isl": 8}}}, {"name": "usual"}],
        },
        grid({"concurrency": [1, 2], "endpoint.streaming": [True, False]}),
        grid({"concurrency": [1], "endpoint.urls": [["http://a"], ["http://b"]]}),
        {
            "type": "sobol",
            "samples": 16,
            "dimensions": [{"path": "concurrency", "lo": 1, "hi": 99, "kind": "int"}],
        },
    ],
)
def test_every_kind_of_sweep_has_each_variation_in_its_plots(block):
    page = sweep_page(
        block, lambda variation, _: {"summary": summary(50 + variation.index, 1 + variation.index)}
    )
    traces = [each for each in page.plots["Request latency p50"]["data"] if "meta" not in each]
    assert f", {sum(len(each['x']) for each in traces)} in all" in page.text


def test_a_sweep_whose_runs_all_failed_says_why():
    page = sweep_page(grid(), lambda *_: failed("EndpointUnreachable", error="connection refused"))
    assert "Nothing was measured." in page.text
    assert "connection refused" in page.text


def test_history_sets_apart_partial_runs_and_marks_a_new_workload():
    runs = [
        replace(RUN, run_id="3", started_at=3e9, spec=job_spec(load={"concurrency": 9, "requests": 40})),
        replace(RUN, run_id="2", started_at=2e9, partial=True, summary=figures(throughput=3)),
        RUN,
    ]
    page = shown(history_view("ns", "bench", runs, Paging.of(1, 100, 3)))
    assert page.trace("Request throughput", "")["y"] == [20, 20]
    assert page.trace("Request throughput", "partial or doubtful")["y"] == [3]
    assert page.text.count("workload changed: profiling.concurrency") == 1


def test_a_limit_on_a_throughput_is_shown_as_the_verdict_read_it():
    spec = job_spec(thresholds={"sla": [{"metricTag": "request_throughput", "op": "gt", "threshold": 5}]})
    assert (
        "Request throughput over 5 requests/s 20 requests/s met"
        in shown(job_view(replace(RUN, spec=spec), None)).text
    )


@pytest.mark.parametrize(
    ("judged", "outcome"), [(True, "100 ms 65 ms met steady window"), (False, "100 ms 260 ms missed")]
)
def test_a_job_shows_its_steady_window_beside_the_whole_run(judged, outcome):
    steady, binner = Steady(60, 500, figures(50, requests=150), judged), Binner()
    binner.feed(b"".join(request_lines(200)))
    run = replace(
        RUN, spec=job_spec(thresholds={"sla": [ttft_under(100)]}), summary=figures(200), steady=steady
    )
    page = shown(job_view(run, binner.finish()))
    assert outcome in page.text
    assert "from 60.0 s to 500.0 s, and holds 150 of 200 requests" in page.text
    assert "steady window 51 40 50 60 65 75 100 whole run 204 160 200 240 260 300 400" in page.text
    [band] = page.plots["Requests ended"]["layout"]["shapes"]
    assert (band["x0"], band["x1"]) == (60, 500)


def test_the_share_from_a_cache_is_always_shown():
    cached = summary() | {"overall_usage_prompt_cache_read_pct": {"unit": "%", "avg": 41}}
    assert "from a cache: not reported" in shown(job_view(RUN, None)).text
    assert "from a cache: 41%" in shown(job_view(replace(RUN, summary=Figures.from_json(cached)), None)).text
    assert "from a cache: 41%" in sweep_page(grid(), lambda *_: {"summary": cached}).text


def test_history_is_of_whole_runs_unless_all_have_a_steady_window():
    new = replace(RUN, run_id="2", started_at=2e9, steady=Steady(1, 9, figures(throughput=30)))
    steady, mixed = (shown(history_view("ns", "b", [new, old], Paging.of(1, 100, 2))) for old in (new, RUN))
    assert steady.trace("Request throughput", "")["y"] == [30, 30]
    assert mixed.trace("Request throughput", "")["y"] == [20, 20]
    assert ("all are shown whole" in steady.text, "all are shown whole" in mixed.text) == (False, True)
