"""What `run` makes of a file, and what `init` writes."""

import json

import pytest
import yaml

from aiperf_operator.cli.errors import CommandError
from aiperf_operator.cli.manifest import Overrides, load
from aiperf_operator.cli.starter import starter
from test.utils.jobs import job_spec

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(60)]

CONFIG = yaml.safe_dump(job_spec())


def read(tmp_path, text, **overrides):
    (path := tmp_path / "a.yaml").write_text(text)
    return load(str(path), Overrides(**overrides))


@pytest.mark.parametrize(
    ("extra", "kind"),
    [
        ("multi_run: {num_runs: 1}", "AIPerfJob"),
        ("multi_run: {num_runs: 3}", "AIPerfSweep"),
        ("multi_run: {num_runs: 5, convergence: {metric: time_to_first_token, min_runs: 2}}", "AIPerfSweep"),
        ("sweep: {type: grid, parameters: {concurrency: [1, 2]}}", "AIPerfSweep"),
    ],
)
def test_a_plain_config_becomes_the_kind_that_can_run_it(tmp_path, extra, kind):
    assert read(tmp_path, CONFIG + extra)[0].kind == kind


@pytest.mark.parametrize(
    ("text", "overrides", "cause"),
    [
        ("random_seed: -1\n" + CONFIG, {}, "a.yaml:1: .*spec.randomSeed"),
        ("random_seed: 1\nrandomSeed: 2\n" + CONFIG, {}, "both snake_case and camelCase"),
        (f"{CONFIG}---\n{CONFIG}", {}, "holds 2"),
        ("", {}, "holds 0"),
        (CONFIG, {"name": "Capital"}, "metadata.name"),
        (CONFIG, {"labels": {"a b": "c"}}, "metadata.labels"),
        ("kind: AIPerfJob\napiVersion: aiperf.nvidia.com/v1alpha1\nmetadata: {name: a}", {}, "spec"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, overrides, cause):
    with pytest.raises(CommandError, match=cause) as refused:
        read(tmp_path, text, **overrides)
    assert refused.value.code == 2


@pytest.mark.parametrize("shape", ["job", "sweep", "search"])
def test_a_starter_runs_without_a_warning(tmp_path, capsys, shape):
    _, resource = read(tmp_path, starter(shape, "b", "org/model", "http://server:8000", None))
    assert resource["spec"]["benchmark"]["tokenizer"] == {"name": "org/model"}
    assert capsys.readouterr().err == ""


def test_a_baseline_file_beside_the_manifest_is_sent_with_it(tmp_path):
    baseline = {"file": "base.json", "metrics": [{"metricTag": "request_latency"}]}
    text = yaml.safe_dump(job_spec(thresholds={"baseline": baseline}))
    measured = {"name": "a", "spec": job_spec(), "samples": {"": {"request_latency.avg": [1e-05, 2.5]}}}
    (tmp_path / "base.json").write_text(json.dumps(measured))
    assert read(tmp_path, text)[1]["spec"]["thresholds"]["baseline"]["data"] == measured
    for other in ('{"token": "secret"}', "secret", ""):
        (tmp_path / "base.json").write_text(other)
        with pytest.raises(CommandError, match="is not a file from") as refused:
            read(tmp_path, text)
        assert "secret" not in str(refused.value)
