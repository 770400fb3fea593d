"""One tenant's Prometheus metrics, under vLLM's names."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from hack.mock_server.pace import Gauges
from hack.mock_server.scheduler import Request

# As in vLLM, the times of a request's parts have no bucket below 0.3 s.
REQUEST_BUCKETS = (0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960)
TTFT_BUCKETS = (0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 10, 20, 40, 80)


class Metrics:
    def __init__(self, model: str) -> None:
        self._registry = registry = CollectorRegistry()
        self._labels = labels = {"engine": "0", "model_name": model}

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"vllm:{name}", meaning, labels, registry=registry).labels(**labels)

        def counter(name: str, meaning: str) -> Counter:
            return Counter(f"vllm:{name}", meaning, labels, registry=registry).labels(**labels)

        def histogram(name: str, meaning: str, buckets: tuple[float, ...] = REQUEST_BUCKETS) -> Histogram:
            family = Histogram(f"vllm:{name}", meaning, labels, buckets=buckets, registry=registry)
            return family.labels(**labels)

        Gauge("process_start_time_seconds", "When the server began.", registry=registry).set_to_current_time()
        self._running = gauge("num_requests_running", "Requests in the batch.")
        self._waiting = gauge("num_requests_waiting", "Requests that wait for a place in the batch.")
        self._kv_cache = gauge("kv_cache_usage_perc", "Share of the KV cache in use, from 0 to 1.")
        self.preemptions = counter("num_preemptions", "Requests put out of the batch to free KV cache.")
        self.prefix_queries = counter("prefix_cache_queries", "Prompt tokens looked up in the prefix cache.")
        self.prefix_hits = counter("prefix_cache_hits", "Prompt tokens found in the prefix cache.")
        self.prompt_tokens = counter("prompt_tokens", "Prompt tokens read, cached ones too.")
        self.generation_tokens = counter("generation_tokens", "Tokens generated.")
        self._ended = Counter(
            "vllm:request_success", "Requests that ended.", [*labels, "finished_reason"], registry=registry
        )
        for reason in ("stop", "length", "abort", "error"):
            self._ended.labels(**labels, finished_reason=reason)
        self._queue = histogram("request_queue_time_seconds", "From arrival to a place in the batch.")
        self._prefill = histogram("request_prefill_time_seconds", "From there to the first token.")
        self._decode = histogram("request_decode_time_seconds", "From the first token to the last.")
        self._ttft = histogram("time_to_first_token_seconds", "From arrival to first token.", TTFT_BUCKETS)
        self._latency = histogram("e2e_request_latency_seconds", "From arrival to the last token.")

    def record_ended(self, request: Request, finish_reason: str) -> None:
        assert request.admitted is not None
        self._ended.labels(**self._labels, finished_reason=finish_reason).inc()
        self._queue.observe(request.admitted - request.sent)
        self._prefill.observe(request.first_token - request.admitted)
        self._decode.observe(request.ended - request.first_token)
        self._ttft.observe(request.first_token - request.sent)
        self._latency.observe(request.ended - request.sent)

    def render(self, gauges: Gauges) -> bytes:
        self._running.set(gauges.running)
        self._waiting.set(gauges.waiting)
        self._kv_cache.set(gauges.kv_cache_share)
        return generate_latest(self._registry)
