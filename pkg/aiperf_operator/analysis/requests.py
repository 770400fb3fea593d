"""Reads stored records with the runner's own reader, and a faster JSON decoder."""

from collections.abc import Collection
from typing import Any, TypedDict

import msgspec

from aiperf_runner.engine.records import RecordReader, tags_read


def record_reader(metrics: Collection[str]) -> RecordReader:
    # Most of a record is metrics that nobody asked for. Leaving those unparsed halves the time.
    typed_dict: Any = TypedDict  # mypy allows only literal fields
    wanted = typed_dict("Metrics", dict.fromkeys(tags_read(metrics), Any), total=False)
    record = typed_dict("Record", {"metadata": Any, "metrics": wanted, "error": Any}, total=False)
    return RecordReader(metrics, decode=msgspec.json.Decoder(record).decode)
