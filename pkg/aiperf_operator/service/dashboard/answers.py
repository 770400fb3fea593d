"""The answers of stored sweeps, for a list. Each is read from its aggregate once."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from aiperf_operator.report.answer import sweep_answer
from aiperf_operator.store.record import AGGREGATE, RunEntry, RunKey
from aiperf_operator.store.runs import RunStore

REMEMBERED = 2000
MAX_BYTES = 4 * 2**20
# What a list has no time to read is there when it next updates itself.
PATIENCE_SECONDS = 0.5


class SweepAnswers:
    def __init__(self, store: RunStore) -> None:
        self._store = store
        self._known: dict[tuple[RunKey, float | None], str] = {}

    async def of(self, entries: Sequence[RunEntry]) -> dict[RunKey, str]:
        deadline, found = time.monotonic() + PATIENCE_SECONDS, {}
        for entry in (each for each in entries if each.kind == "sweep"):
            version = entry.key, entry.committed_at
            if version not in self._known and time.monotonic() < deadline:
                self._known[version] = await self._read(entry)
            found[entry.key] = self._known.get(version, "")
        for oldest in list(self._known)[:-REMEMBERED]:
            del self._known[oldest]
        return found

    async def _read(self, entry: RunEntry) -> str:
        """Empty if it cannot be read; the sweep's own page then says why."""
        with suppress(FileNotFoundError, ValueError):
            record = await self._store.record(entry.key)
            if (file := record.file(AGGREGATE)) and file.size <= MAX_BYTES:
                _, data = await self._store.sweep_file(entry.key, AGGREGATE)
                sweep = await asyncio.to_thread(record.sweep, data)
                phase = sweep.phase if entry.verdict else "Deleted"
                answer = await asyncio.to_thread(sweep_answer, sweep, sweep.objectives[0], phase, sweep.error)
                return answer.headline
        return ""
