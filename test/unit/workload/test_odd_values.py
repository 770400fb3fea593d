"""Whatever numbers a spec holds, it is refused with a cause or rendered to what Kubernetes can store."""

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiperf_operator.api.errors import SpecError
from aiperf_operator.workload.options import WorkloadOptions
from test.unit.workload.test_render import rendered

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

WITH_STORE = {"options": WorkloadOptions(results_url="http://results")}
counts = st.sampled_from([1, 1000, 10**5, 10**7, 10**8, 10**12, 2**63 - 1])
numbers = counts | st.sampled_from([5e-324, 1e-9, 0.5, 1e308])
lengths = numbers | st.fixed_dictionaries({"mean": numbers}) | st.sampled_from([0, -1, "x", [], True])
stops = {"requests": counts, "sessions": counts, "duration": numbers | st.just("inf"), "concurrency": counts}
loads = st.fixed_dictionaries({}, optional=stops) | st.fixed_dictionaries(
    {"type": st.just("poisson"), "rate": numbers}, optional=stops
)
datasets = st.fixed_dictionaries(
    {"prompts": st.fixed_dictionaries({}, optional={"isl": lengths, "osl": lengths})},
    optional={"entries": counts, "turns": lengths},
)
runtimes = st.fixed_dictionaries({}, optional={"workers": counts, "recordProcessors": counts})


@given(loads, datasets, runtimes, counts)
def test_any_size_is_refused_or_fits(load, dataset, runtime, connections):
    benchmark = {"dataset": dataset, "runtime": runtime}
    try:
        rendering = rendered(**WITH_STORE, load=load, benchmark=benchmark, connectionsPerWorker=connections)
    except SpecError as error:
        problems = error.problems
    else:
        problems, sizing = None, rendering.sizing
        assert orjson.dumps(rendering.workload)
        assert max(sizing.leader.memory, sizing.leader.scratch, sizing.results_bytes) < 2**63
        assert 0 <= sizing.worker_pods < 10**5
    assert problems is None or all(each.path.startswith("spec.benchmark") for each in problems)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"load": {"requests": 2**63 - 1}}, "requests: must be at most 1,000,000,000,000"),
        ({"load": {"duration": 1e308}}, "duration: must be at most"),
        ({"load": {"concurrency": 10**8}}, "concurrency: must be at most 10,000,000"),
        ({"benchmark": {"dataset": {"prompts": {"isl": {"mean": 1e308}}}}}, "isl.mean: must be at most"),
        ({"load": {"concurrency": 10**7}, "connectionsPerWorker": 1}, "needs 10,000,000 workers"),
        ({"load": {"requests": 10**12}, "benchmark": {"dataset": {"prompts": {"osl": 10**8}}}}, "EiB"),
    ],
)
def test_an_absurd_size_is_refused_by_name(fields, cause):
    with pytest.raises(SpecError, match=cause):
        rendered(**WITH_STORE, **fields)
