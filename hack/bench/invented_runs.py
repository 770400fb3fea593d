"""Fills a results store's folder with invented runs, for the benchmark and the tests of what shows them."""

import random
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import orjson

from aiperf_operator.store.record import RunRecord, StoredFile, Verdict
from aiperf_operator.sweep.aggregate import Snapshot
from aiperf_operator.sweep.export import export_files
from aiperf_operator.sweep.plan import resolve_sweep
from hack.bench.simulation import BENCHMARK, Server, simulate

Json = dict[str, Any]

RECORDS = "profile_export.jsonl"
START = 1_800_000_000
_SPREAD = {"avg": 1.02, "min": 0.8, "p50": 1, "p90": 1.2, "p95": 1.3, "p99": 1.5, "max": 2}


def summary(ttft: float = 50, throughput: float = 20, osl: int = 16) -> Json:
    def spread(median: float) -> Json:
        return {"unit": "ms", **{stat: median * factor for stat, factor in _SPREAD.items()}}

    return {
        "request_throughput": {"unit": "requests/sec", "avg": throughput},
        "output_token_throughput": {"unit": "tokens/sec", "avg": throughput * osl},
        "time_to_first_token": spread(ttft),
        "inter_token_latency": spread(5),
        "request_latency": spread(ttft + 75),
        "input_sequence_length": {"unit": "tokens", "avg": 64, "min": 64, "max": 64},
        "output_sequence_length": {"unit": "tokens", "avg": osl, "min": osl, "max": osl},
        "total_requests": 200,
        "failed_requests": 0,
        "error_rate": 0,
    }


def request_line(
    second: float,
    ttft: float,
    *,
    itl: float = 5.0,
    gaps: int = 15,
    error: Json | None = None,
    **metadata: Any,
) -> bytes:
    """A request that ended at `second`, with as many other metrics as the engine writes."""
    end = START * 10**9 + int(second * 1e9)
    latency = ttft + gaps * itl
    latencies = {"time_to_first_token": ttft, "inter_token_latency": itl, "request_latency": latency}
    metrics = _OTHER_METRICS | {tag: {"value": value, "unit": "ms"} for tag, value in latencies.items()}
    about = {
        "request_start_ns": end - int(latency * 1e6),
        "request_end_ns": end,
        "benchmark_phase": "profiling",
    }
    record = {
        "metadata": about | metadata,
        **({"metrics": {}, "error": error} if error else {"metrics": metrics}),
    }
    return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)


_OTHER_METRICS: Json = {
    f"another_of_the_metrics_{n}": {"value": n + 0.123456, "unit": "ms"} for n in range(34)
}


def request_lines(count: int, seconds: float = 600) -> Iterator[bytes]:
    draw = random.Random(0).lognormvariate
    return (request_line(seconds * index / count, draw(4, 0.6)) for index in range(count))


def store_job(
    store: Path, namespace: str, name: str, files: dict[str, Iterable[bytes]] | None = None, **fields: Any
) -> RunRecord:
    """`fields` are those of a RunRecord."""
    usual = {
        "plural": "aiperfjobs",
        "uid": str(uuid.uuid4()),
        "run_id": str(uuid.uuid4()),
        "epoch": int(fields.get("created_at", START)) * 10**6,
        "created_at": START,
        "committed_at": START,
        "partial": False,
        "verdict": Verdict(phase="Completed", reason="Completed"),
        "summary": summary(),
        "engine_version": "0.13.0",
        "spec": {"benchmark": BENCHMARK},
    }
    record = RunRecord.model_validate({"namespace": namespace, "name": name, **usual, **fields})
    for file, chunks in (files or {}).items():
        path = store / "files" / record.key.path / file
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as target:
            target.writelines(chunks)
        record.files.append(StoredFile(name=file, size=path.stat().st_size))
    path = store / "records" / f"{record.key.path}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(record.model_dump_json(), encoding="utf-8")
    return record


def sweep_files(namespace: str, name: str, uid: str, spec: Json, server: Server) -> dict[str, bytes]:
    """The real planning and the real aggregate, of runs whose figures `server` invents."""
    progress, _ = simulate(resolve_sweep(spec), server)
    heading = {"namespace": namespace, "name": name, "uid": uid, "phase": "Succeeded"}
    return export_files(Snapshot(progress, ended=True).whole(**heading))


def store_sweep(store: Path, namespace: str, name: str, spec: Json, server: Server) -> RunRecord:
    uid = str(uuid.uuid4())
    files = sweep_files(namespace, name, uid, spec, server)
    fields: Json = {"plural": "aiperfsweeps", "uid": uid, "run_id": uid, "summary": {}}
    fields["verdict"] = Verdict(phase="Succeeded", reason="Succeeded")
    return store_job(store, namespace, name, {n: [data] for n, data in files.items()}, spec=spec, **fields)
