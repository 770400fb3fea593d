"""Keeps on disk what takes minutes and does not depend on the product: truths, and the others' results."""

import hashlib
import os
import pickle
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

from hack.bench.capacity.cases import TYPICAL, Case, Kind, case_of
from hack.mock_server.drawn import draw_server
from hack.tools import cache_dir

T = TypeVar("T")

_HACK = Path(__file__).parents[2]
_MODEL = (
    *(f"mock_server/{name}.py" for name in ("scheduler", "virtual", "truth", "drawn")),
    "bench/capacity/cases.py",
)


def drawn_case(seed: int, kind: Kind) -> Case:
    drawn = cached(f"server-{seed}", lambda: draw_server(seed))
    return cached(f"{kind}-{seed}", lambda: case_of(drawn, kind, seed))


def typical_case(row: int, kind: Kind) -> Case:
    return cached(f"{kind}-typical-{row}", lambda: case_of(TYPICAL[row], kind, row))


def cached(name: str, compute: Callable[[], T]) -> T:
    path = _folder() / name
    if not path.exists():
        unfinished = path.with_suffix(f".{os.getpid()}")
        unfinished.write_bytes(pickle.dumps(compute()))
        unfinished.replace(path)
    found: T = pickle.loads(path.read_bytes())
    return found


@cache
def _folder() -> Path:
    """A change to the model starts a new one."""
    digest = hashlib.sha256(b"".join((_HACK / name).read_bytes() for name in _MODEL)).hexdigest()
    folder = cache_dir() / "capacities" / digest[:12]
    folder.mkdir(parents=True, exist_ok=True)
    return folder
