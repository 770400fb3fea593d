"""The runner's end of the plugin: installs it for this pod's engine, and collects what it notes."""

import importlib.util
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import aiperf_runner
from aiperf_runner.engine.plugin.notes import SETTINGS_VARIABLE, Note, Settings, WorkerHealth
from aiperf_runner.plan import Plan

MIN_LAG_SAMPLES = 40  # two seconds; in a shorter run one hiccup would weigh too much
_NAME = "aiperf_runner_plugin"
_REPLACED = "class: aiperf.transports.aiohttp_transport:AioHttpTransport"
_HTTP = {
    "class": "aiperf_runner.engine.plugin.transport:Transport",
    "description": "HTTP, with each answer checked",
    "priority": 1,
    "metadata": {"transport_type": "http", "url_schemes": ["http", "https"]},
}
_FILES = {
    f"{_NAME}/plugins.yaml": json.dumps({"schema_version": "1.0", "transport": {"http": _HTTP}}),
    f"{_NAME}-1.dist-info/METADATA": f"Name: {_NAME}\nVersion: 1\n",
    f"{_NAME}-1.dist-info/entry_points.txt": f"[aiperf.plugins]\n{_NAME} = {_NAME}:plugins.yaml\n",
}


class Plugin:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._notes = folder / "notes.jsonl"
        self._offset = 0
        folder.mkdir()
        self._notes.touch()

    def install(self, plan: Plan, variables: Mapping[str, str]) -> dict[str, str]:
        """Returns the variables that make the engine load it, or no variables if it would not fit."""
        engine = importlib.util.find_spec("aiperf")
        registry = Path((engine and engine.origin) or "").parent / "plugin" / "plugins.yaml"
        if not registry.is_file() or _REPLACED.encode() not in registry.read_bytes():
            return {}
        for name, text in _FILES.items():
            (self._folder / name).parent.mkdir(exist_ok=True)
            (self._folder / name).write_text(text)
        settings = Settings(str(self._notes), plan.exact_lengths, plan.either_length_field)
        paths = [variables.get("PYTHONPATH"), str(self._folder), str(Path(aiperf_runner.__file__).parents[1])]
        return {
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            SETTINGS_VARIABLE: json.dumps(asdict(settings)),
        }

    def new_notes(self) -> list[Note]:
        with self._notes.open("rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        notes = []
        for line in lines:
            with suppress(ValueError):  # torn by a full disk
                notes.append(json.loads(line))
        return notes


class Notebook:
    """The notes of every pod's workers, at the leader."""

    def __init__(self) -> None:
        self.unfinished: list[Note] = []
        self._workers: dict[str, WorkerHealth] = {}

    def add(self, note: Note) -> None:
        if "unfinished" in note:
            self.unfinished.append(note)
        else:
            self._workers[note["worker"]] = WorkerHealth(**note)

    @property
    def trouble(self) -> str:
        """Why some answers were not checked, if so."""
        troubles = [each.trouble for each in self._workers.values()]
        return max(troubles, default="the plugin does not fit this engine")

    @property
    def resent(self) -> int:
        return sum(each.resent for each in self._workers.values())

    @property
    def lag_ms(self) -> float:
        """How late the worst-off worker got to its work, on average."""
        lags = (each.lag_seconds / max(each.lag_samples, MIN_LAG_SAMPLES) for each in self._workers.values())
        return 1000 * max(lags, default=0)
