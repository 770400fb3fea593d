"""The one reader of the engine's per-request records: in the pod, in the results service and in commands."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from aiperf_runner.measure.requests import (
    CHUNK_GAPS,
    EDGE_GAPS,
    GOOD,
    INPUT_TOKENS,
    LATENCY,
    OUTPUT_TOKENS,
    TTFT,
    Ending,
    Request,
)
from aiperf_runner.measure.tokens import Counts, Disagreement, use_server_counts

MAX_LINE_BYTES = 32 * 2**20

Record = dict[str, Any]


# Always read, as the token counts and the checks of them need these.
_NEEDED = (
    *(
        TTFT,
        LATENCY,
        INPUT_TOKENS,
        OUTPUT_TOKENS,
        CHUNK_GAPS,
        "osl_mismatch_diff_pct",
        "reasoning_token_count",
    ),
    *("usage_prompt_tokens", "usage_completion_tokens", "usage_reasoning_tokens"),
)
_BETTER_HIGHER = re.compile("throughput|_sequence_length$|_token_count$|^usage_.*_tokens$")  # to the engine


def tags_read(metrics: Iterable[str]) -> list[str]:
    return list(dict.fromkeys([*_NEEDED, *metrics]))


class RecordReader:
    """`feed` takes the file's bytes in pieces of any size. Requests get the values of `metrics`, at least.

    `slos` are those of the engine's config. It judges them on its own token counts, so they are judged again.
    """

    def __init__(
        self,
        metrics: Iterable[str],
        slos: Mapping[str, float] | None = None,
        decode: Callable[[bytes], Record] = json.loads,
    ) -> None:
        self.unreadable = 0  # lines
        self.units: dict[str, str] = {}
        self.disagreement = Disagreement()
        self._slos = slos or {}
        self._metrics = tags_read([*metrics, *self._slos])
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
        if "unfinished" in record:  # written by our plugin
            request.ending = Ending.UNFINISHED
            self._read_values(record["metrics"], request)
        elif error is None:
            self._read_values(record.get("metrics", {}), request)
            use_server_counts(request, counts := _counts(request.values))
            _time_the_edges(request)
            if request.measured:
                self.disagreement.add(request, counts)
            if self._slos:
                request.values[GOOD] = all(_meets(request.values, *slo) for slo in self._slos.items())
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


def _time_the_edges(request: Request) -> None:
    gaps = request.chunk_gaps
    if len(gaps) >= max(EDGE_GAPS, 0.9 * request.values.get(OUTPUT_TOKENS, 0) - 1):  # a token in each chunk
        request.head, request.tail = sum(gaps[:EDGE_GAPS]) / 1000, sum(gaps[-EDGE_GAPS:]) / 1000


def _counts(values: dict[str, float]) -> Counts:
    ours, off_by = values.get(OUTPUT_TOKENS), values.get("osl_mismatch_diff_pct")
    return Counts(
        our_input=values.get(INPUT_TOKENS),
        our_output=ours,
        server_input=values.get("usage_prompt_tokens"),
        server_output=values.get("usage_completion_tokens"),
        hidden_reasoning=0
        if values.get("reasoning_token_count")
        else values.get("usage_reasoning_tokens", 0),
        asked_output=round(ours / (1 + off_by / 100)) if ours and off_by is not None else None,
    )


def _meets(values: dict[str, float], tag: str, threshold: float) -> bool:
    if tag not in values:
        return False
    return values[tag] >= threshold if _BETTER_HIGHER.search(tag) else values[tag] <= threshold
