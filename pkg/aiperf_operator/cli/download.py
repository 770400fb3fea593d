"""Downloads a stored run: into a folder, or as a baseline file."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO

import orjson

from aiperf_operator.cli.connection.cluster import Cluster, checked_name
from aiperf_operator.cli.connection.results import NotStored, Results
from aiperf_operator.cli.errors import CommandError, ExitCode
from aiperf_operator.cli.listing import stored_run
from aiperf_operator.cli.output.display import emit, say
from aiperf_operator.cli.output.sheets import gate_of, job_sheet, stored_sweep_sheet
from aiperf_operator.concurrency import map_concurrently
from aiperf_operator.kinds import AIPERF_JOB
from aiperf_operator.model.aggregate import Sweep
from aiperf_operator.store.record import AGGREGATE, PASSED, RunRecord

RECORD_FILE = "aiperf-run.json"
PARALLEL_FILES = 6


async def fetch_run(
    cluster: Cluster,
    reference: str,
    folder: Path | None,
    patterns: Sequence[str],
    output: str,
    *,
    files: bool,
) -> None:
    """Prints the run's result too. With `patterns`, only files that match one are fetched."""
    async with Results(cluster) as results:
        record = await results.find(reference)
        gate = gate_of(record.verdict.gate if record.verdict else None)
        children: dict[Path, RunRecord] = {}
        sweep_files: dict[str, bytes] = {}
        if record.plural == AIPERF_JOB.plural:
            data, sheet = record.model_dump(), job_sheet(stored_run(record), gate)
        else:
            record, sweep_files = await results.sweep_files(record)
            sweep = read_sweep(record, sweep_files.get(AGGREGATE, b""))
            data, sheet = (
                orjson.loads(sweep_files[AGGREGATE]),
                stored_sweep_sheet(sweep, record.run().reason, gate),
            )
            children = await _children(results, sweep) if files else {}
        if files:
            root = folder or Path(f"{record.name}-{record.run_id[:8]}")
            await _save(results, {Path(): record, **children}, sweep_files, root, patterns)
    emit(output, data, sheet)


async def print_baseline(cluster: Cluster, reference: str) -> None:
    async with Results(cluster) as results:
        record = await results.find(reference)
        measurement = await results.json(f"{record.key.url}/measurement")
    if record.verdict and record.verdict.phase not in PASSED:
        say(f"warning: this run ended {record.verdict.phase} ({record.verdict.reason})")
    print(json.dumps(measurement, indent=2))


def read_sweep(record: RunRecord | None, aggregate: bytes, folder: Path = Path()) -> Sweep:
    try:
        text = aggregate.decode("utf-8-sig")
        return record.sweep(text) if record else Sweep.parse(text)
    except ValueError as error:
        raise CommandError(f"cannot read {folder / AGGREGATE}: {error}", ExitCode.INVALID) from error


async def _children(results: Results, sweep: Sweep) -> dict[Path, RunRecord]:
    children = {}
    for trial in sweep.runs:
        if name := trial.run.name:
            try:
                children[Path(checked_name(name))] = await results.record(
                    "aiperfjobs", name, trial.run.run_id
                )
            except NotStored:
                say(f"warning: nothing is stored of {name}; it never started, or has expired")
    return children


async def _save(
    results: Results,
    runs: dict[Path, RunRecord],
    sweep_files: dict[str, bytes],
    root: Path,
    patterns: Sequence[str],
) -> None:
    wanted = {
        root / folder / file.name: (run, file)
        for folder, run in runs.items()
        for file in run.files
        if not patterns or any(fnmatchcase(file.name, pattern) for pattern in patterns)
    }
    if patterns and not wanted:
        known = sorted({file.name for run in runs.values() for file in run.files})
        raise CommandError(f"no file matches; the run has {', '.join(known[:30]) or 'none'}")
    _claim(root, runs[Path()], list(wanted))
    for folder, run in runs.items():
        (root / folder).mkdir(parents=True, exist_ok=True)
        (root / folder / RECORD_FILE).write_text(run.model_dump_json(indent=2), encoding="utf-8")

    async def fetch(path: Path) -> None:
        run, file = wanted[path]
        with _whole_or_nothing(path) as target:
            if run.plural == "aiperfsweeps":
                target.write(sweep_files[file.name])
            else:
                async for chunk in results.stream(run, file):
                    target.write(chunk)

    await map_concurrently(fetch, wanted, PARALLEL_FILES)
    say(f"Saved {len(wanted)} files in {root}")


def _claim(root: Path, run: RunRecord, paths: list[Path]) -> None:
    """Files of two runs must never mix, and nothing of the user's is overwritten."""
    try:
        taken = json.loads((root / RECORD_FILE).read_bytes())["runId"] != run.run_id
    except FileNotFoundError:
        taken = any(path.exists() for path in paths)
    except (ValueError, KeyError, TypeError):
        taken = True
    if taken:
        raise CommandError(f"{root} holds files of another run; choose another --dir")


@contextmanager
def _whole_or_nothing(path: Path) -> Iterator[BinaryIO]:
    """The file gets its name only once it is whole and checked."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}.part")
    try:
        with unfinished.open("wb") as target:
            yield target
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
