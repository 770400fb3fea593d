"""Translates the flags of `guidellm benchmark`, and those of `guidellm run`, which group them by kind."""

import json
from pathlib import PurePath

from aiperf_operator.cli.importing import aiperf
from aiperf_operator.cli.importing.arguments import Arguments, invalid, json_object, number
from aiperf_operator.cli.importing.settings import Settings

# The flag that each field of `--GROUP kind=KIND,field=value` stands for, by GROUP.field or KIND.field.
_FIELDS = {
    "backend.target": "--target",
    "backend.model": "--model",
    "backend.request_format": "--request-type",
    "backend.api_key": "--api-key",
    "backend.timeout": "--request-timeout-seconds",
    "backend.stream": "--streaming",
    "profile.rate": "--rate",
    "profile.streams": "--rate",
    "profile.max_concurrency": "--concurrency",
    "profile.rampup_duration": "--rampup",
    "profile.warmup": "--warmup",
    "profile.cooldown": "--cooldown",
    "max_duration.seconds": "--max-seconds",
    "max_requests.count": "--max-requests",
    "max_global_error_rate.rate": "--max-error-rate",
    "tokenizer.model": "--processor",
    "seed.value": "--random-seed",
    "data.path": "--input-file",
    "data.prompt_tokens": "--isl",
    "data.prompt_tokens_stdev": "--isl-stddev",
    "data.output_tokens": "--osl",
    "data.output_tokens_stdev": "--osl-stddev",
    "data.prefix_tokens": "--prefix-prompt-length",
    "data.prefix_count": "--num-prefix-prompts",
    "data.samples": "--num-dataset-entries",
    "data.turns": "--conversation-turn-mean",
    **{
        f"data.{side}_tokens_{end}": f"--{side}-{end}"
        for side in ("prompt", "output")
        for end in ("min", "max")
    },
}
_GROUPS = {
    "backend": "--backend --backend-kwargs --backend-args",
    "profile": "--profile",
    "constraint": "--constraint",
    "tokenizer": "--tokenizer",
    "seed": "--seed",
    "data": "--data",
}
_RENAMED = {
    "--target": "--url",
    "--processor": "--tokenizer",
    "--max-seconds": "--benchmark-duration",
    "--max-requests": "--request-count",
}
_ABOUT_RESULTS = """--output --outputs --output-dir --output-path --output-extras --output-sampling
    --sample-requests --label -l"""
_ABOUT_CONSOLE = (
    "--disable-console --disable-console-outputs --disable-console-interactive --disable-progress"
)
_ENDPOINT_TYPES = {
    **dict.fromkeys(("chat_completions", "/v1/chat/completions"), "chat"),
    **dict.fromkeys(("text_completions", "/v1/completions"), "completions"),
    **dict.fromkeys(("embeddings", "/v1/embeddings"), "embeddings"),
}
_FLAT_OUT = 512  # requests at once


def translate(arguments: Arguments) -> Settings:
    arguments.drop(_ABOUT_RESULTS, aiperf.RESULTS_ARE_STORED)
    arguments.drop(_ABOUT_CONSOLE, aiperf.NO_CONSOLE)
    arguments.drop("--backend-type --data-num-workers", "the operator sets up the load generator")
    for group, flags in _GROUPS.items():
        for text in arguments.values(flags):
            _ungroup(arguments, group, text)
    if "--scenario --config -c" in arguments:
        raise invalid("a GuideLLM scenario has no equal; give its settings as flags")
    arguments.rename(_RENAMED)
    arguments.drop("--cooldown --cooldown-percent", "a run is judged on its steady window")
    kind = arguments.text("--request-type --request-format", "chat_completions") or ""
    arguments.put("--endpoint-type", _ENDPOINT_TYPES.get(kind, kind))
    if "--streaming" not in arguments and "embeddings" not in kind:
        arguments.put("--streaming")
    if "--osl" in arguments:
        arguments.put("--extra-inputs", "ignore_eos:true")
    if "--prefix-prompt-length" in arguments and "--num-prefix-prompts" not in arguments:
        arguments.put("--num-prefix-prompts", 1)
    if "--benchmark-duration --request-count" not in arguments:
        raise invalid("the command goes on until its data ends; add --max-seconds or --max-requests")
    _read_warmup(arguments)
    settings = _read_profile(arguments)
    for side, key in (("prompt", "isl"), ("output", "osl")):
        for end in ("min", "max"):
            if bound := arguments.text(f"--{side}-{end}"):
                settings[f"dataset.prompts.{key}.{end}"] = number(bound, f"{side}_tokens_{end}")
    if rate := arguments.text("--max-error-rate --max-global-error-rate"):
        settings["/thresholds.maxErrorRate"] = number(rate, "--max-error-rate")
    return aiperf.translate(arguments) | settings


