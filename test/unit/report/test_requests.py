import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiperf_operator.report.requests import MAX_ERROR_KINDS, MAX_SLICES, Binner
from hack.bench.invented_runs import request_line, request_lines

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

TTFT = "time_to_first_token"
FAILURE = {"code": 503, "type": "Service Unavailable", "message": "try later"}


def binned(chunks):
    binner = Binner()
    for chunk in chunks:
        binner.feed(chunk)
    return binner.finish()


def test_the_bars_are_those_of_the_requests():
    values = [random.Random(seed).lognormvariate(4, 0.8) for seed in range(3000)]
    histogram = binned(request_line(at / 10, value) for at, value in enumerate(values)).histograms[TTFT]
    assert histogram.counts == list(np.histogram(values, histogram.edges)[0])


def test_one_outlier_does_not_squeeze_the_bars():
    values = [*np.linspace(40, 60, 200), 90_000]
    histogram = binned(request_line(at, float(value)) for at, value in enumerate(values)).histograms[TTFT]
    assert (histogram.left_out, histogram.edges[-1] < 63, sum(map(bool, histogram.counts)) > 20) == (
        1,
        True,
        True,
    )


@given(st.lists(st.tuples(st.floats(0, 1e6), st.floats(0, 1e7), st.booleans()), min_size=1, max_size=40))
def test_every_request_counts_once_in_whatever_order_it_comes(requests):
    found = binned(request_line(at, ttft, error=FAILURE if failed else None) for at, ttft, failed in requests)
    failures = sum(failed for _, _, failed in requests)
    assert (found.succeeded, found.failed, found.unreadable) == (len(requests) - failures, failures, 0)
    assert all(sum(each.counts) + each.left_out == found.succeeded for each in found.histograms.values())
    assert 0 < len(found.timeline.seconds) <= MAX_SLICES + 2


@pytest.mark.parametrize("size", [1, 700, 10**6])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_how_the_bytes_are_cut_does_not_matter(size, newline):
    lines = list(request_lines(5))
    data = newline.join(line.rstrip() for line in lines)
    assert binned(data[at : at + size] for at in range(0, len(data), size)) == binned(lines)


def test_the_timeline_shows_the_rate_and_an_outage():
    found = binned(request_line(n / 50, 20, error=FAILURE if 2000 <= n < 2500 else None) for n in range(5000))
    points = list(zip(found.timeline.seconds, found.timeline.succeeded, found.timeline.failed, strict=True))
    assert all(good + bad == pytest.approx(50, rel=0.12) for _, good, bad in points)
    assert all(good == 0 for at, good, _ in points if 41.5 < at < 49)
    assert all(bad == 0 for at, _, bad in points if not 39 < at < 51.5)
    assert [(e.kind, e.count, e.example) for e in found.errors] == [
        ("HTTP 503 Service Unavailable", 500, "try later")
    ]


def test_warmup_cancelled_and_broken_lines_are_kept_out():
    found = binned(
        [
            request_line(0, 9000, benchmark_phase="warmup"),
            request_line(1, 20),
            request_line(2, 20, error={"code": 499}, was_cancelled=True),
            b"[]\n\n",
            request_line(3, 20)[:100],
        ]
    )
    assert (found.succeeded, found.failed, found.cancelled, found.unreadable) == (1, 0, 1, 2)
    assert found.histograms[TTFT].edges[-1] == pytest.approx(20, rel=0.001)


def test_errors_of_many_kinds_stay_few_and_short():
    errors = binned(
        request_line(n, 1, error={"type": f"E{n}", "message": "x" * 9000}) for n in range(300)
    ).errors
    assert len(errors) == MAX_ERROR_KINDS + 1
    assert sum(each.count for each in errors) == 300
    assert max(len(each.example) for each in errors) <= 500
