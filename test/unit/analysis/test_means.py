import random

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from aiperf_operator.analysis.means import welch
from aiperf_operator.api.metrics import better

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

trials = st.lists(st.integers(1, 10**6).map(lambda n: n / 100), min_size=2, max_size=10, unique=True)


@given(trials, trials, st.sampled_from([0.8, 0.95, 0.99]))
def test_agrees_with_scipy(a, b, level):
    assume(min(stats.variation(a), stats.variation(b)) > 1e-4)
    ours, theirs = welch(a, b, level), stats.ttest_ind(b, a, equal_var=False)
    assert ours.p_value == pytest.approx(theirs.pvalue)
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs.confidence_interval(level)), abs=1e-6)
    assert ours.significant == (ours.p_value < 1 - level)


def test_noise_is_rarely_called_a_change():
    draw = random.Random(1).gauss
    pairs = (([draw(100, 2) for _ in range(5)], [draw(100, 8) for _ in range(5)]) for _ in range(4000))
    assert 0.035 < sum(welch(a, b, 0.95).significant for a, b in pairs) / 4000 < 0.065


@pytest.mark.parametrize(("a", "b"), [([1], [9]), ([1, 1.1, 0.9], [9]), ([1], [9, 9.1, 8.9])])
def test_one_trial_cannot_tell(a, b):
    result = welch(a, b, 0.95)
    assert result.difference == pytest.approx(8)
    assert (result.can_tell, result.significant, result.low) == (False, False, None)


def test_figures_that_never_vary():
    assert not welch([0.1] * 3, [0.1] * 2, 0.95).significant
    assert welch([0.1] * 3, [0.2] * 2, 0.95).significant


@pytest.mark.parametrize(
    ("metric", "direction"),
    [
        ("request_throughput", "higher"),
        ("output_token_throughput_per_user", "higher"),
        ("goodput", "higher"),
        ("nvidia_output_tokens_per_joule", "higher"),
        ("time_to_first_token", "lower"),
        ("adj_inter_token_latency", "lower"),
        ("error_rate", "lower"),
        ("nvidia_energy_per_request", "lower"),
        ("input_sequence_length", None),
        ("benchmark_duration", None),
        ("request_count", None),
        ("made_up", None),
    ],
)
def test_direction(metric, direction):
    assert better(metric) == direction
