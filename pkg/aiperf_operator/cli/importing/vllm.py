"""Translates the flags of `vllm bench serve`, which `benchmark_serving.py` had before it."""

import json
from collections.abc import Collection
from pathlib import Path

from aiperf_operator.api.metric_tags import SHORT_NAMES
from aiperf_operator.cli.importing import aiperf
from aiperf_operator.cli.importing.arguments import Arguments, invalid, json_object, number
from aiperf_operator.cli.importing.settings import Settings

# Each backend's endpoint type and usual path.
_BACKENDS = {
    **dict.fromkeys(("openai", "vllm", "sglang", "lmdeploy"), ("completions", "/v1/completions")),
    "openai-chat": ("chat", "/v1/chat/completions"),
    "openai-embeddings": ("embeddings", "/v1/embeddings"),
}
_SAMPLING = "temperature top-p top-k min-p frequency-penalty presence-penalty repetition-penalty logprobs"
_RENAMED = {
    "--seed": "--random-seed",
    "--trust-remote-code": "--tokenizer-trust-remote-code",
    "--profile": "--server-profiler",
}
_ABOUT_RESULTS = """--save-result --save-detailed --append-result --result-dir --result-filename --metadata
    --label --percentile-metrics --metric-percentiles --plot-timeline"""
_KEY_VARIABLE = "OPENAI_API_KEY"


def translate(arguments: Arguments, variables: Collection[str]) -> Settings:
    """`variables` are those that the command's own script or Job sets."""
    arguments.drop(_ABOUT_RESULTS, aiperf.RESULTS_ARE_STORED)
    arguments.drop("--disable-tqdm", aiperf.NO_CONSOLE)
    arguments.drop("--ready-check-timeout-sec", "the pod waits for the server")
    arguments.rename(_RENAMED)
    generates = _read_server(arguments)
    if _KEY_VARIABLE in variables:
        arguments.put("--api-key", f"${{{_KEY_VARIABLE}}}")
    _read_load(arguments)
    is_random = _read_dataset(arguments, generates)
    extra = {
        name.replace("-", "_"): number(value, f"--{name}")
        for name in _SAMPLING.split()
        if (value := arguments.text(f"--{name}"))
    }
    if arguments.switch("--ignore-eos") or (is_random and generates):
        extra["ignore_eos"] = True
    extra |= json_object(arguments.text("--extra-body") or "{}", "--extra-body")
    arguments.put("--extra-inputs", json.dumps(extra))
    headers = dict(header.partition("=")[::2] for header in arguments.values("--header"))
    arguments.put("--header", json.dumps(headers))
    for name, _, limit in [each.partition(":") for each in arguments.values("--goodput")]:
        arguments.put("--goodput", f"{SHORT_NAMES.get(name, name)}:{limit}")
    return aiperf.translate(arguments)


def _read_server(arguments: Arguments) -> bool:
    """Returns whether the endpoint generates tokens."""
    backend = arguments.text("--backend --endpoint-type", "openai")
    if backend not in _BACKENDS:
        raise invalid(f"--backend {backend} has no equal; these have: {', '.join(_BACKENDS)}")
    kind, usual_path = _BACKENDS[backend]
    arguments.put("--endpoint-type", kind)
    if (path := arguments.text("--endpoint", usual_path)) != usual_path:
        arguments.put("--endpoint", path)
    address = f"http://{arguments.text('--host', '127.0.0.1')}:{arguments.text('--port', '8000')}"
    arguments.put("--url", arguments.text("--base-url", address))
    model = arguments.text("--model")
    served = arguments.text("--served-model-name", model)
    arguments.put("--model", served)
    arguments.put("--tokenizer", arguments.text("--tokenizer", model if served != model else None))
    if generates := kind != "embeddings":
        arguments.put("--streaming")
    return generates


def _read_load(arguments: Arguments) -> None:
    requests = arguments.text("--num-prompts", "1000")
    rate, burstiness = arguments.text("--request-rate", "inf"), arguments.text("--burstiness", "1") or "1"
    is_paced = str(rate).lower() != "inf"
    arguments.put("--request-count", requests)
    # With no rate and no cap, every request leaves at once.
    arguments.put("--concurrency", arguments.text("--max-concurrency", None if is_paced else requests))
    if is_paced:
        arguments.put("--request-rate", rate)
        if (shape := number(burstiness, "--burstiness")) == "inf":
            arguments.put("--arrival-pattern", "constant")
        elif shape != 1:
            arguments.put("--arrival-smoothness", shape)
    if (warmups := arguments.text("--num-warmups", "0")) != "0":
        arguments.put("--warmup-request-count", warmups)


def _read_dataset(arguments: Arguments, generates: bool) -> bool:
    """Returns whether it is the random one."""
    name, path = arguments.text("--dataset-name", "random") or "", arguments.text("--dataset-path")

    def own(flag: str, default: str | None) -> str | None:
        value = arguments.text(f"--{name.replace('_', '-')}-{flag}", default)
        return arguments.text(f"--{flag}", value) if flag in ("input-len", "output-len") else value

    def share_prefixes(count: str | None, length: str | None) -> None:
        if length != "0":
            arguments.put("--num-prefix-prompts", count)
            arguments.put("--prefix-prompt-length", length)

    output = own("output-len", {"sonnet": "150", "custom": "256", "sharegpt": None}.get(name, "128"))
    arguments.put("--osl", output if generates else None)
    if name == "random":
        arguments.put("--isl", own("input-len", "1024"))
        share_prefixes("1", own("prefix-len", "0"))
        if number(ratio := own("range-ratio", "0") or "0", "--random-range-ratio"):
            arguments.put("--random-range-ratio", ratio)
    elif name == "prefix_repetition":
        arguments.put("--isl", own("suffix-len", "256"))
        share_prefixes(own("num-prefixes", "10"), own("prefix-len", "256"))
    elif name == "sonnet":
        whole, prefix = own("input-len", "550") or "", own("prefix-len", "200") or ""
        if not (whole.isdigit() and prefix.isdigit()):
            raise invalid("--sonnet-input-len and --sonnet-prefix-len must be whole numbers")
        arguments.put("--isl", int(whole) - int(prefix))
        share_prefixes("1", prefix)
    elif name == "sharegpt" and Path(path or "ShareGPT_V3").name.startswith("ShareGPT_V3"):
        arguments.put("--public-dataset", "sharegpt")
        arguments.notes.append("--dataset-name sharegpt: the pod downloads that dataset from Hugging Face")
    elif name in ("sharegpt", "custom") and path:
        arguments.put("--input-file", path)
        if name == "sharegpt":
            arguments.notes.append("--dataset-name sharegpt: every turn is sent, and not only the first")
    else:
        arguments.lose(f"--dataset-name {name}", "the prompts here are synthetic")
    if path and name in ("random", "sonnet", "prefix_repetition"):
        arguments.notes.append("--dataset-path: not needed, as AIPerf has a text of its own to draw from")
    return name == "random"
