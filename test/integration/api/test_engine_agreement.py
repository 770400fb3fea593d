"""What we know of the engine, checked against the engine."""

import dataclasses
import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from aiperf_operator.api.endpoint_types import ENDPOINT_TYPES
from aiperf_operator.api.engine_keys import ENGINE_KEYS
from aiperf_operator.api.metric_tags import NEEDS, Need
from aiperf_operator.api.resolve import resolve_job
from aiperf_operator.cli.importing.printing import manifests
from aiperf_operator.cli.manifest import Overrides, load
from aiperf_operator.sweep.child import job_spec as child_spec
from aiperf_operator.sweep.plan import resolve_sweep
from hack.tools import tool
from test.utils.configs import SPELLINGS
from test.utils.manifests import job_spec, secret_env

pytestmark = [pytest.mark.post_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(900)]

# Prints the benchmark that the engine makes of each config file.
LOAD = """
import json, sys
from aiperf.config.loader import load_config
print(json.dumps([load_config(path).benchmark.model_dump(mode="json") for path in sys.argv[1:]]))
"""
# Prints the runs that the engine makes of each: their benchmarks and seeds, and the trials of each.
EXPAND = """
import json, sys
from aiperf.config.loader import load_benchmark_plan
print(json.dumps([
    [[each.model_dump(mode="json") for each in plan.configs], plan.variation_seeds, plan.trials]
    for plan in map(load_benchmark_plan, sys.argv[1:])
]))
"""
# The same for each command line.
PARSE = """
import json, shlex, sys
from aiperf.cli_commands.profile import app
from aiperf.config.flags.resolver import resolve_config
from aiperf.config.loader import build_benchmark_plan
flags = [app.parse_args(shlex.split(line))[1].arguments["cli_config"] for line in sys.argv[1:]]
plans = [build_benchmark_plan(resolve_config(each, each.config_file)) for each in flags]
print(json.dumps([[[each.model_dump(mode="json") for each in plan.configs], plan.trials] for plan in plans]))
"""
COMMAND_LINES = [
    "",
    "--streaming --concurrency 10 --request-count 100 --isl 200 --isl-stddev 20 --osl 50 --random-seed 3",
    "--request-rate 5 --benchmark-duration 60 --benchmark-grace-period 10 --warmup-request-count 8",
    "--request-rate 5 --arrival-pattern constant --request-count 50 --endpoint-type completions",
    "--request-rate 9 --arrival-pattern gamma --arrival-smoothness 0.5 --request-count 50",
    "--concurrency 1,2,4 --request-count 40 --num-profile-runs 3",
    "--extra-inputs ignore_eos:true --extra-inputs temperature:0.7 -H X-Team:search --request-count 20",
    "--streaming --goodput 'request_latency:250 inter_token_latency:10' --request-count 20",
    "--conversation-num 8 --conversation-turn-mean 3 --conversation-turn-delay-mean 100 --concurrency 2",
    "--public-dataset sharegpt --num-sessions 50 --osl 64",
    "--num-prefix-prompts 4 --prefix-prompt-length 128 --request-count 30 --tokenizer gpt2",
    "--seq-dist '256|10,128:40;1024,256:60' --request-count 30",
    "--image-width-mean 64 --image-height-mean 64 --image-format png --request-count 12",
    "--user-centric-rate 2 --num-users 4 --session-turns-mean 3 --benchmark-duration 30",
    "--request-cancellation-rate 10 --request-cancellation-delay 1 --concurrency 8 --request-count 80",
    "--concurrency 16 --concurrency-ramp-duration 5 --benchmark-duration 30 --warmup-duration 5",
]


