"""The time that reconcilers go by."""

import time
from collections.abc import Callable


class Clock:
    """Unix time. A test may move it; it goes on ticking from there, as the apiserver's clock does."""

    def __init__(self, source: Callable[[], float] = time.time) -> None:
        self._source = source
        self._offset = 0.0
        self.on_advance: list[Callable[[float], None]] = []

    def now(self) -> float:
        return self._source() + self._offset

    def advance(self, seconds: float) -> None:
        """Also brings every delayed reconcile forward. Leases, watches and timeouts keep real time."""
        self._offset += seconds
        for listener in self.on_advance:
            listener(seconds)

    def set(self, when: float) -> None:
        self.advance(when - self.now())
