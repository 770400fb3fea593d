"""The engine's config file and environment."""

import copy
import importlib.util
import json
import math
import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from aiperf_runner.outcome import Failure, Reason
from aiperf_runner.plan import UPLOAD_SCHEME, Plan

Config = dict[str, Any]

# Large datasets and slow downloads outlast the engine's own five to ten minutes.
PREPARATION_SECONDS = 3600
CORPUS_TOKENS = 1_400_000  # about, in the text that synthetic prompts are cut from

# The user's `podTemplate.env` wins over these.
DEFAULT_ENVIRONMENT = {
    "AIPERF_WORKER_MIN_ALIVE_FRACTION": "1",  # else a lost worker lowers the load, or hangs the run
    "AIPERF_DATASET_CONFIGURATION_TIMEOUT": str(PREPARATION_SECONDS),
    "AIPERF_DATASET_PUBLIC_DATASET_TIMEOUT": str(PREPARATION_SECONDS),
    "AIPERF_SERVICE_PROFILE_CONFIGURE_TIMEOUT": str(PREPARATION_SECONDS),
    "AIPERF_SERVICE_REGISTRATION_TIMEOUT": "300",
    "AIPERF_SERVICE_REGISTRATION_MAX_ATTEMPTS": "301",
    "AIPERF_API_SERVER_POST_COMPLETE_GRACE": "0",
    "AIPERF_GPU_DEFAULT_DCGM_ENDPOINTS": "[]",  # else it also reads whatever GPUs localhost exports
    "USER": "aiperf",  # an arbitrary UID has no passwd entry to take a name from
}


def environment(plan: Plan, inherited: Mapping[str, str]) -> dict[str, str]:
    result = {**DEFAULT_ENVIRONMENT, **inherited, "COLUMNS": "20000", "PYTHONUNBUFFERED": "1"}
    for name in set(plan.secret_variables) & set(result):
        result[name] = result[name].rstrip(
            "\r\n"
        )  # `echo key | base64` leaves one, and no header may hold it
    if plan.digest_latencies and importlib.util.find_spec("crick"):  # optional after AIPerf 0.13.0
        result.setdefault("AIPERF_METRICS_LIST_BACKEND", "tdigest")
    # Without these the engine never tries the Kubernetes API, for which the pod has no token.
    for name in ("KUBERNETES_SERVICE_HOST", "AIPERF_JOB_ID"):
        result.pop(name, None)
    if not plan.fleet:
        result["AIPERF_NAMESPACE"] = plan.namespace  # for `userFiles`
    # With these the engine cannot load a tokenizer from a folder.
    tokenizer = str((plan.config["benchmark"].get("tokenizer") or {}).get("name", "-"))
    if tokenizer.startswith(UPLOAD_SCHEME) or Path(tokenizer).is_dir():
        for name in ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"):
            result.pop(name, None)
    return result


def prepare(plan: Plan, variables: Mapping[str, str], artifacts: Path) -> Config:
    """The plan's config with what only the pod knows: its folder, its credentials and its seed."""
    config = copy.deepcopy(plan.config)
    benchmark = config["benchmark"]
    # The verdict needs both files, whether or not the user wants them kept.
    benchmark.setdefault("artifacts", {}).update(dir=str(artifacts), summary=["json"], records=["jsonl"])
    scraping = benchmark.get("serverMetrics")
    has_secrets = plan.secret_variables or plan.secret_paths
    if has_secrets and isinstance(scraping, dict) and isinstance(scraping.get("formats"), list):
        # Parquet holds the whole config, encoded so that no secret in it could be masked.
        scraping["formats"] = list(
            dict.fromkeys("jsonl" if str(each).lower() == "parquet" else each for each in scraping["formats"])
        )
    if plan.fresh_seed:
        config["randomSeed"] = secrets.randbits(32)
    # `aiperf profile` itself ignores the variables by which NVIDIA's operator injects credentials.
    endpoint = benchmark["endpoint"]
    stand_in = variables.get("OPENAI_API_KEY") if endpoint.get("apiKey") == "<redacted>" else None
    if key := variables.get("AIPERF_INJECTED_API_KEY") or stand_in:
        endpoint["apiKey"] = key
    if headers := _injected(variables, "AIPERF_INJECTED_HEADERS", dict, "object"):
        replaced = {name.lower() for name in headers}
        kept = {name: v for name, v in endpoint.get("headers", {}).items() if name.lower() not in replaced}
        endpoint["headers"] = kept | headers
    if urls := _injected(variables, "AIPERF_INJECTED_ENDPOINT_URLS", list, "list"):
        endpoint["urls"] = urls
    return config


def _injected(variables: Mapping[str, str], name: str, shape: type, word: str) -> Any:
    if not variables.get(name):
        return None
    try:
        value = json.loads(variables[name])
    except ValueError:
        value = None
    if not isinstance(value, shape):
        raise Failure(Reason.CONFIG_REJECTED, f"the Secret behind {name} must hold a JSON {word} of strings")
    return value


def needs_rendering(config: Config) -> bool:
    """Whether the runner must ask the engine what the few fields that it reads expand to."""
    parts = [
        config["benchmark"].get(part)
        for part in ("endpoint", "models", "slos", "serverMetrics", "gpuTelemetry")
    ]
    parts.append(config["benchmark"]["artifacts"].get("prefix"))
    return re.search(r"\$\{|\{\{|\{%", json.dumps(parts)) is not None


def slos(config: Config) -> dict[str, float]:
    """Without those that are still templates."""
    found = {}
    for tag, threshold in (config["benchmark"].get("slos") or {}).items():
        with suppress(ValueError):
            found[tag] = float(threshold)
    return found


def to_yaml(value: Any) -> str:
    """JSON is not enough: the engine's YAML 1.1 parser reads `1e-05` as text, and splits surrogate pairs."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"? {to_yaml(key)} : {to_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(to_yaml, value)) + "]"
    if isinstance(value, str):
        return '"' + re.sub(r'[^ -~]|["\\]', lambda found: f"\\U{ord(found[0]):08x}", value) + '"'
    if isinstance(value, float):
        return f"{value:.17e}" if math.isfinite(value) else str(value).replace("inf", ".inf")
    return json.dumps(value)
