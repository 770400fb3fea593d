"""Finds what `report` and `compare` are given: a run in the results service, or one in a folder."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import orjson
from pydantic import ValidationError

from aiperf_operator.api.credentials import redact_spec
from aiperf_operator.cli.connection.cluster import checked_name, connect
from aiperf_operator.cli.connection.results import NotStored, Results
from aiperf_operator.cli.connection.target import Target
from aiperf_operator.cli.download import RECORD_FILE, read_sweep
from aiperf_operator.cli.errors import CommandError, ExitCode
from aiperf_operator.compare.sides import FindTrial, Subjects, split_variation
from aiperf_operator.model.aggregate import Sweep
from aiperf_operator.model.run import Run
from aiperf_operator.report.requests import Requests, bin_requests
from aiperf_operator.report.series import ReplicaSeries, read_series
from aiperf_operator.store.record import AGGREGATE, RunRecord, check_file_name
from aiperf_runner.engine.output import Summary, file_names
from aiperf_runner.plan import SERIES_FILE

ENGINE_SUMMARY, ENGINE_RECORDS = file_names({"benchmark": {}})
CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Stored:
    subject: Run | Sweep
    record: RunRecord
    results: Results

    async def requests(self) -> Requests | None:
        file = self.record.file(self.record.records_name)
        return await bin_requests(self.results.stream(self.record, file)) if file else None

    async def series(self) -> list[ReplicaSeries]:
        file = self.record.file(SERIES_FILE)
        return await read_series(self.results.stream(self.record, file)) if file else []

    async def find_trial(self, trial: Run) -> Run | None:
        try:
            return (await self.results.record("aiperfjobs", trial.name, trial.run_id)).run()
        except NotStored:
            return None


@dataclass(frozen=True)
class InFolder:
    subject: Run | Sweep
    folder: Path
    records_name: str = ENGINE_RECORDS

    async def requests(self) -> Requests | None:
        path = self.folder / self.records_name
        return await bin_requests(_chunks(path)) if path.is_file() else None

    async def series(self) -> list[ReplicaSeries]:
        path = self.folder / SERIES_FILE
        return await read_series(_chunks(path)) if path.is_file() else []

    async def find_trial(self, trial: Run) -> Run | None:
        record = _read_record(self.folder / checked_name(trial.name))
        return record.run() if record and record.uid == trial.run_id else None


class Sources(AsyncExitStack):
    """Connects only when something is not a folder, so folders need no cluster."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self._target = target
        self._results: dict[str | None, Results] = {}  # by namespace

    async def group(self, given: str) -> tuple[Subjects, FindTrial]:
        """One argument: a name, `SWEEP:INDEX`, or several joined by commas."""
        # A folder's name may hold a comma or a colon.
        whole = os.path.isdir(given) or os.path.isdir(split_variation(given)[0])
        parts = [given] if whole else given.split(",")
        references = [(part, None) if os.path.isdir(part) else split_variation(part) for part in parts]
        found = [(await self.find(reference), index) for reference, index in references]
        return [(each.subject, index) for each, index in found], found[0][0].find_trial

    async def find(self, reference: str) -> Stored | InFolder:
        if is_folder(reference):
            return _read_folder(Path(reference))
        namespace = self._target.namespace
        if reference.count("/") == 2:  # NAMESPACE/job/NAME
            namespace, _, reference = reference.partition("/")
        if namespace not in self._results:
            cluster = await self.enter_async_context(connect(replace(self._target, namespace=namespace)))
            self._results[namespace] = await self.enter_async_context(Results(cluster))
        results = self._results[namespace]
        record = await results.find(reference)
        if record.plural == "aiperfjobs":
            return Stored(record.run(), record, results)
        record, files = await results.sweep_files(record)
        return Stored(read_sweep(record, files.get(AGGREGATE, b"")), record, results)


def is_folder(reference: str) -> bool:
    """What is written like a path, or is a folder with results in it. `job/NAME` is a way past the latter."""
    marks = (RECORD_FILE, AGGREGATE, ENGINE_SUMMARY)
    return (
        reference.startswith(".")
        or os.path.isabs(reference)
        or (bool(reference) and any(os.path.isfile(os.path.join(reference, mark)) for mark in marks))
    )


async def _chunks(path: Path) -> AsyncIterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def _read_folder(folder: Path) -> InFolder:
    if not folder.is_dir():
        raise CommandError(f"{folder} is not a folder", ExitCode.INVALID)
    record, aggregate = _read_record(folder), folder / AGGREGATE
    if record and record.plural == "aiperfjobs":
        try:
            return InFolder(record.run(), folder, check_file_name(record.records_name))
        except (ValueError, TypeError) as error:
            raise CommandError(f"{folder / RECORD_FILE}: {error}", ExitCode.INVALID) from error
    if record or aggregate.exists():
        return InFolder(read_sweep(record, aggregate.read_bytes(), folder), folder)
    if (folder / ENGINE_SUMMARY).exists():
        return InFolder(_read_engine_run(folder), folder)
    raise CommandError(
        f"{folder} holds no {RECORD_FILE} and no {ENGINE_SUMMARY}; name a folder that `results` downloaded",
        ExitCode.INVALID,
    )


def _read_record(folder: Path) -> RunRecord | None:
    path = folder / RECORD_FILE
    try:
        return RunRecord.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return None
    except ValidationError as error:
        first = error.errors()[0]
        cause = " ".join([*map(str, first["loc"]), first["msg"]])
        raise CommandError(f"{path} is not a run's record: {cause}", ExitCode.INVALID) from error
    except ValueError as error:
        raise CommandError(f"{path} is not UTF-8", ExitCode.INVALID) from error


def _read_engine_run(folder: Path) -> Run:
    """What `aiperf profile` left, with no operator to judge it."""
    path = folder / ENGINE_SUMMARY
    try:
        data = orjson.loads(path.read_text(encoding="utf-8-sig"))
        config, summary = dict(data["input_config"]), Summary(path)
        seed = dict(data.get("run_info") or {}).get("random_seed")
        figures = summary.figures()
    except (ValueError, KeyError, TypeError) as error:
        raise CommandError(f"{path} is not a summary that AIPerf wrote", ExitCode.INVALID) from error
    return Run(
        folder.resolve().name,
        "Completed" if summary.whole else "Cancelled",
        run_id=str(data.get("benchmark_id", "")),
        partial=not summary.whole,
        summary=figures,
        spec=redact_spec({"benchmark": config} | ({} if seed is None else {"randomSeed": seed})),
        engine_version=summary.engine_version,
        by_operator=False,
    )
