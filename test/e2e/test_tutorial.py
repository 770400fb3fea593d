"""The tutorial's commands, exactly as it prints them."""

import re
import subprocess

import pytest

from hack import cluster
from test.conftest import ROOT

pytestmark = [pytest.mark.nightly, pytest.mark.gpu_0, pytest.mark.e2e, pytest.mark.k8s, pytest.mark.slow]

DEMO = f"--namespace={cluster.MOCK_NAMESPACE}"


@pytest.fixture
def demo_as_it_was():
    def clear():
        made = ("aps/before", "aps/tuning", "job/now", "cronjob/nightly")
        cluster.kubectl(DEMO, "delete", *made, "--ignore-not-found", "--cascade=foreground")

    clear()
    yield
    clear()
    cluster.kubectl(DEMO, "delete", "deployment/llama")
    subprocess.run(["make", "e2e-llama"], cwd=ROOT, capture_output=True, check=True)


@pytest.mark.timeout(3 * 3600)
def test_the_tutorial_ends_with_a_tuned_server_and_a_gate(demo_as_it_was, logs):
    script = "\n".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL))
    script = script.replace("--file tuning.html", f"--file '{logs}/tuning.html'")  # not into the checkout
    with (logs / "tutorial.log").open("w") as log:
        done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=ROOT, stdout=log, stderr=log)
    said = (logs / "tutorial.log").read_text()
    assert done.returncode == 0, said[-3000:]
    assert "Holds 4 users within the SLA" in said
    assert "Use --parallel=6" in (logs / "tuning.html").read_text()
    assert '"--parallel","6"' in cluster.kubectl(DEMO, "get", "deployment/llama", "-ojsonpath={..args}")
    assert "job.batch/now condition met" in said
