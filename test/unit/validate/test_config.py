"""What `validate`, `plan` and `run` make of an AIPerf config, and the slips that they refuse."""

import json
import string

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from aiperf_operator.api.credentials import ENV_REFERENCE
from aiperf_operator.validate.check import Report, as_resource, check_document
from aiperf_operator.validate.manifests import parse_documents
from aiperf_operator.validate.variables import fill_in
from aiperf_operator_cli.main import app
from test.unit.validate.test_command import validate
from test.utils.configs import PLAIN, SPELLINGS
from test.utils.manifests import edit, manifest

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit, pytest.mark.timeout(60)]


def convert(text):
    document = as_resource(next(parse_documents(text.encode(), "my.yaml")), report := Report())
    assert check_document(document, report), report.errors
    return document


def with_endpoint(fields):
    return PLAIN.replace("streaming: true", fields)


@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_validates_and_plans_without_a_word(name):
    report = validate(SPELLINGS[name])
    assert (report["errors"], report["warnings"]) == ([], [])
    planned = CliRunner().invoke(app, ["plan", "-", "-o", "json"], input=SPELLINGS[name])
    assert len(json.loads(planned.stdout)) == (2 if name == "flat" else 1)


def test_the_shell_fills_in_variables_with_their_types(monkeypatch):
    monkeypatch.setenv("MODEL", "big")
    monkeypatch.setenv("TOKEN_LIMIT", "12")
    document = convert(PLAIN.replace("osl: 16", 'osl: "${TOKEN_LIMIT}"'))
    assert document.credentials == {}
    assert document.data["spec"]["benchmark"] == {
        "model": "big",
        "endpoint": {"urls": ["http://llama:8080"], "streaming": True},
        "dataset": {"type": "synthetic", "prompts": {"isl": 64, "osl": 12}},
        "profiling": {"type": "concurrency", "concurrency": 2, "requests": 20},
    }


def test_keys_that_yaml_takes_for_booleans_stay_keys():
    spec = convert(with_endpoint("extra: {y: n, on: off, N: 1}")).data["spec"]
    assert spec["benchmark"]["endpoint"]["extra"] == {"y": "n", "on": False, "N": 1}


@pytest.mark.parametrize(
    ("text", "variable"),
    [
        (with_endpoint('apiKey: "${MY_KEY}"'), "MY_KEY"),
        (with_endpoint('api_key: "${HARMLESS}"'), "HARMLESS"),
        (with_endpoint('headers: {X-Team: "a ${MY_KEY}"}'), "MY_KEY"),
        (with_endpoint('headers: {Authorization: "Bearer ${HARMLESS}"}'), "HARMLESS"),
        (with_endpoint('apiKey: "${UNSET_KEY:hunter2-secret}"'), "UNSET_KEY"),
        (with_endpoint('apiKey: "${UNSET:hunter2-secret}"'), "CREDENTIAL_1"),
        (with_endpoint("extra: {api_key: hunter2-secret}"), "CREDENTIAL_1"),
        (with_endpoint('apiKey: "{{ k }}"') + "variables: {k: hunter2-secret}", "CREDENTIAL_1"),
        (PLAIN.replace("8080", "8080/?a=1&key=hunter2-secret"), "CREDENTIAL_1"),
        (PLAIN.replace("llama", "hunter2-secret@llama"), "CREDENTIAL_1"),
    ],
    ids=range(10),
)
def test_a_credential_goes_through_a_secret(monkeypatch, text, variable):
    for name in ("MY_KEY", "HARMLESS"):
        monkeypatch.setenv(name, "hunter2-secret")
    document = convert(text)
    assert document.credentials == {variable: "hunter2-secret"}
    assert "hunter2" not in json.dumps(document.data)
    reference = {"secretKeyRef": {"name": "my-credentials", "key": variable}}
    assert document.data["spec"]["podTemplate"] == {"env": [{"name": variable, "valueFrom": reference}]}


WORDS = st.text(string.ascii_letters + "-_.", min_size=1, max_size=12).map("s{}".format)


