"""From the flags of `capacity` to the AIPerfSweep that answers them."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import yaml

from aiperf_operator.api.metrics import better, default_stat
from aiperf_operator.api.names import API_VERSION
from aiperf_operator.cli.errors import CommandError, ExitCode
from aiperf_operator.cli.manifest import check_text
from aiperf_operator.cli.output.display import say
from aiperf_runner.measure.compute import HEADLINE
from aiperf_runner.measure.requests import ITL, LATENCY, TTFT
from controller_runtime import Object

SHORT_NAMES = {"ttft": TTFT, "itl": ITL, "tpot": ITL, "e2e": LATENCY, "latency": LATENCY}
MAX_PROBES = 40
LOWEST_RATE = 0.05
_LIMIT = re.compile(
    r"(?P<metric>\w+)\s*(?:[:.]\s*(?P<stat>\w+))?\s*(?P<sign><=?|>=?)\s*(?P<number>\d*\.?\d+)\s*(?P<unit>ms|s)?"
)
_OPS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


@dataclass(frozen=True)
class Question:
    url: str
    model: str
    sla: list[Object]  # as slaFilters
    isl: int
    osl: int
    load: Literal["users", "rate"]
    most: int
    budget_seconds: int | None
    tokenizer: str | None
    api_key_secret: str | None
    server: Object | None = None  # the copies to measure
    price: float | None = None  # of one replica, for an hour


def parse_sla(texts: Iterable[str]) -> list[Object]:
    return [_parse_limit(part.strip()) for text in texts for part in text.split(",") if part.strip()]


def manifest(question: Question, name: str | None, image: str | None, namespace: str | None) -> Object:
    """Checked as `validate` would. Its phase has no length, so that the search sizes each probe."""
    if question.load == "users":
        phase, space = {"type": "concurrency"}, {"path": "concurrency", "lo": 1, "kind": "int"}
    else:
        phase, space = {"type": "poisson"}, {"path": "rate", "lo": LOWEST_RATE, "kind": "real"}
    search = {
        "type": "adaptive_search",
        "planner": "monotonic_sla",
        "searchSpace": [space | {"hi": question.most}],
        "slaFilters": question.sla,
        "objectives": [{"metric": "output_token_throughput", "direction": "maximize"}],
        "maxIterations": MAX_PROBES,
        "budgetSeconds": question.budget_seconds,
    }
    endpoint: Object = {"urls": [question.url], "streaming": True}
    benchmark = {
        "model": question.model,
        "endpoint": endpoint,
        "tokenizer": {"name": question.tokenizer or question.model},
        "dataset": {"prompts": {"isl": question.isl, "osl": question.osl}},
        "profiling": {**phase, str(space["path"]): 1},
    }
    spec = _given(
        {"image": image, "server": question.server, "sweep": _given(search), "benchmark": benchmark}
    )
    if question.price:
        spec["cost"] = {"perReplicaHour": question.price}
    if question.api_key_secret:
        endpoint["apiKey"] = "${API_KEY}"
        spec["podTemplate"] = {"env": [{"name": "API_KEY", "valueFrom": _secret(question.api_key_secret)}]}
    metadata = _given({"name": name, "generateName": None if name else "capacity-", "namespace": namespace})
    sweep = {"apiVersion": API_VERSION, "kind": "AIPerfSweep", "metadata": metadata, "spec": spec}
    for warning in check_text(as_yaml(sweep)).warnings:
        say(warning.describe("warning"))
    return sweep


def as_yaml(sweep: Object) -> str:
    return yaml.safe_dump(sweep, sort_keys=False, default_flow_style=None, width=110)


def _parse_limit(text: str) -> Object:
    if (found := _LIMIT.fullmatch(text.lower())) is None:
        raise _invalid(f"--sla: cannot read {text!r}; write it like ttft:p95<500, in quotes")
    metric = SHORT_NAMES.get(found["metric"], found["metric"])
    if better(metric) is None:
        near = difflib.get_close_matches(metric, [*SHORT_NAMES, *HEADLINE], 1)
        advice = f"did you mean {near[0]}?" if near else f"use {', '.join(SHORT_NAMES)} or a metric's tag"
        raise _invalid(f"--sla: {metric} is not a metric to set a limit on; {advice}")
    if found["unit"] and not re.search("latency$|^time_to_", metric):
        raise _invalid(f"--sla: {metric} is not a time; leave out the {found['unit']}")
    threshold = float(found["number"]) * (1000 if found["unit"] == "s" else 1)
    stat = found["stat"] or default_stat(metric)
    return {"metricTag": metric, "stat": stat, "op": _OPS[found["sign"]], "threshold": threshold}


def _secret(reference: str) -> Object:
    name, _, key = reference.partition(":")
    if not (name and key):
        raise _invalid("--api-key-secret: write the Secret's name and its key, as NAME:KEY")
    return {"secretKeyRef": {"name": name, "key": key}}


def _given(fields: Object) -> Object:
    return {name: value for name, value in fields.items() if value is not None}


def _invalid(message: str) -> CommandError:
    return CommandError(message, ExitCode.INVALID)
