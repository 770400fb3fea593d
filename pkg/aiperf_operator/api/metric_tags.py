"""The tag of every metric that a run can report, by what the run must have for it."""

import difflib
import re
from enum import Enum, auto


class Need(Enum):
    STREAMING = auto()
    OUTPUT_TOKENS = auto()
    SLOS = auto()
    PRICE = auto()
    SCHEDULE = auto()
    ROUND_TRIP = auto()
    GPUS = auto()
    ACCURACY = auto()


_PER_GPU = """average_gpu_power energy_delay_product energy_per_request energy_per_total_token energy_per_user
    goodput_per_watt performance_per_watt total_gpu_energy total_gpu_power energy_per_output_token
    output_tokens_per_joule output_tps_per_watt"""
_USAGE = """prompt_tokens completion_tokens total_tokens reasoning_tokens accepted_prediction_tokens
    rejected_prediction_tokens prompt_cache_miss_tokens prompt_cache_read_tokens prompt_cache_write_tokens
    tool_use_prompt_tokens prompt_audio_seconds prompt_audio_tokens completion_audio_tokens"""
_HTTP = """blocked chunks_received chunks_sent connecting connection_overhead connection_reused data_received
    data_sent dns_lookup duration receiving sending total waiting"""
_SPECULATION = """acceptance_length accepted_draft_tokens accepted_per_verified draft_acceptance_rate
    draft_tokens steps overall_draft_acceptance_rate token_weighted_acceptance_length"""
_OVER_TIME = """decode_throughput decode_throughput_per_user prefill_throughput prefill_throughput_per_user
    total_throughput"""


def _each(prefixes: str, names: str) -> str:
    return " ".join(f"{prefix}_{name}" for prefix in prefixes.split() for name in names.split())


_GROUPS: dict[tuple[Need, ...], str] = {
    (): f"""request_latency request_throughput request_count completed_request_count error_request_count
        request_error_rate error_rate failed_requests total_requests context_overflow_count benchmark_duration
        input_sequence_length input_token_throughput total_isl error_isl total_error_isl
        overall_usage_prompt_cache_read_pct theoretical_prefix_cache_hit usage_discrepancy_count
        usage_prompt_tokens_diff_pct usage_completion_tokens_diff_pct usage_reasoning_tokens_diff_pct
        total_accepted_draft_tokens total_draft_tokens total_spec_decode_steps audio_duration rtfx
        image_latency image_throughput num_images video_inference_time video_peak_memory
        credit_drop_latency credit_to_start_latency effective_latency max_response_timestamp
        min_request_timestamp effective_concurrency effective_decode_concurrency effective_prefill_concurrency
        tokens_in_flight {_each("effective active", _OVER_TIME)} {_each("usage total_usage", _USAGE)}
        {_each("http_req", _HTTP)} {_each("spec_decode", _SPECULATION)}""",
    (Need.OUTPUT_TOKENS,): """output_token_throughput total_token_throughput e2e_output_token_throughput
        output_sequence_length output_token_count reasoning_token_count total_osl total_output_tokens
        total_reasoning_tokens osl_mismatch_count osl_mismatch_diff_pct requested_osl thinking_efficiency
        overall_thinking_efficiency""",
    (Need.OUTPUT_TOKENS, Need.STREAMING): """time_to_first_token time_to_second_token inter_token_latency
        time_to_first_output_token inter_chunk_latency decode_duration output_token_throughput_per_user
        prefill_throughput_per_user stream_prefill_latency""",
    (Need.STREAMING,): "stream_setup_latency",
    (Need.SLOS,): "goodput good_request_count good_request_fraction",
    (Need.PRICE,): "cost_per_million_input_tokens cost_per_thousand_requests",
    (Need.OUTPUT_TOKENS, Need.PRICE): "cost_per_million_output_tokens",
    (Need.SCHEDULE,): "replay_send_schedule_offset "
    + _each("replay_sched", "degraded lag_p50 lag_p90 lag_p99"),
    (Need.ROUND_TRIP,): "network_rtt network_adjusted_request_latency",
    (Need.OUTPUT_TOKENS, Need.STREAMING, Need.ROUND_TRIP): _each(
        "network_adjusted_time_to", "first_token first_output_token"
    ),
    (Need.GPUS,): _each("nvidia amd", _PER_GPU),
}
NEEDS = {tag: needs for needs, tags in _GROUPS.items() for tag in tags.split()}

# What people and other tools call them.
SHORT_NAMES = {
    "ttft": "time_to_first_token",
    "ttst": "time_to_second_token",
    **dict.fromkeys(("itl", "tpot", "time_per_output_token"), "inter_token_latency"),
    **dict.fromkeys(("e2e", "e2el", "latency", "e2e_latency"), "request_latency"),
    **dict.fromkeys(("rps", "qps"), "request_throughput"),
    **dict.fromkeys(("tps", "throughput", "output_throughput"), "output_token_throughput"),
    "isl": "input_sequence_length",
    "osl": "output_sequence_length",
}


def needs_of(tag: str) -> tuple[Need, ...] | None:
    """None if there is no such metric."""
    if tag.startswith("accuracy."):  # one for each task
        return (Need.ACCURACY,)
    return NEEDS.get(tag.removeprefix("adj_"))  # the same, with the failed requests counted in


def likely_tag(written: str) -> str | None:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", written[:100]).lower()
    bare = re.sub(r"^(mean|median|avg|p\d+)_|(_(avg|p\d+|ms))+$", "", words)
    near = difflib.get_close_matches(bare, [*NEEDS, *SHORT_NAMES], 1)
    return SHORT_NAMES.get(near[0], near[0]) if near else None
