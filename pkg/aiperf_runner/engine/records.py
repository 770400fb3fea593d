"""The one reader of the engine's per-request records: in the pod, in the results service and in commands."""

import io
import json
from collections.abc import Callable, Collection, Iterator
from typing import Any

from aiperf_runner.measure.requests import CHUNK_GAPS, Ending, Request

MAX_LINE_BYTES = 32 * 2**20

Record = dict[str, Any]


class RecordReader:
    """`feed` takes the file's bytes in pieces of any size. Requests get the values of `metrics`."""

    def __init__(self, metrics: Collection[str], decode: Callable[[bytes], Record] = json.loads) -> None:
        self.unreadable = 0  # lines
        self.units: dict[str, str] = {}
        self._metrics = metrics
        self._decode = decode
        self._unfinished = b""

    def feed(self, chunk: bytes) -> Iterator[Request]:
        for piece in io.BytesIO(chunk):  # unlike `split`, this never holds a second copy of the chunk
            if piece.endswith(b"\n"):
                line, self._unfinished = self._unfinished + piece, b""
                try:
                    yield self._request(self._decode(line))
                except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                    self.unreadable += bool(line.strip())
            elif len(self._unfinished) < MAX_LINE_BYTES:  # a longer line is cut, and so counts as unreadable
                self._unfinished += piece

    def finish(self) -> Iterator[Request]:
        """For a file whose last line may have no end."""
        return self.feed(b"\n")

    def _request(self, record: Record) -> Request:
        about, error = record["metadata"], record.get("error")
        request = Request(
            phase=about.get("phase_name") or about["benchmark_phase"],
            measured=about["benchmark_phase"] != "warmup",
            ending=Ending.SUCCEEDED,
            issued=(about.get("credit_issued_ns") or about["request_start_ns"]) / 1e9,
            started=about["request_start_ns"] / 1e9,
            ended=about["request_end_ns"] / 1e9,
            values={},
            conversation=None if about.get("turn_index") else str(about.get("conversation_id")),
        )
        if error is None:
            self._read_values(record.get("metrics", {}), request)
        elif about.get("was_cancelled"):
            request.ending = Ending.CANCELLED
        else:
            code = f"HTTP {error['code']} " if error.get("code") else ""
            request.ending, request.error_message = Ending.FAILED, str(error.get("message", ""))
            request.error_kind = f"{code}{error.get('type') or ''}".strip() or "Error"
        return request

    def _read_values(self, metrics: Record, request: Request) -> None:
        for tag in self._metrics:
            if (found := metrics.get(tag)) and (value := found["value"]) is not None:
                self.units.setdefault(tag, found.get("unit", ""))
                if tag == CHUNK_GAPS:
                    request.chunk_gaps = value
                elif not isinstance(value, list):
                    request.values[tag] = float(value)
