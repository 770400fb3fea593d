"""A sweep's regression gate, on its trials."""

import itertools

import pytest

from test.utils.sweeps import grid, measured, sweep_spec

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(90)]


def gated(trials=3, **baseline):
    gate = {"metrics": [{"metricTag": "request_latency", "stat": "p50"}], **baseline}
    return sweep_spec(
        grid({"concurrency": [1, 2]}), multiRun={"numRuns": trials}, thresholds={"baseline": gate}
    )


def server(slowdown_at_2):
    jitter = itertools.cycle((0, 0, 1, 1, 2, 2))
    return lambda values: measured(latency=100 + next(jitter) + slowdown_at_2 * (2 in values.values()))


async def test_the_variation_that_got_slower_fails_the_sweep(apply, start_manager, servers):
    await start_manager(f"--results-url={(await servers.results()).url}")
    spec, statuses = gated(labels={"a": "b"}, startIfMissing=True), []
    for name, slowdown in (("first", 0), ("slow", 40), ("same", 0)):
        sweep = await apply(spec, name, labels={"a": "b"})
        statuses.append(await sweep.serve(server(slowdown)))
    assert [status["reason"] for status in statuses] == ["Succeeded", "Regression", "Succeeded"]
    assert [(each["variation"][-1], each["verdict"]) for each in statuses[1]["gate"]["changes"]] == [
        ("2", "Regression"),
        ("1", "Pass"),
    ]
    assert statuses[2]["gate"]["baseline"].startswith("first ")
    assert not any(child["spec"]["thresholds"] for child in await sweep.children())

    for name, spec, reason in (
        ("no-baseline", gated(run="absent"), "BaselineMissing"),
        ("one-trial", gated(1, run="first"), "InvalidSpec"),
    ):
        refused = await apply(spec, name)
        assert ((await refused.ended())["reason"], await refused.children()) == (reason, [])
