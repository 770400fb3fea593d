"""Translates the flags of `aiperf profile`. The other tools' flags become these first."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from aiperf_operator.cli.importing import aiperf_flags as table
from aiperf_operator.cli.importing.arguments import Arguments, invalid, json_object, number
from aiperf_operator.cli.importing.settings import Settings, Swept, literal
from aiperf_operator.validate.variables import typed

RESULTS_ARE_STORED = "every result is stored, and `aiperf-operator results` fetches it"
NO_CONSOLE = "`run` shows the progress and the result"
_RATE_TYPES = ("poisson", "gamma", "constant")
_STOPS = ("requests", "duration", "sessions")
_TAKEN_BY_WARMUP = ("concurrency", "rate", "prefillConcurrency", "concurrencyRamp", "prefillRamp", "rateRamp")
_LENGTH = r"(\d+)(?:\|([\d.]+))?"
_SEQUENCE = re.compile(rf"\(?\s*{_LENGTH}\s*,\s*{_LENGTH}\s*\)?\s*:\s*([\d.]+)")


def translate(arguments: Arguments, *, over_a_config: bool = False) -> Settings:
    """`over_a_config` leaves out the command line's defaults, which must not replace the config's values."""
    arguments.drop("--artifact-dir --output-artifact-dir", RESULTS_ARE_STORED)
    arguments.drop("--ui --ui-type --no-sweep-table", NO_CONSOLE)
    arguments.drop("--api-port --api-host --zmq-host --zmq-ipc-path --zmq-dual-bind", "the operator sets it")
    arguments.rename({"--accuracy-no-enable-cot": "--no-accuracy-enable-cot"})
    by_user = "--user-centric-rate" in arguments
    settings = _from_table(arguments)
    _read_endpoint(arguments, settings)
    _read_dataset(arguments, settings)
    _read_telemetry(arguments, settings)
    _read_search(arguments, settings)
    _read_load(arguments, settings, by_user)
    if not over_a_config:
        _add_defaults(arguments, settings)
    _tidy_sweep(arguments, settings)
    return settings


def _from_table(arguments: Arguments) -> Settings:
    settings: Settings = {}
    for flags, path in table.TEXTS.items():
        if (text := arguments.text(flags)) is not None:
            settings[path] = literal(text)
    for flags, path in table.NUMBERS.items():
        if (text := arguments.text(flags)) is not None:
            values = [number(each, flags) for each in text.rstrip(",").split(",")]
            if len(values) > 1 and path.startswith("/"):
                raise invalid(f"{flags.split()[0]} takes one number")
            settings[path] = Swept(values) if len(values) > 1 else values[0]
    for flag, path in table.SWITCHES.items():
        if (on := arguments.switch(flag)) is not None:
            settings[path] = on
        if arguments.switch(f"--no-{flag[2:]}"):
            settings[path] = False
    for flags, path in table.LISTS.items():
        if items := arguments.items(flags):
            settings[path] = items
    return settings


def _read_endpoint(arguments: Arguments, settings: Settings) -> None:
    models = arguments.items("--model -m --model-names")
    if strategy := arguments.text("--model-selection-strategy"):
        settings["models"] = {"strategy": strategy, "items": [{"name": name} for name in models]}
    elif models:
        settings["models" if len(models) > 1 else "model"] = models if len(models) > 1 else models[0]
    extra = _pairs(arguments, "--extra-inputs")
    if (body := extra.pop("payload_template", None)) is not None:
        with suppress(OSError, ValueError):  # it is a template or the name of one
            body = Path(body).read_text(encoding="utf-8-sig")
        settings["endpoint.template"] = {"body": body, "responseField": extra.pop("response_field", "text")}
    headers = {name: str(value) for name, value in _pairs(arguments, "--header -H", as_text=True).items()}
    goodput = dict(_split(pair, ":", "--goodput") for pair in " ".join(arguments.values("--goodput")).split())
    maps = {
        "endpoint.extra": literal(extra),
        "endpoint.headers": literal(headers),
        "slos": {tag: number(limit, "--goodput") for tag, limit in goodput.items()},
        "mlflow.tags": _pairs(arguments, "--mlflow-tag", as_text=True),
        "dataset.filters": _assignments(arguments, "--dataset-filter"),
        "otel.customResourceAttributes": _assignments(arguments, "--otel-resource-attributes"),
    }
    settings |= {path: value for path, value in maps.items() if value}


def _pairs(arguments: Arguments, flags: str, *, as_text: bool = False) -> dict[str, Any]:
    """Each value is a JSON object, or `key:value` with commas between several."""
    pairs: dict[str, Any] = {}
    for given in arguments.values(flags):
        if given.startswith("{"):
            pairs |= json_object(given, flags)
            continue
        for key, value in (_split(pair, ":", flags) for pair in given.split(",")):
            pairs[key] = value if as_text else _scalar(value)
    return pairs


def _scalar(text: str) -> Any:
    if text.lower() in ("none", "null"):
        return None
    is_plain = re.fullmatch(r"(?i)true|false|-?(0|[1-9]\d*|\d*\.\d+|\d+\.)", text)  # 007 stays text
    return typed(text) if is_plain else text


def _assignments(arguments: Arguments, flag: str) -> dict[str, str]:
    return dict(_split(item, "=", flag) for item in arguments.items(flag))


def _split(pair: str, sign: str, flags: str) -> tuple[str, str]:
    key, found, value = pair.partition(sign)
    if not found:
        raise invalid(f"{flags.split()[0]}: write each as key{sign}value")
    return key.strip(), value.strip()


def _read_dataset(arguments: Arguments, settings: Settings) -> None:
    if text := arguments.text("--seq-dist --sequence-distribution"):
        settings["dataset.prompts.sequenceDistribution"] = _sequences(text)
    if depths := arguments.items("--audio-depths"):
        settings["dataset.audio.depths"] = [number(each, "--audio-depths") for each in depths]
    if rates := arguments.items("--audio-sample-rates"):
        settings["dataset.audio.sampleRates"] = [_kilohertz(each) for each in rates]
    if rate := arguments.text("--video-audio-sample-rate"):
        settings["dataset.video.audio.sampleRate"] = _kilohertz(rate)
    if "/randomSeed" in settings:
        settings["dataset.randomSeed"] = settings["/randomSeed"]
    if "dataset.hfWekaDataset" in settings:
        settings.setdefault("dataset.dataset", "weka_hf")
    if "dataset.format" in settings:
        settings["dataset.format"] = settings["dataset.format"].lower().replace("-", "_")
    if settings.keys() & {"dataset.path", "dataset.dataset"}:
        settings["dataset.type"] = "public" if "dataset.dataset" in settings else "file"
        for old, new in table.WITHOUT_SYNTHETIC_PROMPTS.items():
            if old in settings:
                settings[new] = settings.pop(old)
    for media in ("dataset.images.", "dataset.audio.", "dataset.video."):
        if any(path.startswith(media) and not path.endswith(".format") for path in settings):
            settings.setdefault(f"{media}batchSize", 1)


def _kilohertz(text: str) -> Any:
    rate = number(text, "a sample rate")
    return rate / 1000 if not isinstance(rate, str) and rate > 96 else rate


def _sequences(text: str) -> list[dict[str, Any]]:
    if not (found := _SEQUENCE.findall(text)) or _SEQUENCE.sub("", text).strip("[];, "):
        raise invalid("--seq-dist: write it like '256|10,128:40;1024,256:60'")
    return [
        {
            "isl": {"mean": int(isl), "stddev": typed(isl_stddev or "0")},
            "osl": {"mean": int(osl), "stddev": typed(osl_stddev or "0")},
            "probability": typed(share),
        }
        for isl, isl_stddev, osl, osl_stddev, share in found
    ]


def _read_telemetry(arguments: Arguments, settings: Settings) -> None:
    for flag, section in (("--no-gpu-telemetry", "gpuTelemetry"), ("--no-server-metrics", "serverMetrics")):
        if arguments.switch(flag):
            settings[f"{section}.enabled"] = False
    for item in arguments.items("--gpu-telemetry"):
        if item.endswith(".csv"):
            settings["gpuTelemetry.metricsFile"] = item
        elif ":" in item:
            settings.setdefault("gpuTelemetry.urls", []).append(item)
        elif item.lower() != "dashboard":
            arguments.lose(f"--gpu-telemetry {item}", "the benchmark pod has no GPU of its own to read")
    for path in ("gpuTelemetry.urls", "serverMetrics.urls"):
        if path in settings:
            settings[path] = [url if "://" in url else f"http://{url}" for url in settings[path]]
    if streams := arguments.items("--stream"):
        for kind in ("metrics", "timing"):
            settings[f"otel.stream{kind.title()}Enabled"] = bool({kind, "default"} & set(streams))
    if "networkLatency.meanMs" in settings:
        settings["networkLatency.enabled"] = True
    for flags, level in (("--verbose -v", "DEBUG"), ("--extra-verbose -vv", "TRACE")):
        if arguments.switch(flags):
            settings["logging.level"] = level
    match arguments.text("--export-level --profile-export-level", "records"):
        case "raw":
            settings["artifacts.raw"] = True
        case "summary":
            arguments.notes.append("--export-level summary: the records are kept too, for the verdict")


def _read_search(arguments: Arguments, settings: Settings) -> None:
    if "--search-recipe" in arguments:
        arguments.values("--search-recipe")
        arguments.lose("--search-recipe", "see `aiperf-operator capacity`, or write a sweep")
    if limits := [_limit(text) for text in arguments.values("--search-sla")]:
        settings["/sweep.slaFilters"] = limits
    if not (dimensions := [_dimension(text) for text in arguments.values("--search-space")]):
        return
    objective = {key: arguments.text(f"--search-{key}") for key in ("metric", "stat", "direction")}
    settings["/sweep.type"], settings["/sweep.searchSpace"] = "adaptive_search", dimensions
    settings["/sweep.objectives"] = [{key: value for key, value in objective.items() if value}]
    for each in dimensions:
        if each["path"].rpartition(".")[2] == "rate":
            settings.setdefault("profiling.rate", each["lo"])


def _dimension(text: str) -> dict[str, Any]:
    if not (found := re.fullmatch(r"([^:]+):([^:,]+),([^:,]+)(?::(int|real))?", text)):
        raise invalid("--search-space: write it like concurrency:1,1000:int")
    low, high = (number(bound, "--search-space") for bound in found.group(2, 3))
    return {"path": found[1], "lo": low, "hi": high, "kind": found[4] or "real"}


def _limit(text: str) -> dict[str, Any]:
    match text.split(":"):
        case [tag, stat, op, threshold]:
            return {"metricTag": tag, "stat": stat, "op": op, "threshold": number(threshold, "--search-sla")}
    raise invalid("--search-sla: write it like time_to_first_token:p95:lt:200")


def _read_load(arguments: Arguments, settings: Settings, by_user: bool) -> None:
    pattern = _pattern(arguments, "--arrival-pattern --request-rate-mode")
    if arguments.switch("--fixed-schedule") or _replays(arguments, settings):
        settings["profiling.type"] = "fixed_schedule"
        if "profiling.startOffset" in settings:
            settings.setdefault("profiling.autoOffset", False)
    elif by_user:
        settings["profiling.type"] = "user_centric"
    elif settings.keys() & {"profiling.rate", "profiling.rateSeries.path"}:
        settings["profiling.type"] = pattern or ("gamma" if "profiling.smoothness" in settings else "poisson")
    elif pattern:
        arguments.notes.append("--arrival-pattern: not needed, as there is no --request-rate")
    if pattern := _pattern(arguments, "--warmup-arrival-pattern") or pattern:
        settings["warmup.type"] = pattern
    if not any(f"warmup.{stop}" in settings for stop in _STOPS):
        settings.pop("warmup.type", None)


def _pattern(arguments: Arguments, flags: str) -> str | None:
    pattern = (arguments.text(flags) or "").lower()
    if pattern and pattern not in (*_RATE_TYPES, "concurrency_burst"):
        raise invalid(f"{flags.split()[0]} must be one of {', '.join(_RATE_TYPES)}")
    return pattern if pattern in _RATE_TYPES else None


def _replays(arguments: Arguments, settings: Settings) -> bool:
    """The engine replays a trace on its own schedule, unasked, if the trace has one."""
    is_trace = re.search("trace|capture", settings.get("dataset.format", "")) and "dataset.path" in settings
    if arguments.switch("--no-fixed-schedule") or not is_trace or "scenario" in settings:
        return False
    try:
        with open(settings["dataset.path"], "rb") as file:
            return re.search(rb'"timestamp"|timestamp_start', file.read(2**20)) is not None
    except OSError:
        arguments.notes.append("the trace is not here to look at, so it is taken to have timestamps")
        return True


def _add_defaults(arguments: Arguments, settings: Settings) -> None:
    if not settings.keys() & {"model", "models"}:
        raise invalid("the command names no model; add --model")
    settings.setdefault("endpoint.urls", ["http://localhost:8000"])
    settings.setdefault("profiling.type", "concurrency")
    is_synthetic = settings.setdefault("dataset.type", "synthetic") == "synthetic"
    if is_synthetic and settings.get("endpoint.type") not in ("audio_transcription", "image_retrieval"):
        settings.setdefault("dataset.prompts.isl.mean", 550)
    for shape in ("turns", "turnDelay"):
        if f"dataset.{shape}.stddev" in settings:
            settings.setdefault(f"dataset.{shape}.mean", 1 if shape == "turns" else 0)
    if count := settings.get("profiling.sessions", settings.get("profiling.requests")):
        settings.setdefault("dataset.entries", max(count) if isinstance(count, Swept) else count)
    if "profiling.duration" in settings:
        settings.setdefault("profiling.gracePeriod", 30)
    elif not count and settings["profiling.type"] != "fixed_schedule":
        settings["profiling.requests"] = 10
    _complete_warmup(arguments, settings)


def _complete_warmup(arguments: Arguments, settings: Settings) -> None:
    """A warm-up has the measured load, except where its own flags say otherwise."""
    if not any(f"warmup.{stop}" in settings for stop in _STOPS):
        for path in [path for path in settings if path.startswith("warmup.")]:
            del settings[path]
            arguments.notes.append(f"{path}: not needed, as no flag gives the warm-up a length")
        return
    for key in _TAKEN_BY_WARMUP:
        value = settings.get(f"profiling.{key}")
        is_users_rate = key.startswith("rate") and settings["profiling.type"] == "user_centric"
        if (
            value is not None
            and not is_users_rate
            and not (key == "concurrency" and isinstance(value, Swept))
        ):
            settings.setdefault(f"warmup.{key}", value[0] if isinstance(value, Swept) else value)
    if "warmup.rate" not in settings:
        settings["warmup.type"] = "concurrency"
    elif settings.setdefault("warmup.type", "poisson") == "gamma" and "profiling.smoothness" in settings:
        settings["warmup.smoothness"] = settings["profiling.smoothness"]


def _tidy_sweep(arguments: Arguments, settings: Settings) -> None:
    if "/sweep.searchSpace" in settings or any(isinstance(value, Swept) for value in settings.values()):
        return
    for path in [path for path in settings if path.startswith("/sweep.")]:
        del settings[path]
        arguments.notes.append(f"{path[1:]}: not needed, as nothing is swept")
