"""Runs NVIDIA's searches in the engine's own environment, and keeps their results."""

import logging
import pickle
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hack.bench.capacity import adaptive_scale, nvidia_planners
from hack.bench.capacity.cases import Case, Result

PLANNERS = ("monotonic_sla", "smooth_isotonic")
ADAPTIVE_SCALE = "adaptiveScale"


@contextmanager
def engine(python: Path) -> Iterator[Callable[[str, Case], Result]]:
    """One process answers every question, as importing the engine takes seconds."""
    command = [str(python), "-m", "hack.bench.capacity.rivals"]
    root = Path(__file__).parents[3]
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def ask(name: str, case: Case) -> Result:
            assert process.stdin
            assert process.stdout
            pickle.dump((name, case), process.stdin)
            process.stdin.flush()
            result: Result = pickle.load(process.stdout)
            return result

        yield ask


def _answer() -> None:
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        name, case = pickle.load(sys.stdin.buffer)
        result = adaptive_scale.search(case) if name == ADAPTIVE_SCALE else nvidia_planners.search(name, case)
        pickle.dump(result, answers)
        answers.flush()


if __name__ == "__main__":
    _answer()