def _ungroup(arguments: Arguments, group: str, text: str) -> None:
    if group == "data" and PurePath(text).suffix and not set("={") & set(text):
        return arguments.put("--input-file", text)
    fields = _fields(text, f"--{group}")
    kind = fields.pop("kind", "")
    if group == "profile":
        arguments.put("--rate-type", kind)
    elif group == "data" and not fields.keys() & {"path", "prompt_tokens"}:
        return arguments.lose("--data from Hugging Face", "download it, and name the file in dataset.path")
    elif group == "constraint" and not any(f"{kind}.{field}" in _FIELDS for field in fields):
        return arguments.lose(f"--constraint {kind}")
    for field, value in fields.items():
        if flag := _FIELDS.get(f"{group}.{field}", _FIELDS.get(f"{kind}.{field}")):
            arguments.put(flag, value.strip("[]"))
        else:
            arguments.lose(f"--{group} {field}")
    return None


def _fields(text: str, flag: str) -> dict[str, str]:
    if text.lstrip().startswith("{"):
        given = json_object(text, flag)
        return {key: value if isinstance(value, str) else json.dumps(value) for key, value in given.items()}
    fields, key = {}, "kind"
    for part in text.split(","):
        if "=" in part:
            key, value = map(str.strip, part.split("=", 1))
            fields[key] = value
        else:  # a bare kind, or one more value of a list
            fields[key] = f"{fields[key]},{part}" if key in fields else part
    return fields


def _read_warmup(arguments: Arguments) -> None:
    if not (text := arguments.text("--warmup --warmup-percent")):
        return
    by_time = "--benchmark-duration" in arguments
    flag = "--benchmark-duration" if by_time else "--request-count"
    try:
        amount, length = float(text), float(arguments.text(flag) or "")
    except ValueError:
        raise invalid("--warmup: give it, and the run's length, as plain numbers") from None
    amount = amount * length if amount < 1 else amount
    if amount := amount if by_time else round(amount):
        arguments.put("--warmup-duration" if by_time else "--warmup-request-count", f"{amount:.15g}")
    arguments.put(flag, f"{length - amount:.15g}")  # there, the warm-up is a part of the run


def _read_profile(arguments: Arguments) -> Settings:
    profile, rates = arguments.text("--rate-type", "sweep"), ",".join(arguments.items("--rate")) or None
    match arguments.values("--override"):
        case ["profile.streams" | "profile.rate", values]:
            rates = values
        case [_, *_]:
            arguments.lose("--override")
    is_paced = profile in ("constant", "poisson", "async")
    arguments.rename({"--rampup": f"--{'request-rate' if is_paced else 'concurrency'}-ramp-duration"})
    if not rates and (is_paced or profile == "concurrent"):
        raise invalid(f"the profile {profile} needs a rate")
    if is_paced:
        arguments.put("--request-rate", rates)
        arguments.put("--arrival-pattern", "poisson" if profile == "poisson" else "constant")
    elif profile == "throughput":
        arguments.put("--concurrency", arguments.text("--concurrency", rates or str(_FLAT_OUT)))
    elif profile in ("concurrent", "synchronous"):
        arguments.put("--concurrency", rates if profile == "concurrent" else 1)
    else:
        arguments.lose(f"the profile {profile}", "this doubles the concurrency until the server saturates")
        arguments.put("--concurrency", ",".join(str(2**power) for power in range(_FLAT_OUT.bit_length())))
        return {"/sweep.earlyStop": {"onSaturation": True}}
    return {}
