"""How much load a run or a variation had: so many users, or so many requests a second."""

from dataclasses import dataclass

from aiperf_operator.api.errors import SpecError
from aiperf_operator.api.normalize import normalize_benchmark
from aiperf_runner.measure.figures import Json

_FIELDS = ("users", "rate", "concurrency")  # beside a rate, concurrency is only a cap


@dataclass(frozen=True, slots=True)
class Load:
    amount: float
    is_users: bool


def is_load(path: str) -> bool:
    return path.rpartition(".")[2] in _FIELDS


def load_among(values: Json) -> Load | None:
    """`values` are a phase's fields, or a variation's values by their paths."""
    numbers = {path.rpartition(".")[2]: each for path, each in values.items() if type(each) in (int, float)}
    return next((Load(numbers[field], field != "rate") for field in _FIELDS if field in numbers), None)


def load_in(spec: Json) -> Load | None:
    """None unless the spec has one measured phase, whose load is a plain number."""
    try:
        phases = normalize_benchmark(spec.get("benchmark") or {}).get("phases")
    except SpecError:
        return None
    if not isinstance(phases, list):
        return None
    measured = [each for each in phases if isinstance(each, dict) and each.get("kind") != "warmup"]
    if len(measured) != 1:
        return None
    load = load_among(measured[0])
    is_only_a_cap = load and load.is_users and measured[0].get("type") not in ("concurrency", "user_centric")
    return None if is_only_a_cap else load
