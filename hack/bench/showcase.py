"""Stored runs of simulated batching servers, to look at the pages with and to test them.

python -m hack.bench.showcase FOLDER     # then: aiperf-operator results-server --store FOLDER
"""

import math
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from aiperf_operator.analysis.bottleneck import find_bottleneck
from aiperf_operator.analysis.judge import judge_run
from aiperf_operator.model.bottleneck import Cause
from aiperf_operator.model.limit import limits_in
from aiperf_operator.model.run import SLA_VIOLATED
from aiperf_operator.model.run import Run as Measured
from aiperf_operator.model.server import Server as Described
from aiperf_operator.store.record import Verdict
from aiperf_operator.sweep.expand import Variation
from aiperf_runner.measure.cost import Price
from aiperf_runner.measure.figures import Figures, Json
from aiperf_runner.measure.requests import INPUT_TOKENS, ITL, LATENCY, OUTPUT_TOKENS, TTFT
from hack.bench.bottleneck import Case, observe
from hack.bench.invented_runs import RECORDS, START, request_line, store_job, store_sweep
from hack.bench.virtual_job import outcome_of, status_of, table_of
from hack.mock_server.scheduler import Request, Server
from hack.mock_server.virtual import Noise, Run, Users, Workload

WORKLOAD, NOISE = Workload(512, 128, 100, 25), Noise(0.05, 0.01)
SLA = [
    {"metricTag": TTFT, "stat": "p95", "op": "lt", "threshold": 500},
    {"metricTag": ITL, "stat": "p95", "op": "lt", "threshold": 30},
]
DAY = 86_400


@dataclass(frozen=True)
class Simulated:
    batch: int = 256
    kv_cache_tokens: int = 400_000
    gpus: int = 1
    step_ms: float = 6

    def run(self, users: Users, requests: float, seed: int) -> Run:
        server = Server(self.step_ms, 0.04, 0.025, self.batch, 8192, self.kv_cache_tokens)
        return Run(server, WORKLOAD, users, requests=requests, noise=NOISE, seed=seed)

    def status(self, users: Users, requests: float, seed: int) -> Json:
        """Of a job, as our own code measures, prices and explains it."""
        run = self.run(users, requests, seed)
        table = table_of(run)
        table.units = {TTFT: "ms", ITL: "ms", LATENCY: "ms", INPUT_TOKENS: "tokens", OUTPUT_TOKENS: "tokens"}
        outcome = outcome_of(table, users)
        steady = outcome.steady and replace(outcome.steady, figures=self._priced(outcome.steady.figures))
        status = status_of(replace(outcome, summary=self._priced(outcome.summary), steady=steady))
        case = Case(Cause.UNKNOWN, run.scheduler.server, WORKLOAD, [users], 20, NOISE, seed=seed)
        watched, activity = observe(case)
        described = Described(
            engine="vllm",
            image="vllm/vllm-openai:v0.11.0",
            args=[f"--max-num-seqs={self.batch}", f"--tensor-parallel-size={self.gpus}"],
            replicas=1,
            gpus=self.gpus,
        )
        bottleneck = find_bottleneck(replace(watched, server=described), activity)
        return status | {"server": described.to_json(), "bottleneck": bottleneck.to_json()}

    def serve(self, variation: Variation, trial: int) -> Json:
        phase = variation.document["benchmark"]["phases"][-1]
        users = Users(phase["concurrency"], phase.get("concurrencyRamp", 0))
        return self.status(users, phase.get("requests", math.inf), 10 * variation.index + trial + 1)

    def _priced(self, figures: Figures) -> Figures:
        rate = figures.value("request_throughput") or 0
        tokens = (rate * (figures.value(each) or 0) for each in (INPUT_TOKENS, OUTPUT_TOKENS))
        return replace(
            figures, metrics={**figures.metrics, **Price(4 * self.gpus, "USD", 4).costs(rate, *tokens)}
        )


def spec_of(profiling: Json, **more: Any) -> Json:
    benchmark = {
        "model": "qwen",
        "endpoint": {"urls": ["http://qwen:8000"], "streaming": True},
        "dataset": {"prompts": {"isl": 512, "osl": 128}},
        "profiling": {"type": "concurrency", **profiling},
    }
    return {"benchmark": benchmark, **more}


def fill(store: Path, namespace: str) -> None:
    search = {
        "type": "adaptive_search",
        "planner": "monotonic_sla",
        "searchSpace": [{"path": "concurrency", "lo": 1, "hi": 1024, "kind": "int"}],
        "objectives": [{"metric": "output_token_throughput", "direction": "maximize"}],
        "slaFilters": SLA,
        "maxIterations": 30,
    }
    servers = {
        "one-gpu": Simulated(kv_cache_tokens=36_000),
        "small-batch": Simulated(batch=24),
        "two-gpus": Simulated(kv_cache_tokens=58_000, gpus=2, step_ms=4),
    }
    for name, server in servers.items():
        store_sweep(store, namespace, name, spec_of({}, sweep=search), server.serve)
    grid = {"type": "grid", "parameters": {"concurrency": [4, 16, 32, 48, 96]}, "slaFilters": SLA}
    spec = spec_of({"concurrency": 1, "requests": 600}, sweep=grid, multiRun={"numRuns": 3})
    store_sweep(store, namespace, "loads", spec, servers["one-gpu"].serve)
    spec = spec_of({"concurrency": 32, "requests": 400}, thresholds={"sla": SLA})
    for night in range(8):
        server, users = Simulated(batch=256 if night < 7 else 24), Users(32)
        status = server.status(users, 400, night)
        lines = map(_line, server.run(users, 400, night))
        sla = judge_run(limits_in(spec), Measured.from_status(status))
        ending = ("Completed", "Completed") if sla.met else ("Failed", SLA_VIOLATED)
        verdict = Verdict(
            phase=ending[0], reason=ending[1], message="; ".join(sla.reasons), bottleneck=status["bottleneck"]
        )
        fields = {name: status[name] for name in ("summary", "steady", "server")}
        fields |= {"labels": {"series": "nightly"}, "created_at": START + DAY * night, "verdict": verdict}
        store_job(store, namespace, f"nightly-{night}", {RECORDS: lines}, spec=spec, **fields)


def _line(request: Request) -> bytes:
    gaps = max(request.output_tokens - 1, 1)
    ttft, streamed = 1000 * (request.first_token - request.sent), 1000 * (request.ended - request.first_token)
    return request_line(request.ended, ttft, itl=streamed / gaps, gaps=gaps)


if __name__ == "__main__":
    fill(Path(sys.argv[1]), "llm-serving")
