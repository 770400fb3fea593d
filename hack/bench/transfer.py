"""A run of 1 MB and one of 6 GB, up to the results service with the runner's own code, and down again."""

import asyncio
import hashlib
import random
import time
from pathlib import Path

import aiohttp

from aiperf_runner.measure.figures import Figures
from aiperf_runner.outcome import Outcome
from aiperf_runner.plan import Plan
from aiperf_runner.scrub import Scrubber
from aiperf_runner.upload import Uploader
from controller_runtime.envtest import free_port
from hack.bench.arena import OUR_COMMAND, arena
from hack.bench.pod_upload import start_run
from hack.cluster.shell import REPOSITORY

FILE = "profile_export.jsonl"


def upload(plan: Plan, folder: Path) -> tuple[float, float]:
    assert plan.results is not None
    uploader, started = (
        Uploader(plan, plan.results, folder, Scrubber(["sk-a-secret-to-look-for"])),
        time.perf_counter(),
    )
    uploader.open()
    uploader.send(FILE)
    sent = time.perf_counter()
    uploader.commit(Outcome("Finished", summary=Figures(succeeded=1)).encode(), FILE)
    return sent - started, time.perf_counter() - sent


async def download(url: str) -> float:
    started, digest = time.perf_counter(), hashlib.sha256()
    async with aiohttp.request(
        "GET", url, raise_for_status=True, read_bufsize=2**20, timeout=aiohttp.ClientTimeout()
    ) as reply:
        async for chunk in reply.content.iter_any():
            digest.update(chunk)
        if digest.hexdigest() != reply.headers["X-Content-SHA256"]:
            raise RuntimeError("the download differs from the upload")
    return time.perf_counter() - started


def peak_mib(pid: int) -> float:
    [peak] = [
        line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM")
    ]
    return int(peak.split()[1]) / 1024


async def main() -> None:
    async with arena() as place:
        place.plane.install_crds("-k", REPOSITORY / "config/crd")
        port, admin = free_port(), free_port()
        flags = [
            f"--store={place.folder / 'store'}",
            f"--bind-address=127.0.0.1:{port}",
            f"--admin-port={admin}",
        ]
        block = random.Random(0).randbytes(500_000).hex().encode()
        with (
            place.process([OUR_COMMAND, "results-server", *flags]) as service,
            place.process([OUR_COMMAND, "manager", f"--results-url=http://127.0.0.1:{port}"]),
        ):
            print(
                "| Size (MB) | Upload (s) | Commit (s) | Download (s) | Service's peak memory (MiB) "
                "|\n|---|---|---|---|---|"
            )
            for megabytes in (1, 6000):
                await place.new_namespace(namespace := f"size-{megabytes}")
                plan = await start_run(place, namespace)
                with (place.folder / FILE).open("wb") as file:
                    file.writelines(block for _ in range(megabytes))
                up, commit = await asyncio.to_thread(upload, plan, place.folder)
                run = (
                    f"http://127.0.0.1:{admin}/api/v1/namespaces/{plan.namespace}/aiperfjobs/job/runs/latest"
                )
                down = await download(f"{run}/files/{FILE}")
                print(f"| {megabytes} | {up:.3g} | {commit:.3g} | {down:.3g} | {peak_mib(service.pid):.0f} |")


if __name__ == "__main__":
    asyncio.run(main())
