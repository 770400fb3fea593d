"""All that the leader learns by watching the server. Whatever goes wrong here costs a note, never the run."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from aiperf_runner.endpoint import Endpoint, root_of, with_scheme
from aiperf_runner.engine.config import Config
from aiperf_runner.engine.output import Summary
from aiperf_runner.measure.activity import MAX_NOTE, Activity, find_activity, total_growth
from aiperf_runner.measure.compute import CACHE_SHARE, whole_spans
from aiperf_runner.measure.figures import Figures, Metric, rounded
from aiperf_runner.measure.requests import RequestTable
from aiperf_runner.measure.window import Window
from aiperf_runner.plan import SERIES_FILE, Plan
from aiperf_runner.watch.gpus import GpuFilter
from aiperf_runner.watch.scraper import Scraper, candidates

GPU_POWER, GPU_ENERGY = "nvidia_total_gpu_power", "nvidia_total_gpu_energy"
GPU_FIGURES = (GPU_POWER, GPU_ENERGY, "nvidia_energy_per_output_token")
# The engine's figures that are in proportion to its total of energy, and that are in inverse proportion.
_OF_ENERGY = (GPU_ENERGY, "nvidia_energy_", "nvidia_average_gpu_power")
_PER_ENERGY = ("_per_joule", "_per_watt")
_SWITCHES = "SGLang needs --enable-metrics, llama.cpp --metrics, and TensorRT-LLM return_perf_metrics"


class Watcher:
    def __init__(self, plan: Plan, variables: Mapping[str, str]) -> None:
        self._plan, self._variables = plan, variables
        self._scraper, self._gpus = Scraper(), GpuFilter(plan.replicas)
        self._named: list[str] | None = None  # None if scraping is off
        self._wants_gpus = self._keeps_connections = False

    def collectors(self, benchmark: Config) -> Config:
        """The sections that point the engine's own collectors at the server, and at nothing else."""
        endpoint = Endpoint(benchmark, self._variables)
        scraping, telemetry = _section(benchmark, "serverMetrics"), _section(benchmark, "gpuTelemetry")
        self._keeps_connections = benchmark["endpoint"].get("connectionReuse") != "never"
        self._named = None if scraping.get("enabled") is False else scraping["urls"]
        # The engine appends /metrics to the whole URL. Its discovery needs a token that the pod lacks.
        beside = [
            f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{root_of(url)}/metrics"
            for url in endpoint.urls
            if root_of(url) != (parts := urlsplit(url)).path.rstrip("/")
        ]
        scraping |= {"urls": [*scraping["urls"], *beside], "discovery": {"mode": "disabled"}}
        self._wants_gpus = telemetry.get("enabled") is not False and bool(telemetry["urls"])
        if self._wants_gpus and self._plan.replicas:
            telemetry["urls"] = self._gpus.serve(endpoint, telemetry["urls"])
        else:
            telemetry |= {"enabled": False, "urls": []}
        return {"serverMetrics": scraping, "gpuTelemetry": telemetry}

    def start(self, endpoint: Endpoint) -> None:
        if self._named is not None:
            with suppress(ValueError):  # a URL that the engine will refuse in its own words
                self._scraper.start(endpoint, candidates(endpoint, self._plan.replicas, self._named))

    def stop(self) -> None:
        self._scraper.stop()

    def activity(self, table: RequestTable, windows: list[Window]) -> Activity | None:
        sources, status = self._scraper.sources, self._scraper.status
        if not len(table):
            return None
        if self._named is None:
            found = Activity(note="the server's metrics were not read, as serverMetrics is off")
        elif not sources:
            answer = f"HTTP {status}" if status else "no answer"
            found = Activity(note=f"the server gave no metrics that we know ({answer}); {_SWITCHES}")
        else:
            try:
                found = find_activity(table, windows, [list(source.readings) for source in sources])
            except (ArithmeticError, ValueError) as error:
                found = Activity(note=f"the server's metrics made no sense: {error!r}"[:MAX_NOTE])
        engine = max((source.engine for source in sources), default="")
        return replace(
            found, engine=engine, gpu_note=self._gpu_note, keeps_connections=self._keeps_connections
        )

    def completed(self, figures: Figures, summary: Summary, table: RequestTable) -> Figures:
        """With the energy, and with the cache's share if the answers did not tell it."""
        metrics = dict(figures.metrics)
        if self._gpu_note:  # the energy of some of the GPUs would flatter
            metrics = {tag: each for tag, each in metrics.items() if not tag.startswith("nvidia_")}
        else:
            metrics |= {tag: each for tag, each in summary.metrics(GPU_FIGURES).items() if tag in GPU_FIGURES}
            metrics = self._with_energy_of_the_load(metrics, table)
        start = min(table.started, default=0)
        # From the reading just before the load, unless that would take in the end of a warm-up.
        lead = all(phase.measured for phase in self._plan.phases)
        during = [
            source.readings[max(sum(each.at < start for each in source.readings) - lead, 0) :]
            for source in self._scraper.sources
        ]
        hits, queries = total_growth(during, "cache_hits"), total_growth(during, "cache_queries")
        if figures and hits is not None and queries:
            metrics.setdefault(CACHE_SHARE, Metric("%", {"avg": rounded(100 * min(hits / queries, 1))}))
        return replace(figures, metrics=metrics)

    def _with_energy_of_the_load(self, metrics: dict[str, Metric], table: RequestTable) -> dict[str, Metric]:
        """The engine's total takes in the seconds before the first request and after the last answer."""
        if GPU_ENERGY not in metrics:
            return metrics
        watts = self._gpus.watts_between(min(table.started, default=0), max(table.ended, default=0))
        if watts is None and GPU_POWER in metrics:
            watts = metrics[GPU_POWER].stats["avg"]
        seconds = sum(span.end - span.start for span in whole_spans(table))
        stated = metrics[GPU_ENERGY].stats["avg"]
        share = watts * seconds / stated if watts and stated else None
        corrected = {}
        for tag, metric in metrics.items():
            if not (tag.startswith(_OF_ENERGY) or tag.endswith(_PER_ENERGY)):
                corrected[tag] = metric
            elif share:
                factor = share if tag.startswith(_OF_ENERGY) else 1 / share
                corrected[tag] = Metric(metric.unit, {"avg": rounded(metric.stats["avg"] * factor)})
        return corrected

    def write_series(self, folder: Path, table: RequestTable) -> None:
        start, end = min(table.started, default=0), max(table.ended, default=0)
        replicas = [
            {
                "name": source.name,
                "seconds": [round(each.at - start, 2) for each in during],
                "running": [each.running for each in during],
                "waiting": [each.waiting for each in during],
                "kvCache": [each.kv_cache and round(each.kv_cache, 4) for each in during],
            }
            for source in self._scraper.sources
            if (during := [each for each in source.readings if start <= each.at <= end])
        ]
        if replicas:
            with suppress(OSError):  # a full disk must not cost the outcome
                (folder / SERIES_FILE).write_text(json.dumps({"replicas": replicas}))

    @property
    def _gpu_note(self) -> str:
        seen, expected = len(self._gpus.seen), sum(each.gpus for each in self._plan.replicas)
        if not self._wants_gpus or seen >= max(expected, 1):
            return ""
        if not self._plan.replicas:
            return "no GPU was read, as the server's pods are not known; set spec.server"
        return (
            f"no energy is given, as the exporters showed {seen} of the server's {expected} GPUs; "
            "list the exporter of each of its nodes in gpuTelemetry.urls, with pod labels on"
        )


def _section(benchmark: Config, name: str) -> Config:
    """In its long form."""
    given = benchmark.get(name) or {}
    section = dict(given) if isinstance(given, dict) else {"url": given}
    urls = section.pop("url", None) or section.get("urls") or []
    return section | {"urls": [with_scheme(str(url)) for url in (urls if isinstance(urls, list) else [urls])]}
