import pytest

from aiperf_operator.store.record import Verdict
from aiperf_operator.sweep.export import export_files
from hack.bench.invented_runs import (
    RECORDS,
    START,
    request_line,
    request_lines,
    store_job,
    store_sweep,
    summary,
)
from test.utils.jobs import job_spec
from test.utils.sweeps import grid, sweep_spec, ttft_under
from test.utils.tuning import tuned_spec, tuned_sweep

# What a label, a header or a server's answer might hold.
LABEL = '=1+1 <b id="bold"><a href="#link">&amp;'  # a scenario's name may hold no slash
MARKUP = LABEL + "</a></b></script> %{x} {{ 7 * 7 }} é"


@pytest.fixture
def stored(tmp_path, namespace):
    """The folder that `servers.results()` serves, with some runs in it."""
    store = tmp_path / "store"
    spec = job_spec(thresholds={"sla": [ttft_under(400)]})
    for index, ttft in enumerate((50, 51, 49, 70, 71, 69)):
        fields = {"summary": summary(ttft), "created_at": START + index, "labels": {"series": "nightly"}}
        store_job(store, namespace, f"nightly-{index}", {RECORDS: request_lines(200)}, spec=spec, **fields)
    verdict = Verdict(
        phase="Failed", reason="Stalled", message=MARKUP, validity=[{"reason": "Outage", "message": MARKUP}]
    )
    lines = [request_line(1, 20), request_line(2, 20, error={"type": MARKUP, "message": MARKUP})]
    figures = summary() | {f"{MARKUP} latency": {"unit": MARKUP, "avg": 1}}
    fields = {"verdict": verdict, "partial": True, "summary": figures, "labels": {"note": MARKUP}}
    store_job(
        store,
        namespace,
        "odd",
        {RECORDS: lines},
        spec=job_spec(endpoint={"extra": {MARKUP: MARKUP}}),
        **fields,
    )

    def server(variation, trial):
        return {"summary": summary(50 + 20 * variation.index + trial, 10 + variation.index + trial / 10)}

    scenarios = {"type": "scenarios", "runs": [{"name": "usual"}, {"name": LABEL}]}
    for name, block in (("loads", grid(slaFilters=[ttft_under(100)])), ("named", scenarios)):
        store_sweep(store, namespace, name, sweep_spec(block, multiRun={"numRuns": 3}), server)
    tuned = {name: [data] for name, data in export_files(tuned_sweep()).items()}
    store_job(store, namespace, "tuned", tuned, plural="aiperfsweeps", summary={}, spec=tuned_spec())
    return store
