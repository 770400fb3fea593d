"""`capacity`: a search from flags alone."""

import pytest
import yaml
from typer.testing import CliRunner

from aiperf_operator.kinds import AIPERF_JOB, AIPERF_SWEEP
from aiperf_operator.sweep.plan import resolve_sweep
from aiperf_operator_cli.main import app
from controller_runtime import Key
from test.utils.waiting import eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(120)]

ASKED = ["capacity", "--url", "http://server:8000", "--model", "on", "--isl", "512", "--osl", "64"]


def printed(*flags):
    return CliRunner().invoke(app, [*ASKED, "--print-manifest", *flags])


@pytest.mark.parametrize(
    "sla",
    [
        ["--sla", "ttft:p95<500,itl:p95<30"],
        ["--sla", " TTFT : P95 < 0.5s , tpot<30ms, "],
        ["--sla", "time_to_first_token.p95<500", "--sla", "inter_token_latency<30"],
    ],
)
def test_limits_are_read_however_they_are_typed(sla):
    plan = resolve_sweep(yaml.safe_load(printed(*sla).stdout)["spec"])
    assert list(map(str, plan.limits)) == ["time_to_first_token.p95 < 500", "inter_token_latency.p95 < 30"]


def test_the_manifest_has_what_was_asked():
    flags = (
        "--sla",
        "e2e:p99<=9s",
        "--load",
        "rate",
        "--max",
        "80",
        "--budget",
        "600",
        "--api-key-secret",
        "llm:key",
    )
    spec = yaml.safe_load(printed(*flags).stdout)["spec"]
    [dimension], benchmark = spec["sweep"]["searchSpace"], spec["benchmark"]
    assert (dimension["path"], dimension["hi"], spec["sweep"]["budgetSeconds"]) == ("rate", 80, 600)
    assert (benchmark["model"], benchmark["dataset"]["prompts"]) == ("on", {"isl": 512, "osl": 64})
    assert spec["podTemplate"]["env"][0]["valueFrom"] == {"secretKeyRef": {"name": "llm", "key": "key"}}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--sla", "ttft:p95"], "write it like ttft:p95<500"),
        (["--sla", "tftt<500"], "did you mean ttft?"),
        (["--sla", "ttft:p97<500"], "p95"),
        (["--sla", "goodput>3s"], "is not a time"),
        (["--sla", ","], "needs slaFilters"),
        (["--sla", "ttft<5", "--url", "http://no host"], "is not an http or https URL"),
        (["--sla", "ttft<5", "--api-key-secret", "llm"], "NAME:KEY"),
    ],
)
def test_a_slip_is_refused_with_its_cause(flags, cause):
    result = printed(*flags)
    assert (result.exit_code, cause in result.stderr) == (2, True)


async def test_the_sweep_is_created_and_sends_its_first_scout(command, servers, jobs):
    await servers.manager()
    await command(*ASKED, "--sla", "ttft<500", "--name", "asked", "--detach")
    assert await jobs.client.get(AIPERF_SWEEP, Key(jobs.namespace, "asked"))
    await eventually(lambda: jobs.client.find(AIPERF_JOB, Key(jobs.namespace, "asked-v00")))
