"""Runs samples on the local cluster that `make e2e-env` prepared, and prints the results."""

import argparse
import json
import sys
import time
from typing import Any

import yaml
from rich import box
from rich.console import Console
from rich.table import Table

from hack import cluster
from hack.cluster.shell import REPOSITORY

SAMPLES = REPOSITORY / "config" / "samples"
FINAL_PHASES = ("Completed", "Succeeded", "PartiallyFailed", "Failed", "Cancelled")
SWEEP_COLUMNS = {
    "Requests/s": ("request_throughput", "avg"),
    "TTFT p95 (ms)": ("time_to_first_token", "p95"),
    "Latency p99 (ms)": ("request_latency", "p99"),
}
STATISTICS = ("avg", "p50", "p90", "p99")
TIMEOUT_SECONDS = 600
JOBS = {"mock": "job.yaml", "llama": "job-llama.yaml"}


def kubectl(*arguments: str) -> str:
    return cluster.kubectl(f"--namespace={cluster.MOCK_NAMESPACE}", *arguments)


def follow(kind: str, name: str) -> dict[str, Any]:
    """Prints each change of phase or progress, and returns the last status."""
    start, shown = time.monotonic(), ""
    while (elapsed := time.monotonic() - start) < TIMEOUT_SECONDS:
        status: dict[str, Any] = json.loads(kubectl("get", kind, name, "--output=json")).get("status", {})
        if (line := describe(status)) != shown:
            print(f"{elapsed:4.0f} s  {line}", flush=True)
            shown = line
        if status.get("phase") in FINAL_PHASES:
            break
        time.sleep(0.5)
    return status


def describe(status: dict[str, Any]) -> str:
    line = str(status.get("phase", "Submitted"))
    if status.get("requestsTotal"):
        line += f"  {status.get('requestsCompleted', 0)}/{status['requestsTotal']} requests"
    if status.get("maxTotalRuns"):
        line += f"  {status['completedRuns']}/{status['maxTotalRuns']} runs"
    return line


def results_table(summary: dict[str, Any]) -> Table:
    table = Table("Metric", "Unit", box=box.SIMPLE_HEAD)
    for statistic in STATISTICS:
        table.add_column(statistic, justify="right")
    for tag, metric in summary.items():
        if isinstance(metric, dict):
            figures = (f"{metric[name]:,.1f}" if metric.get(name) is not None else "" for name in STATISTICS)
            table.add_row(tag, metric.get("unit", ""), *figures)
    return table


def sweep_table(aggregate: dict[str, Any]) -> Table:
    confidence = aggregate["confidence"]
    caption = f"Means over the trials, with {confidence['level']:.0%} intervals."
    table = Table("Variation", "Trials", *SWEEP_COLUMNS, "SLA", box=box.SIMPLE_HEAD, caption=caption)
    for variation in confidence["variations"]:
        figures = (variation["metrics"].get(tag, {}).get(stat) for tag, stat in SWEEP_COLUMNS.values())
        verdict = {True: "met", False: "missed", None: "unknown"}[variation.get("feasible")]
        best = ", best" * (variation["index"] == aggregate.get("best", {}).get("index"))
        label = variation["label"].removeprefix("phases.profiling.")
        table.add_row(label, str(variation["trials"]), *map(with_interval, figures), verdict + best)
    return table


def with_interval(figure: dict[str, float] | None) -> str:
    if figure is None:
        return ""
    spread = f" ± {figure['ciHigh'] - figure['mean']:,.1f}" if "ciHigh" in figure else ""
    return f"{figure['mean']:,.1f}{spread}"


def run(kind: str, sample: str, success: str) -> dict[str, Any]:
    """Applies a sample and follows it to its end. Returns its status."""
    path = SAMPLES / sample
    name = yaml.safe_load(path.read_text())["metadata"]["name"]
    # A resource runs once, so a second demo replaces the first one's.
    kubectl("delete", kind, name, "--ignore-not-found", "--cascade=foreground")
    print(f"\n$ kubectl apply -n {cluster.MOCK_NAMESPACE} -f {path.relative_to(REPOSITORY)}")
    print(kubectl("apply", "--filename", str(path)), flush=True)
    status = follow(kind, name)
    print(f"\n$ kubectl get {kind} -n {cluster.MOCK_NAMESPACE}\n{kubectl('get', kind, name)}", end="")
    if status.get("phase") != success:
        cause = status.get("error") or f"see `kubectl describe {kind} {name} -n {cluster.MOCK_NAMESPACE}`"
        raise cluster.CommandError(f"{name} is {describe(status)}, not {success}: {cause}")
    return status


def demo(server: str) -> None:
    console = Console(markup=False, width=100)
    try:
        summary = run("apj", JOBS[server], "Completed")["summary"]
        console.print(results_table(summary))
        print(f"{summary['total_requests']:.0f} requests, {summary['error_rate']:.1%} failed.")
        if server == "mock":  # a sweep of llama.cpp on one core would take minutes
            console.print(sweep_table(run("aps", "sweep.yaml", "Succeeded")["aggregate"]))
    finally:
        print(f"\nTo look around:  export KUBECONFIG={cluster.kubeconfig()}\nTo stop it all:  make demo-down")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m hack.demo", description=__doc__)
    parser.add_argument("server", nargs="?", choices=JOBS, default="mock")
    try:
        demo(parser.parse_args().server)
    except cluster.CommandError as error:
        sys.exit(f"error: {error}")
