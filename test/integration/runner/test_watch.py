"""The real engine against servers whose limit is known, watched as a pod watches them."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import monotonic
from urllib.parse import urlsplit

import pytest

from aiperf_operator.api.common_spec import Thresholds
from aiperf_operator.controllers.job.verdict import measured_run
from aiperf_operator.model.run import CACHE_SHARE
from aiperf_runner.plan import Replica
from hack.tools import smol_tokenizer
from test.utils.llama import MODEL, running_llama
from test.utils.mock_server import MockTenant, running_mock

pytestmark = [pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.pre_merge, pytest.mark.timeout(300)]

KEYED = {"endpoint": {"apiKey": "${KEY}"}, "env": {"KEY": "sesame"}}
LOAD_FINDINGS = {"OtherLoad", "ConnectionsPinned", "PromptsCached"}


def load(users, requests):
    return {
        "dataset": {"prompts": {"isl": 32, "osl": 16}},
        "profiling": {"type": "concurrency", "concurrency": users, "requests": requests},
    }


def judged(process):
    with process:
        outcome = process.outcome()
    assert outcome.reason == "Finished", outcome.message
    return measured_run(outcome, Thresholds.model_validate({})), outcome


def replica(name, url, gpus=0):
    return Replica(name, "serving", "node-1", "127.0.0.1", urlsplit(url).port, gpus)


@contextmanager
def dcgm_exporter():
    """Our pod's GPU draws 300 W. Its namesake elsewhere, a neighbour and an idle GPU draw 700 W."""
    owners = [
        ("ours", "serving", "one"),
        ("theirs", "other", "one"),
        ("theirs", "serving", "x"),
        ("theirs", "", ""),
    ]
    keys = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            keys.append(self.headers["Authorization"])
            lines = []
            for name, kind, scale in (
                ("POWER_USAGE", "gauge", 1),
                ("TOTAL_ENERGY_CONSUMPTION", "counter", 1000 * monotonic()),
            ):
                lines.append(f"# TYPE DCGM_FI_DEV_{name} {kind}")
                for gpu, (whose, namespace, pod) in enumerate(owners):
                    labels = f'gpu="{gpu}",UUID="GPU-{whose}-{gpu}",modelName="H100",'
                    labels += f'namespace="{namespace}",pod="{pod}"'
                    lines.append(
                        f"DCGM_FI_DEV_{name}{{{labels}}} {scale * (300 if whose == 'ours' else 700)}"
                    )
            self.send_response(200)
            self.end_headers()
            self.wfile.write("\n".join([*lines, ""]).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", keys
        server.shutdown()


def test_a_full_batch_is_named_behind_a_v1_url_with_no_false_alarm(runner, mock_server, tmp_path):
    mock = MockTenant(mock_server, max_num_seqs=2, step_ms=25)
    run, _ = judged(runner(mock.url + "/v1", benchmark=load(5, 50)))
    assert (run.bottleneck.reason, run.bottleneck.setting) == ("BatchLimit", "--max-num-seqs")
    assert run.bottleneck.evidence["largestBatch"] == 2
    assert not LOAD_FINDINGS & {finding.reason for finding in run.findings}
    assert mock.stats()["requests"] == 50
    [engines_own] = tmp_path.rglob("server_metrics_export.json")
    assert mock.url + "/metrics" in json.loads(engines_own.read_text())["summary"]["endpoints_successful"]


def test_an_idle_replica_is_seen_and_only_the_servers_gpus_are(runner, mock_server, logs, tmp_path):
    mock = MockTenant(mock_server, step_ms=25, api_key="sesame")
    with running_mock(logs / "idle.log") as idle, dcgm_exporter() as (exporter, keys):
        benchmark = load(4, 80) | {"gpuTelemetry": exporter}
        replicas = [replica("one", mock.url, gpus=1), replica("two", idle)]
        run, _ = judged(runner(mock.url, benchmark=benchmark, replicas=replicas, **KEYED))
    assert run.bottleneck.reason == "UnevenReplicas"
    assert "connectionReuse" in run.finding("ConnectionsPinned").message
    assert run.summary.value("nvidia_total_gpu_power") == 300
    seconds = run.summary.value("benchmark_duration")
    assert run.summary.value("nvidia_total_gpu_energy") == pytest.approx(300 * seconds, rel=0.15)
    kept = b"".join(path.read_bytes() for path in tmp_path.glob("scratch/*/results/**/*") if path.is_file())
    assert b"GPU-ours" in kept
    assert b"GPU-theirs" not in kept
    assert set(keys) == {None}


def test_a_server_without_metrics_costs_a_note(runner, mock_server):
    mock = MockTenant(mock_server, fault={"kind": "ollama"})
    run, outcome = judged(runner(mock.url, benchmark=load(2, 10)))
    assert (run.summary.succeeded, run.bottleneck.reason) == (10, "Unknown")
    assert "no metrics that we know (HTTP 404)" in outcome.activity.note


def test_the_caches_share_comes_from_the_counters_when_usage_has_none(runner, mock_server):
    mock = MockTenant(mock_server, prefix_cache=True, fault={"kind": "no_usage"})
    benchmark = load(2, 20)
    benchmark["dataset"]["prefixPrompts"] = {"sharedSystemLength": 400}
    run, _ = judged(runner(mock.url, benchmark=benchmark))
    told = mock.metrics()
    share = 100 * told["vllm:prefix_cache_hits_total"] / told["vllm:prefix_cache_queries_total"]
    assert run.summary.value(*CACHE_SHARE) == pytest.approx(share, abs=0.1)
    assert run.finding("PromptsCached")


def test_more_users_than_llamas_slots_is_a_batch_limit(runner, logs):
    with running_llama(logs / "llama.log", "--api-key", "sesame", slots=2) as url:
        benchmark = load(3, 30) | {
            "model": MODEL,
            "tokenizer": {"name": str(smol_tokenizer())},
        }
        run, _ = judged(runner(url, benchmark=benchmark, **KEYED))
    assert (run.bottleneck.reason, run.bottleneck.setting) == ("BatchLimit", "--parallel")
    assert not LOAD_FINDINGS & {finding.reason for finding in run.findings}