@given(WORDS, WORDS, WORDS, WORDS)
def test_the_pod_gets_back_what_was_hidden(key, password, query, header):
    endpoint = {
        "urls": [f"http://me:{password}@host/v1?x=1&token={query}&sig={key}"],
        "apiKey": f"{key}-${{API_KEY}}",
        "headers": {"Authorization": f"Bearer {header}"},
    }
    hidden, credentials = fill_in({"benchmark": {"endpoint": endpoint}}, {"API_KEY": header})
    in_pod = ENV_REFERENCE.sub(lambda reference: credentials[reference[1]], json.dumps(hidden))
    assert json.loads(in_pod)["benchmark"]["endpoint"] == endpoint | {"apiKey": f"{key}-{header}"}


@pytest.mark.parametrize(
    ("text", "severity", "line", "message"),
    [
        (PLAIN.replace(":smol", "_UNSET"), "errors", 2, "the variable MODEL_UNSET is not set"),
        (PLAIN.replace("concurrency: 2", "concurrency: 0"), "errors", 5, "greater than or equal to 1"),
        (PLAIN + "endpoint: {}", "errors", 6, "also given under benchmark"),
        (PLAIN + "  slos: {ttft: 5}", "errors", 6, "Did you mean time_to_first_token?"),
        (PLAIN + "  artifacts: {dir: out}", "warnings", 6, "artifacts.dir: is not used"),
        (with_endpoint("concurrency: 4"), "warnings", 3, "it belongs in phase"),
        (PLAIN.replace("isl: 64", "isl: {mean: 4, stdev: 1}"), "warnings", 4, "did you mean stddev?"),
    ],
    ids=range(7),
)
def test_a_fault_is_named_on_its_own_line(text, severity, line, message):
    (finding,) = validate(text)[severity]
    assert message in finding["message"]
    assert finding["line"] == line


def limit(tag):
    return [{"metricTag": tag, "op": "lt", "threshold": 5}]


EMBEDDINGS = {"spec.benchmark.endpoint.type": "embeddings", "spec.benchmark.endpoint.streaming": True}
USERS = {"spec.sweep.parameters": {"variables.users": [1, 8]}, "spec.variables": {"users": 1}}
SCENARIOS = {"type": "scenarios", "runs": [{"variables": {"users": 2}}]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"spec.thresholds.sla": limit("ttft")}, "Did you mean time_to_first_token?"),
        ({"spec.thresholds.sla": limit("p99_tpot_ms")}, "Did you mean inter_token_latency?"),
        ({"spec.thresholds.sla": limit("requestLatency")}, "Did you mean request_latency?"),
        ({"spec.thresholds.sla": limit("goodput")}, "within benchmark.slos"),
        ({"spec.thresholds.sla": limit("network_rtt")}, "networkLatency"),
        ({"spec.thresholds.sla": limit("time_to_first_token"), **EMBEDDINGS}, "type embeddings has none"),
        ({"spec.sweep.slaFilters": limit("itl")}, "Did you mean inter_token_latency?"),
        ({"spec.sweep.slaFilters": limit("time_to_first_token")}, "only with streaming"),
        ({"spec.sweep.objectives": [{"metric": "tps", "direction": "maximize"}]}, "output_token_throughput"),
        ({"spec.sweep.earlyStop": {"metric": "rps"}}, "Did you mean request_throughput?"),
        (USERS, "no template uses the variable users"),
        (USERS | {"spec.variables": {"users": 1, "twice": "{{ 2 * users }}"}}, "no template uses"),
        ({"spec.sweep": SCENARIOS}, "no template uses the variable users"),
    ],
    ids=range(13),
)
def test_a_slip_is_refused_with_its_likely_fix(changes, message):
    errors = validate(yaml.safe_dump(edit(manifest("AIPerfSweep"), changes)))["errors"]
    assert errors
    assert all(message in error["message"] for error in errors)


def test_a_variable_may_be_used_through_another():
    used = {"spec.variables": {"users": 1, "twice": "{{ 2 * users }}"}}
    sweep = edit(manifest("AIPerfSweep"), USERS | used | {"spec.benchmark.profiling.requests": "{{ twice }}"})
    assert validate(yaml.safe_dump(sweep))["valid"]
