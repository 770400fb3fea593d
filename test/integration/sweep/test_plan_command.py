import codecs
import json
import subprocess

import pytest
import yaml

from test.conftest import ROOT
from test.utils.servers import COMMAND
from test.utils.sweeps import CONCURRENCY, grid, sweep_spec

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(30)]


def manifest(spec):
    resource = {"apiVersion": "aiperf.nvidia.com/v1alpha1", "kind": "AIPerfSweep", "metadata": {"name": "a"}}
    return yaml.safe_dump(resource | {"spec": spec}).encode()


def plan(*arguments, stdin=b""):
    done = subprocess.run([COMMAND, "plan", *arguments], input=stdin, capture_output=True, check=False)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def test_json_lists_each_variation_even_from_a_file_saved_on_windows():
    saved = codecs.BOM_UTF8 + manifest(sweep_spec(grid({"concurrency": [4, 8]}))).replace(b"\n", b"\r\n")
    code, out, _ = plan("-", "-o", "json", stdin=saved)
    assert code == 0
    assert json.loads(out) == [
        {"index": index, "label": f"{CONCURRENCY}={load}", "values": {CONCURRENCY: load}, "seed": 42 + index}
        for index, load in enumerate((4, 8))
    ]


def test_a_search_shows_its_first_point_and_its_bound():
    code, out, notes = plan(ROOT / "config/samples/sweep-capacity.yaml")
    assert code == 0
    assert f'chat_search_iter_0000  {{"{CONCURRENCY}": 8}}' in out
    assert "At most (variations: 72" in out
    assert "later point" in notes


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (manifest(sweep_spec(grid({"concurency": [1]}))), "Did you mean 'concurrency'?"),
        ((ROOT / "config/samples/job.yaml").read_bytes(), "holds 0 AIPerfSweeps"),
        (b"a: [", "not valid YAML"),
    ],
    ids=["path", "job", "yaml"],
)
def test_bad_input_exits_1_with_the_cause(content, cause):
    code, out, error = plan("-", "-o", "json", stdin=content)
    assert (code, out) == (1, "")
    assert cause in error
