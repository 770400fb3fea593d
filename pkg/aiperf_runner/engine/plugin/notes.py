"""What the runner and the plugin tell each other: settings one way, and lines of JSON in a file the other."""

import json
from dataclasses import asdict, dataclass
from typing import Any

SETTINGS_VARIABLE = "AIPERF_RUNNER_PLUGIN"

Note = dict[str, Any]  # a WorkerHealth, or the record of an unfinished request


@dataclass(frozen=True)
class Settings:
    notes_file: str
    exact_lengths: bool
    either_length_field: bool


@dataclass
class WorkerHealth:
    """Of one process, so far."""

    worker: str
    trouble: str = ""  # why some answers were not checked
    resent: int = 0  # requests that met a connection which the server had closed
    lag_seconds: float = 0  # how late its timers fired while it measured, in all
    lag_samples: int = 0


def write_note(settings: Settings, note: WorkerHealth | Note) -> None:
    line = json.dumps(asdict(note) if isinstance(note, WorkerHealth) else note) + "\n"
    with open(settings.notes_file, "ab", buffering=0) as file:  # one write, so workers' lines never mix
        file.write(line.encode())
