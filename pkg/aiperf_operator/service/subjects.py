"""From stored records to what comparisons and views take. The dashboard and the commands share this."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace

import orjson

from aiperf_operator.compare.runs import Run, Sweep
from aiperf_operator.compare.sides import NotComparable, Side, pair_up, side_of_runs, sides_of_sweep
from aiperf_operator.report.requests import Binner, Requests
from aiperf_operator.store.record import RunEntry, RunRecord, StoredFile
from aiperf_operator.sweep.aggregate import SCHEMA_VERSION
from aiperf_runner.engine.output import file_names

AGGREGATE = "aggregate.json"
PARALLEL_READS = 16
_AGGREGATE_FIELDS = (
    *("namespace", "name", "uid", "type", "confidenceLevel", "objectives"),
    *("sla", "notes", "pareto", "variations", "runs"),
)
ONE_SIDE = "a side is one sweep, one variation, or any number of runs of jobs"

# Finds the record of a sweep's trial. None if it has expired, or is not for this user to see.
FindTrial = Callable[[Run], Awaitable[RunRecord | None]]


def run_of(entry: RunEntry) -> Run:
    verdict = entry.verdict
    run = Run(
        entry.name,
        verdict.phase if verdict else "Running",
        entry.namespace,
        entry.run_id,
        verdict.reason if verdict else "",
        verdict.message if verdict else "",
        entry.partial,
        entry.summary,
        verdict.validity if verdict else [],
        entry.labels,
        entry.created_at,
        engine_version=entry.engine_version,
    )
    if isinstance(entry, RunRecord):
        return replace(run, spec=entry.spec, image=entry.image, image_digest=entry.image_digest)
    return run


def sweep_of(record: RunRecord | None, data: bytes | str) -> Sweep:
    """`data` is the aggregate's file. Raises ValueError if it is none that this release knows."""
    aggregate = orjson.loads(data)
    if not isinstance(aggregate, dict) or aggregate.get("schemaVersion") != SCHEMA_VERSION:
        raise ValueError(f"it is not a sweep's aggregate of version {SCHEMA_VERSION}")
    if missing := [field for field in _AGGREGATE_FIELDS if field not in aggregate]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    if record is None:
        return Sweep(aggregate["namespace"], aggregate["name"], aggregate["uid"], {}, aggregate)
    return Sweep(record.namespace, record.name, record.run_id, record.spec, aggregate, record.created_at)


def stored_file(record: RunRecord, name: str) -> StoredFile | None:
    return next((file for file in record.files if file.name == name), None)


def records_name(record: RunRecord) -> str:
    """Of the file with one line for each request."""
    return record.records_file or file_names({"benchmark": record.spec.get("benchmark", {})})[1]


async def bin_requests(chunks: AsyncIterator[bytes]) -> Requests:
    binner = Binner()
    async for chunk in chunks:
        await asyncio.to_thread(binner.feed, chunk)
    return await asyncio.to_thread(binner.finish)


def split_variation(reference: str) -> tuple[str, int | None]:
    """`NAME:3` is a sweep's variation 3."""
    found = re.fullmatch(r"(.+):([0-9]{1,9})", reference)
    return (found[1], int(found[2])) if found else (reference, None)


def sides_of(name: str, subjects: Sequence[tuple[Run | Sweep, int | None]]) -> list[Side]:
    """One side of a comparison, as the user named it: some runs, a sweep, or one variation."""
    runs = [subject for subject, _ in subjects if isinstance(subject, Run)]
    first, index = subjects[0]
    if len(runs) == len(subjects):
        if any(index is not None for _, index in subjects):
            raise NotComparable(f"{name} is not a sweep, so it has no variations")
        return [side_of_runs(name, runs)]
    if len(subjects) > 1 or isinstance(first, Run):
        raise NotComparable(ONE_SIDE)
    return sides_of_sweep(first, index)


async def pairs_with_specs(
    a: list[Side], b: list[Side] | None, find_a: FindTrial, find_b: FindTrial
) -> tuple[list[tuple[Side, Side]], list[Side]]:
    """As `pair_up`. A sweep's aggregate lacks each run's spec and engine, so the first trial's are added."""
    slots = asyncio.Semaphore(PARALLEL_READS)

    async def with_spec(side: Side, find: FindTrial) -> Side:
        first = side.runs[0]
        async with slots:
            record = await find(first) if first.run_id and not first.spec else None
        if record is None:
            return side
        known = replace(first, spec=record.spec, engine_version=record.engine_version)
        return replace(side, runs=[known, *side.runs[1:]])

    pairs, left_over = pair_up(a, b)
    both = (asyncio.gather(with_spec(ours, find_a), with_spec(theirs, find_b)) for ours, theirs in pairs)
    return [(ours, theirs) for ours, theirs in await asyncio.gather(*both)], left_over
