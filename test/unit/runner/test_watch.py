import pytest

from aiperf_runner.endpoint import Endpoint
from aiperf_runner.measure.activity import Reading
from aiperf_runner.plan import Replica
from aiperf_runner.watch.scraper import candidates
from aiperf_runner.watch.vocabulary import read_metrics

pytestmark = [pytest.mark.gpu_0, pytest.mark.unit, pytest.mark.pre_merge]

VLLM = """# HELP vllm:num_requests_running 9
vllm:num_requests_running{engine="0"} 3.0
vllm:num_requests_running{engine="1"} 1.0
vllm:num_requests_waiting{engine="0"} 2.0
vllm:num_requests_waiting_by_reason{reason="capacity"} 2.0
vllm:kv_cache_usage_perc{engine="0"} 0.5
vllm:kv_cache_usage_perc{engine="1"} NaN
vllm:prefix_cache_queries_total{engine="0"} 1e3
vllm:prompt_tokens_total{engine="0"} 7
"""
SGLANG = """sglang_num_running_reqs{tp_rank="0"} 4
sglang_num_running_reqs{tp_rank="1"} 4
sglang_num_queue_reqs{tp_rank="0"} 2
sglang_token_usage{tp_rank="0"} 0.5
sglang_prompt_tokens_total{model_name="a} b"} 1000
"""
TRTLLM = "trtllm_num_requests_running 4\ntrtllm_num_requests_waiting 2\ntrtllm_kv_cache_utilization 0.5\n"


@pytest.mark.parametrize(
    ("engine", "text"),
    [("vllm", VLLM), ("sglang", SGLANG), ("tensorrt-llm", TRTLLM + "trtllm_prompt_tokens_total 1000")],
)
def test_each_engine_is_read_into_one_vocabulary(engine, text):
    assert read_metrics(text, 1) == (engine, Reading(1, 4, 2, 0.5, cache_queries=1000))


@pytest.mark.parametrize("text", ["", '[{"numQueuedRequests": 1}]', "vllm:num_requests_running x", "up 1"])
def test_other_text_is_no_reading(text):
    assert read_metrics(text, 1) is None


class Guarded(Endpoint):
    """Every address asks for the key. Notes those that get it, and sends nothing."""

    def call(self, url, path, timeout, signed=True):
        if signed:
            self.signed.add(url)
        return 401, ""


@pytest.mark.parametrize(
    ("url", "replicas", "also"),
    [
        ("http://llama/v1", 2, {"http://127.0.0.1:8080", "http://127.0.0.2:8080"}),
        ("http://llama/v1", 1, set()),
        ("https://llama/v1", 2, set()),
    ],
)
def test_the_key_goes_only_to_the_endpoint_and_its_replicas(url, replicas, also):
    endpoint = Guarded({"endpoint": {"urls": [url], "apiKey": "key"}, "models": {"items": []}}, {})
    endpoint.signed = set()
    pods = [Replica("pod", "serving", "node", f"127.0.0.{number + 1}", 8080) for number in range(replicas)]
    for group in candidates(endpoint, pods, ["http://elsewhere/metrics"]):
        for source in group:
            source.scrape(endpoint)
    assert endpoint.signed == {url, *also}
