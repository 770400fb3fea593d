"""The results service with 100,000 stored runs: its start, its memory, and its lists and searches."""

import asyncio
import statistics
import time
from contextlib import suppress

import aiohttp

from controller_runtime.envtest import free_port
from hack.bench.arena import OUR_COMMAND, arena
from hack.bench.invented_runs import START, store_job
from hack.bench.transfer import peak_mib
from hack.cluster.shell import REPOSITORY

RUNS, REPEATS = 100_000, 5
REQUESTS = {
    "Overview": "/ui/",
    "Overview, last page": "/ui/?page=99999",
    "Search": "/ui/?q=nightly-7+completed",
    "Search that finds nothing": "/ui/?q=nothing",
    "Search for a label that every run has": "/ui/?q=series=nightly",
    "History of a label": "/ui/history?namespace=team-0&label=series=nightly",
    "List of one name": "/api/v1/namespaces/team-0/aiperfjobs/nightly-0/runs",
    "List of a namespace, 100 runs": "/api/v1/namespaces/team-0/aiperfjobs?limit=100",
    "List of a namespace, all 10,000": "/api/v1/namespaces/team-0/aiperfjobs",
}


async def seconds_for(session: aiohttp.ClientSession, path: str) -> float:
    """Until it is answered, however many tries that takes."""
    started = time.perf_counter()
    while True:
        with suppress(aiohttp.ClientError):
            async with session.get(path, raise_for_status=True) as reply:
                await reply.read()
            return time.perf_counter() - started
        await asyncio.sleep(0.05)


async def main() -> None:
    async with arena() as place:
        place.plane.install_crds("-k", REPOSITORY / "config/crd")
        store, port = place.folder / "store", free_port()
        for index in range(RUNS):
            fields = {"labels": {"series": "nightly"}, "created_at": START + 600 * index}
            store_job(store, f"team-{index % 10}", f"nightly-{index}", None, **fields)
        service_command = [str(OUR_COMMAND), "results-server", f"--bind-address=127.0.0.1:{port}"]
        headers = {"Authorization": f"Bearer {place.plane.token}"}
        starts = {  # as a URL, the folder is used as a bucket is, less the network
            "A volume with no index": store,
            "A volume with its index": store,
            "A bucket with no index": store.as_uri(),
            "A bucket with a copy of its index": store.as_uri(),
        }
        for start, location in starts.items():
            command = [*service_command, f"--store={location}"]
            started = time.perf_counter()
            with place.process(command) as service:
                async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", headers=headers) as session:
                    await seconds_for(session, "/api/v1/store")
                    print(f"{start}: ready in {time.perf_counter() - started:.1f} s")
                    for name, path in REQUESTS.items():
                        times = [await seconds_for(session, path) for _ in range(REPEATS)]
                        print(f"  {name}: {statistics.median(times):.3f} s, at most {max(times):.3f} s")
                    print(f"  Peak memory: {peak_mib(service.pid):.0f} MiB")


if __name__ == "__main__":
    asyncio.run(main())