def engine_python(code, *arguments, **env):
    command = [tool("aiperf").resolve().with_name("python"), "-c", code, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | env, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


def write(path, document):
    path.write_text(json.dumps(document))
    return path


@pytest.fixture(scope="module")
def package():
    return Path(engine_python("import aiperf; print(aiperf.__path__[0])"))


@pytest.mark.parametrize("shell", [{}, {"MODEL_NAME": "m", "NUM_RUNS": "2", "TARGET_RATE": "7.5"}])
def test_each_config_that_the_engine_ships_means_the_same_runs_here(package, tmp_path, monkeypatch, shell):
    for name, value in shell.items():
        monkeypatch.setenv(name, value)
    configs = sorted(package.glob("config/templates/*.yaml"))
    assert len(configs) == 27
    # One names a dataset that its user is to download first.
    monkeypatch.chdir(tmp_path)
    Path("datasets/speed-bench").mkdir(parents=True)
    Path("datasets/speed-bench/qualitative.jsonl").touch()
    for index, text in enumerate(SPELLINGS.values()):
        configs.append(tmp_path / f"spelling-{index}.yaml")
        configs[-1].write_text(text)
    ours, envelopes = [], []
    for config in configs:
        spec = load(str(config), Overrides())[1]["spec"]
        if "sweep" in spec:
            plan = resolve_sweep(spec)
            seeds = [plan.seed(each, 0) for each in plan.variations]
            jobs = [child_spec(spec, each.document, None, warmup=True) for each in plan.variations]
            ours.append([seeds, plan.trials])
        else:
            jobs = [spec]
            ours.append([[spec.get("randomSeed")], 1])
        for job in jobs:
            envelopes.append(write(tmp_path / f"{len(envelopes)}.yaml", resolve_job(job).envelope))
    # The engine cannot expand this one as it ships it: the sweep's path names what the shorthand hides.
    at = [config.stem for config in configs].index("sweep_distributions")
    shipped = yaml.safe_load(configs[at].read_text())
    shipped["benchmark"]["datasets"] = [shipped["benchmark"].pop("dataset") | {"name": "default"}]
    configs[at] = write(tmp_path / "long-form.yaml", shipped)
    theirs = json.loads(engine_python(EXPAND, *configs))
    assert ours == [plan[1:] for plan in theirs]
    expected = [benchmark for plan in theirs for benchmark in plan[0]]
    for benchmark, ours in zip(expected, json.loads(engine_python(LOAD, *envelopes)), strict=True):
        for key in ("dir", "auto_plot"):  # the engine plots a sweep as a whole, and we each of its runs
            benchmark["artifacts"][key] = ours["artifacts"][key]
        assert ours == benchmark


def test_an_imported_command_line_means_the_same_runs_here(tmp_path):
    lines = [f"--model m --url http://server:8000 {each}" for each in COMMAND_LINES]
    for line, (expected, trials) in zip(lines, json.loads(engine_python(PARSE, *lines)), strict=True):
        spec = yaml.safe_load(manifests(["aiperf", "profile", *shlex.split(line)], Overrides()))["spec"]
        jobs = [spec]
        if "sweep" in spec:
            plan = resolve_sweep(spec)
            jobs = [child_spec(spec, each.document, None, warmup=True) for each in plan.variations]
            assert plan.trials == trials
        files = [write(tmp_path / f"{at}.yaml", resolve_job(job).envelope) for at, job in enumerate(jobs)]
        for theirs, ours in zip(expected, json.loads(engine_python(LOAD, *files)), strict=True):
            theirs["datasets"][0]["name"] = ours["datasets"][0]["name"]
            for section in ("models", "endpoint", "datasets", "phases", "slos", "tokenizer"):
                assert ours[section] == theirs[section], line


def test_the_engine_reads_our_envelope_as_it_reads_the_original(tmp_path):
    extra = {
        "late": "{{ pod + profiling.requests + dataset.isl + double }}",
        "inline": "{{ ${POD} * base }}",
        "braces": '{% raw %}{{ é }} \\ "{% endraw %}\n',
        "dollar": "{{ '$' ~ '{POD}' }}",
    }
    variables = {"base": 2, "double": "{{ base * 2 }}", "pod": "${POD}"}
    specs = [
        job_spec({"benchmark.endpoint.extra": extra, "benchmark.dataset.isl": 9, "variables": variables})
    ]
    originals = [write(tmp_path / f"original-{n}.yaml", spec) for n, spec in enumerate(specs)]
    envelopes = [
        write(tmp_path / f"ours-{n}.yaml", resolve_job(spec).envelope) for n, spec in enumerate(specs)
    ]
    loaded = json.loads(engine_python(LOAD, *originals, *envelopes, POD="100"))
    assert loaded[len(specs) :] == loaded[: len(specs)]
    assert loaded[-1]["endpoint"]["extra"]["late"] == 133


def test_a_completed_and_redacted_envelope_passes_the_engines_check(tmp_path):
    changes = {
        "benchmark.profiling": {"type": "concurrency"},
        "benchmark.endpoint": {"urls": ["me:secret@server"], "apiKey": "secret"},
        "podTemplate.env": [secret_env("OPENAI_API_KEY"), secret_env("AIPERF_INJECTED_ENDPOINT_URLS")],
    }
    config = write(tmp_path / "config.yaml", resolve_job(job_spec(changes)).envelope)
    done = subprocess.run([tool("aiperf"), "config", "validate", config], capture_output=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_endpoint_table_is_the_engines(package):
    plugins = yaml.safe_load((package / "plugin/plugins.yaml").read_text())["endpoint"]
    flags = (
        ["requires_form_data"],
        ["supports_cache_bust"],
        ["produces_tokens", "tokenizes_input"],
        ["supports_streaming"],
        ["consumes_system_message"],
        ["produces_tokens"],
    )
    assert {name: dataclasses.astuple(supports) for name, supports in ENDPOINT_TYPES.items()} == {
        name: tuple(any(map(plugin["metadata"].get, either)) for either in flags)
        for name, plugin in plugins.items()
    }


def test_the_key_list_is_the_engines():
    code = "import json, aiperf.config.config as c; print(json.dumps(c.BenchmarkConfig.model_json_schema()))"
    schema = json.loads(engine_python(code))
    keys = {key for model in (schema, *schema["$defs"].values()) for key in model.get("properties", ())}
    assert {key for key in keys if not key.startswith("_")} == ENGINE_KEYS - {"timestampUnit"}


def test_the_metric_table_has_each_of_the_engines_and_knows_which_need_streaming():
    code = """
import json
from aiperf.metrics.metric_registry import MetricRegistry as R
print(json.dumps({tag: [flag.name for flag in R.get_class(tag).flags] for tag in R.all_tags()}))
"""
    streamed = {tag: "STREAMING_ONLY" in flags for tag, flags in json.loads(engine_python(code)).items()}
    assert {tag: Need.STREAMING in NEEDS[tag] for tag in streamed} == streamed
