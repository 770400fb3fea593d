"""Records Events without making the caller wait. Repeats fold into a series."""

import asyncio
import socket
import time
from contextlib import suppress
from dataclasses import dataclass

import structlog

from controller_runtime.client import Client
from controller_runtime.errors import AlreadyExists, ApiError, KubernetesError
from controller_runtime.kinds import EVENT
from controller_runtime.meta import Key, Kind, Object, format_time, key_of, uid_of

log = structlog.get_logger()

QUEUE_SIZE = 20_000
TRIES = 12
RETRY_SECONDS = 10.0
SERIES_IDLE_SECONDS = 6 * 60.0
MAX_SERIES = 4096  # past this the oldest is closed, and a repeat of it starts a new one
MAX_NOTE_BYTES = 1024

_Identity = tuple[str, str, bool]  # the object's UID, the reason, and whether it is a warning


@dataclass(slots=True)
class _Series:
    key: Key  # of its Event
    last_seen: float
    count: int = 1
    count_sent: int = 1


class EventRecorder:
    def __init__(self, client: Client, controller: str) -> None:
        self._client = client
        self._controller = controller
        self._instance = f"{controller}-{socket.gethostname()}"[:128]
        self._queue = asyncio.Queue[Object](QUEUE_SIZE)
        self._series: dict[_Identity, _Series] = {}

    def record(self, kind: Kind, obj: Object, reason: str, message: str, *, warning: bool = False) -> None:
        """Events on one object with one reason and type are repeats, whatever their message."""
        now = time.time()
        namespace, name = key_of(obj)
        identity = (uid_of(obj), reason, warning)
        if series := self._series.get(identity):
            series.count += 1
            series.last_seen = now
            if series.count == 2:  # later repeats are sent when the series is next reviewed
                self._send_count(series)
            return
        if len(self._series) == MAX_SERIES:
            self._send_count(self._series.pop(next(iter(self._series))))
        series = _Series(Key(namespace or "default", f"{name[:230]}.{time.time_ns():x}"), now)
        self._series[identity] = series
        regarding = {"apiVersion": kind.api_version, "kind": kind.kind, "name": name, "uid": uid_of(obj)}
        event = {
            "metadata": series.key._asdict(),
            "eventTime": format_time(now, micro=True),
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "action": reason,
            "note": message.encode()[:MAX_NOTE_BYTES].decode(errors="ignore"),
            "regarding": {**regarding, "namespace": namespace},
            "reportingController": self._controller,
            "reportingInstance": self._instance,
        }
        self._enqueue(event)

    async def run(self) -> None:
        """One at a time, so that they keep their order and a burst's real work goes ahead of them."""
        while True:
            await self._send(await self._queue.get())
            self._queue.task_done()

    async def flush(self, timeout: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._queue.join(), timeout)

    async def review_series(self) -> None:
        """Sends the counts that have grown, and closes the series that have gone quiet."""
        while True:
            await asyncio.sleep(SERIES_IDLE_SECONDS)
            for identity, series in list(self._series.items()):
                self._send_count(series)
                if time.time() - series.last_seen > SERIES_IDLE_SECONDS:
                    del self._series[identity]

    def _send_count(self, series: _Series) -> None:
        if series.count == series.count_sent:
            return
        series.count_sent = series.count
        seen = {"count": series.count, "lastObservedTime": format_time(series.last_seen, micro=True)}
        self._enqueue({"metadata": series.key._asdict(), "series": seen})

    def _enqueue(self, event: Object) -> None:
        try:
            self._queue.put_nowait(event)
        except asyncio.QueueFull:
            log.warning("Dropped an Event, as too many are waiting", name=event["metadata"]["name"])

    async def _send(self, event: Object) -> None:
        for _ in range(TRIES):
            try:
                if "series" in event:
                    path, media = EVENT.path(*key_of(event)), "application/merge-patch+json"
                    await self._client.request("PATCH", path, body=event, content_type=media)
                else:
                    await self._client.create(EVENT, event)
                return
            except AlreadyExists:
                return
            except KubernetesError as error:
                if isinstance(error, ApiError) and error.code < 500 and error.code != 429:
                    log.debug("The apiserver refused an Event", error=str(error))
                    return
                await asyncio.sleep(RETRY_SECONDS)
