"""A copy of the index in the bucket. Without one, each new pod would have to read every record."""

from pathlib import Path
from tempfile import TemporaryDirectory

import structlog

from aiperf_operator.store.bucket import Bucket, StoreError, chunks_of
from aiperf_operator.store.index import RunIndex

log = structlog.get_logger()

COPY, STATE = "index/copy.sqlite", "index/state"
CURRENT, BEHIND = b"current", b"behind"


class IndexCopy:
    """It only saves time, so failing to save or restore it is no error. A volume keeps the index itself."""

    def __init__(self, bucket: Bucket, index: RunIndex) -> None:
        self._bucket, self._index = bucket, index
        self._is_needed = bucket.folder is None
        self._was_tried = False
        self._state: bytes | None = None  # as the bucket has it, once that is known

    async def restore(self) -> bool:
        """Whether the index now holds every write. If not, it may still hold most of them."""
        if self._was_tried or not self._is_needed:  # a second try would bring the same damage back
            return False
        self._was_tried = True
        try:
            state = await self._bucket.get(STATE)
            await self._index.replace_with(self._bucket.stream(COPY))
            is_whole = self._index.open()
        except (StoreError, OSError) as error:
            log.info("No copy of the index was restored", cause=str(error))
            return False
        self._state = state if is_whole else None
        return self._state == CURRENT

    async def outdate(self) -> None:
        """Before a record changes, so that after a crash the copy is not taken at its word."""
        if self._is_needed and self._state != BEHIND:
            await self._set(BEHIND)

    async def save(self, *, is_final: bool) -> None:
        """`is_final` if this process will change no more records."""
        if not self._is_needed or self._state == CURRENT:
            return
        try:
            await self.outdate()
            with TemporaryDirectory() as folder:
                await self._index.copy_to(file := Path(folder, "copy"))
                await self._bucket.put(COPY, chunks_of(file))
            if is_final:
                await self._set(CURRENT)
        except (StoreError, OSError) as error:
            log.warning("Cannot save a copy of the index, so the next start is slower", error=str(error))

    async def _set(self, state: bytes) -> None:
        await self._bucket.put(STATE, state)
        self._state = state
