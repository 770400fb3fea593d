"""Keeps a sweep's ledger in ConfigMaps that the sweep owns.

Each entry is one key, numbered from zero. A ConfigMap takes entries until it is full, so a write costs the
same at any length. Every write is atomic and locked, so a deposed leader cannot fork the history.
"""

from typing import Self

from aiperf_operator.api import names
from aiperf_operator.controllers.sweep.threads import in_thread
from aiperf_operator.kinds import AIPERF_SWEEP
from aiperf_operator.sweep.ledger import Entry, decode, encode
from aiperf_operator.sweep.plan import Plan
from aiperf_operator.sweep.progress import Progress
from controller_runtime import Client, Selection
from controller_runtime.kinds import CONFIG_MAP
from controller_runtime.meta import Object, controller_reference, is_controlled_by, key_of, status_of, uid_of
from controller_runtime.rbac import Rule

RBAC = (Rule(CONFIG_MAP, "list create patch"),)

LEDGER_LABEL = f"{names.GROUP}/ledger"
CHUNK_BYTES = 64 * 1024


class LedgerDamaged(Exception):
    """Part of the history is gone or unreadable, so nobody can tell which runs were made."""


class Ledger:
    def __init__(self, client: Client, sweep: Object) -> None:
        self._client = client
        self._sweep = sweep
        self._length = 0
        self._last_chunk: Object | None = None

    @classmethod
    async def open(cls, client: Client, sweep: Object, plan: Plan) -> tuple[Self, Progress]:
        """The ledger, and what its entries add up to. Raises LedgerDamaged and LaterFormat."""
        selection = Selection(key_of(sweep).namespace, f"{LEDGER_LABEL}={uid_of(sweep)}")
        listed = await client.list(CONFIG_MAP, selection)
        chunks = [chunk for chunk in listed if is_controlled_by(chunk, uid_of(sweep)) and chunk.get("data")]
        texts = {key: text for chunk in chunks for key, text in chunk["data"].items()}
        keys = [_key(number) for number in range(len(texts))]
        if missing := next((key for key in keys if key not in texts), None):
            raise LedgerDamaged(f"entry {int(missing)} is missing")
        ledger = cls(client, sweep)
        ledger._length = len(keys)
        ledger._last_chunk = next((chunk for chunk in chunks if keys[-1] in chunk["data"]), None)
        progress = await in_thread(_replay, plan, [texts[key] for key in keys])
        # The ledger is written before the status, so it holds at least as many runs.
        if len(progress.runs) < (shown := sum(status_of(sweep).get("runStates", {}).values())):
            raise LedgerDamaged(f"it holds {len(progress.runs)} of {shown} runs")
        return ledger, progress

    async def append(self, entries: list[Entry]) -> None:
        """After an error the ledger may or may not hold them: open it again."""
        texts = [encode(entry) for entry in entries]
        while texts:
            data: dict[str, str] = {}
            while texts and _size(data) < CHUNK_BYTES:
                data[_key(self._length + len(data))] = texts.pop(0)
            await self._write(data)
            self._length += len(data)

    async def _write(self, data: dict[str, str]) -> None:
        chunk = self._last_chunk
        if chunk is not None and _size(chunk["data"]) < CHUNK_BYTES:
            self._last_chunk = await self._client.patch(CONFIG_MAP, chunk, {"data": data}, lock=True)
            return
        (namespace, name), uid = key_of(self._sweep), uid_of(self._sweep)
        metadata = {
            "namespace": namespace,
            "name": names.derived_name(name, f"-ledger-{uid[:8]}-{self._length}"),
            "labels": {LEDGER_LABEL: uid, names.SWEEP_LABEL: name},
            "ownerReferences": [controller_reference(AIPERF_SWEEP, self._sweep)],
        }
        self._last_chunk = await self._client.create(CONFIG_MAP, {"metadata": metadata, "data": data})


def _replay(plan: Plan, texts: list[str]) -> Progress:
    progress = Progress(plan)
    try:
        progress.apply([decode(text) for text in texts])
    except (ValueError, LookupError, TypeError) as error:
        raise LedgerDamaged(f"an entry is unreadable or out of place: {error}") from error
    return progress


def _key(number: int) -> str:
    return f"{number:06d}"


def _size(data: dict[str, str]) -> int:
    return sum(map(len, data.values()))
