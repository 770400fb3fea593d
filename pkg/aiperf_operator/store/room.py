"""The account of runs that are under way: the room that each was promised, and what it has sent."""

from collections import defaultdict
from dataclasses import dataclass, field

from aiperf_operator.store.bucket import Bucket
from aiperf_operator.store.record import RunKey

# Never promised to a run, so that records can still be written on a volume that is filling up.
SPARE_BYTES = 32 * 2**20


@dataclass
class Upload:
    parts: dict[str, dict[int, int]] = field(default_factory=lambda: defaultdict(dict))  # file: offset: size
    count: int = 0
    size: int = 0

    def add(self, name: str, offset: int, size: int) -> None:
        if offset not in self.parts[name]:
            self.count += 1
        self.size += size - self.parts[name].get(offset, 0)
        self.parts[name][offset] = size

    def chain(self, name: str, limit: int | None = None) -> tuple[list[int], int]:
        """The offsets of the parts that follow each other from the start, and their size in all."""
        offsets, end, parts = [], 0, self.parts.get(name, {})
        while parts.get(end) and (limit is None or end < limit):
            offsets.append(end)
            end += parts[end]
        return offsets, end


class Room:
    def __init__(self, bucket: Bucket, max_run_bytes: int) -> None:
        self.max_run_bytes = max_run_bytes
        self.uploads: dict[RunKey, Upload] = {}
        self.promised: dict[RunKey, int] = {}
        self._bucket = bucket

    def for_a_new_run(self) -> int:
        free = self._bucket.free_bytes()
        if free is None:
            return self.max_run_bytes
        return min(max(free - self._owed() - SPARE_BYTES, 0), self.max_run_bytes)

    def used_share(self) -> float | None:
        """Of the volume, with what is set aside. None for a bucket."""
        space = self._bucket.space()
        return space and min((space.used + self._owed()) / max(space.used + space.free, 1), 1)

    def fits(self, size: int, spare: float = SPARE_BYTES) -> bool:
        free = self._bucket.free_bytes()
        return free is None or free - size >= spare

    def release(self, key: RunKey) -> None:
        self.uploads.pop(key, None)
        self.promised.pop(key, None)

    def _owed(self) -> int:
        arrived = {key: upload.size for key, upload in self.uploads.items()}
        return sum(max(size - arrived.get(key, 0), 0) for key, size in self.promised.items())
