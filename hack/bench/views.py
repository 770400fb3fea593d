"""The dashboard with 10,000 stored runs, and the report of a run with a million requests."""

import asyncio
import os
import random
import shutil
import statistics
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import aiohttp

from aiperf_operator.cli.download import RECORD_FILE
from aiperf_operator.store.record import RunRecord
from controller_runtime.envtest import free_port
from hack.bench.arena import OUR_COMMAND, arena
from hack.bench.invented_runs import RECORDS, START, request_lines, store_job, store_sweep, summary
from hack.bench.simulation import BENCHMARK
from hack.bench.transfer import peak_mib
from hack.cluster.shell import REPOSITORY

RUNS, REQUESTS, REPEATS = 10_000, 1_000_000, 9
PAGES = {
    "Overview": "",
    "Overview, last page": "?page=999",
    "Search": "?q=nightly-7+completed",
    "History of 1,000 runs": "history?namespace=team-0&label=series=nightly",
    "Job of 1,000 requests": "job?namespace=team-0&name=small",
    "Sweep of 100 variations, 3 trials": "sweep?namespace=team-0&name=grid",
    "Comparison": "compare?a=team-0/sweep/grid:0&b=team-0/sweep/grid:1",
}


def fill(store: Path) -> RunRecord:
    """Returns the run with a million requests."""
    noise = random.Random(0).gauss
    for index in range(RUNS):
        figures, labels = summary(noise(50, 1), noise(20, 0.2)), {"series": "nightly"}
        name, when = f"nightly-{index}", START + 3600 * index
        store_job(store, f"team-{index % 10}", name, summary=figures, labels=labels, created_at=when)
    store_job(store, "team-0", "small", {RECORDS: request_lines(1000)})
    sweep = {"type": "grid", "parameters": {"concurrency": list(range(1, 101))}}
    spec = {"benchmark": BENCHMARK, "sweep": sweep, "multiRun": {"numRuns": 3}}
    store_sweep(
        store, "team-0", "grid", spec, lambda v, _: {"summary": summary(noise(50 + v.index, 1), v.index)}
    )
    return store_job(store, "team-0", "large", {RECORDS: request_lines(REQUESTS)})


def report(store: Path, run: RunRecord) -> None:
    folder = store / "files" / run.key.path
    shutil.copy(store / "records" / f"{run.key.path}.json", folder / RECORD_FILE)
    started = time.perf_counter()
    with subprocess.Popen([OUR_COMMAND, "report", folder, "--file", folder / "report.html"]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError("the report failed")
    print(
        f"Report of {REQUESTS:,} requests ({run.files[0].size / 1e9:.1f} GB): "
        f"{time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB at most, "
        f"a file of {(folder / 'report.html').stat().st_size / 1e6:.1f} MB\n"
    )


async def timed(session: aiohttp.ClientSession, page: str) -> tuple[float, str]:
    started = time.perf_counter()
    async with session.get(f"/ui/{page}", raise_for_status=True) as reply:
        html = await reply.text()
    return 1000 * (time.perf_counter() - started), html


async def main() -> None:
    async with arena() as place:
        place.plane.install_crds("-k", REPOSITORY / "config/crd")
        store, port = place.folder / "store", free_port()
        report(store, fill(store))
        command = [str(OUR_COMMAND), "results-server", f"--store={store}", f"--bind-address=127.0.0.1:{port}"]
        headers = {"Authorization": f"Bearer {place.plane.token}"}
        with place.process(command) as service:
            async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", headers=headers) as session:
                while True:  # until it listens and has read the store
                    with suppress(aiohttp.ClientError):
                        await session.get("/api/v1/store", raise_for_status=True)
                        break
                    await asyncio.sleep(0.2)
                print("| Page | First (ms) | Median (ms) | Service's peak memory (MiB) |\n|---|---|---|---|")
                print(f"| None yet | | | {peak_mib(service.pid):.0f} |")
                for name, page in PAGES.items():
                    first, *later = [(await timed(session, page))[0] for _ in range(REPEATS + 1)]
                    print(
                        f"| {name} | {first:.0f} | {statistics.median(later):.0f} | "
                        f"{peak_mib(service.pid):.0f} |"
                    )
                started, meanwhile, large = time.perf_counter(), [], "job?namespace=team-0&name=large"
                while "data-figure" not in (await timed(session, large))[1]:
                    meanwhile.append((await timed(session, ""))[0])
                first, again = 1000 * (time.perf_counter() - started), (await timed(session, large))[0]
                print(
                    f"| Job of {REQUESTS:,} requests | {first:.0f} | {again:.0f} | "
                    f"{peak_mib(service.pid):.0f} |"
                )
                print(f"| Overview while that is read | | {statistics.median(meanwhile):.0f} | |")


if __name__ == "__main__":
    asyncio.run(main())
