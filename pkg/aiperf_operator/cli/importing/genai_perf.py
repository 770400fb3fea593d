"""Translates the flags of `genai-perf profile`, from which most of AIPerf's come."""

from aiperf_operator.cli.importing import aiperf
from aiperf_operator.cli.importing.arguments import Arguments, invalid, number
from aiperf_operator.cli.importing.settings import Settings

_RENAMED = {
    "-g": "--goodput",
    "--session-concurrency": "--concurrency",
    "--server-metrics-url --server-metrics-urls": "--gpu-telemetry",  # these are DCGM exporters
}
_ENDPOINT_TYPES = {"vision": "chat", "multimodal": "chat", "rankings": "nim_rankings"}
_WINDOWS = 3  # that must agree before Perf Analyzer stops


def translate(arguments: Arguments) -> Settings:
    arguments.rename(_RENAMED)
    arguments.drop("--generate-plots --checkpoint-dir --enable-checkpointing", aiperf.RESULTS_ARE_STORED)
    arguments.drop("--verbose -v", aiperf.NO_CONSOLE)
    arguments.drop("--max-threads", "the operator sizes the load generator")
    arguments.drop("--stability-percentage -s", "a run is judged on its steady window")
    kind = arguments.text("--endpoint-type", "kserve") or ""
    if kind in ("kserve", "triton_generate") or arguments.text("--service-kind", "openai") != "openai":
        raise invalid("Triton's own protocols have no equal; give --endpoint-type chat or completions")
    arguments.drop("--backend", "only Triton's own protocols need it")
    arguments.put("--endpoint-type", _ENDPOINT_TYPES.get(kind, kind))
    if path := arguments.text("--endpoint"):
        arguments.put("--endpoint", f"/{path.lstrip('/')}")
    if "--request-rate" in arguments:
        arguments.put("--arrival-pattern", arguments.text("--request-distribution", "constant"))
    if arguments.switch("--output-tokens-mean-deterministic"):
        arguments.put("--extra-inputs", "ignore_eos:true")
    if "--num-prefix-prompts" in arguments and "--prefix-prompt-length" not in arguments:
        arguments.put("--prefix-prompt-length", 100)
    _read_input(arguments)
    _read_length(arguments)
    return aiperf.translate(arguments)


def _read_input(arguments: Arguments) -> None:
    source = arguments.text("--input-file") or ""
    if source.startswith("payload:"):
        arguments.put("--input-file", source.removeprefix("payload:"))
        arguments.put("--custom-dataset-type", "mooncake_trace")
    elif source.startswith("synthetic:"):
        arguments.lose("--input-file synthetic:")
    elif source:
        arguments.put("--input-file", source)


def _read_length(arguments: Arguments) -> None:
    if interval := arguments.text("--measurement-interval -p"):
        milliseconds = number(interval, "--measurement-interval")
        if isinstance(milliseconds, str):
            raise invalid("--measurement-interval: write its milliseconds out")
        arguments.put("--benchmark-duration", _WINDOWS * milliseconds / 1000)
        arguments.notes.append(f"--measurement-interval: the run lasts {_WINDOWS} of them")
    elif "--request-count --num-requests --num-sessions --custom-dataset-type" not in arguments:
        arguments.put("--concurrency", users := arguments.text("--concurrency"))
        arguments.put("--request-count", max(10, 2 * int(users)) if users and users.isdigit() else None)
