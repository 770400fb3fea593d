"""Reads stored records with the runner's own reader, and a faster JSON decoder."""

from collections.abc import Collection
from typing import Any, TypedDict

import msgspec

from aiperf_runner.engine.records import RecordReader


def record_reader(metrics: Collection[str]) -> RecordReader:
    # Most of a record is metrics that nobody asked for. Leaving those unparsed halves the time.
    typed_dict: Any = TypedDict  # mypy allows only literal fields
    wanted = typed_dict("Metrics", dict.fromkeys(metrics, Any), total=False)
    record = typed_dict("Record", {"metadata": Any, "metrics": wanted, "error": Any}, total=False)
    return RecordReader(metrics, msgspec.json.Decoder(record).decode)
