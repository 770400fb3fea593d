import pytest

from test.utils.sweeps import CONCURRENCY, search, server_with_capacity, simulated, sweep_spec, ttft_under

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

TIERS = [{"label": "gold", "filters": [ttft_under(50)]}, {"label": "silver", "filters": [ttft_under(100)]}]


def test_a_load_that_misses_every_tier_is_not_on_the_front():
    sweep = simulated(sweep_spec(search(slaFilters=[], slaTiers=TIERS)), server_with_capacity(37))
    loads = {each.index: each.values[CONCURRENCY] for each in sweep.variations}
    assert [loads[index] for index in sweep.pareto] == [37]
    assert {(loads[each.index] <= 37) == each.feasible for each in sweep.variations} == {True}
