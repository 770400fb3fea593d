import pytest
from hypothesis import given
from hypothesis import strategies as st

from hack.mock_server.settings import BLOCK_TOKENS, Settings
from hack.mock_server.tenant import Tenant, fails

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]


@given(percent=st.integers(0, 100), requests=st.integers(0, 300))
def test_errors_are_exactly_the_share_asked_for(percent, requests):
    settings = Settings(error_rate=percent / 100)
    assert sum(fails(settings, number, 0) for number in range(requests)) == requests * percent // 100


@pytest.mark.parametrize(
    ("settings", "failing"),
    [
        (Settings(error_rate=1, error_requests=(2, 5)), [2, 3, 4]),
        (Settings(error_rate=0.5, error_requests=(3, 8)), [4, 6]),
        (Settings(error_rate=1, error_seconds=(15, 40)), [2, 3]),
        (Settings(error_requests=(0, 10)), []),
    ],
)
def test_errors_stay_in_their_window(settings, failing):
    assert [number for number in range(10) if fails(settings, number, elapsed=number * 10)] == failing


@given(shared=st.integers(0, 40))
def test_only_whole_blocks_of_a_shared_prefix_are_cached(shared):
    tenant = Tenant(Settings(prefix_cache=True))
    first = list(range(48))
    assert tenant.use_cache(first) == 0
    assert tenant.use_cache([*first[:shared], 99, *first[shared + 1 :]]) == (shared - shared % BLOCK_TOKENS)
