"""How long one namespace waits for a start or a cancel while another burdens the operator."""

import asyncio
import os
import select
import signal
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from aiperf_operator.kinds import AIPERF_JOB, AIPERF_SWEEP
from aiperf_operator.service.uploads import REQUESTS_A_POD
from controller_runtime import Key, Kind, Object
from controller_runtime.kinds import JOB
from controller_runtime.meta import status_of
from hack.bench.arena import SPEC, Arena, Stopwatch, arena, memory_mib
from hack.bench.pod_upload import stall_uploads, start_run
from hack.bench.simulation import BENCHMARK
from hack.cluster.shell import REPOSITORY

REPEATS = 5
SLOW_TEMPLATE = "{% for a in range(1000) %}{% for b in range(1000) %}{% endfor %}{% endfor %}{{ 32 + n }}"
ROWS = [{"text": f"Prompt {number} of this large inline dataset"} for number in range(10_000)]


@dataclass(frozen=True)
class Burden:
    name: str
    resources: list[tuple[Kind, Object]] = field(default_factory=list)
    stalling_pods: int = 0
    hangs_the_service: bool = False


def sweep(parameters: Object, variables: Object | None = None, **benchmark: Object) -> Object:
    grid = {"type": "grid", "parameters": parameters}
    return {"benchmark": BENCHMARK | benchmark, "sweep": grid, "variables": variables or {}}


SMALL_SWEEP = sweep({"concurrency": [1, 2]})
BURDENS = (
    Burden("Nothing"),
    Burden(
        "16 sweeps of 2,000 variations with slow templates",
        [(AIPERF_SWEEP, sweep({"variables.n": list(range(2000))}, {"n": 0}, dataset={"isl": SLOW_TEMPLATE}))]
        * 16,
    ),
    Burden(
        "A sweep of 300 variations with 10,000 inline rows",
        [
            (
                AIPERF_SWEEP,
                sweep({"concurrency": list(range(1, 301))}, dataset={"type": "file", "records": ROWS}),
            )
        ],
    ),
    Burden(
        "A job of 2^63 - 1 requests",
        [(AIPERF_JOB, {"benchmark": BENCHMARK | {"profiling": {"concurrency": 1, "requests": 2**63 - 1}}})],
    ),
    Burden("3 pods whose uploads all stall", stalling_pods=3),
    Burden("The results service hangs", hangs_the_service=True),
)


class Tenant:
    """The one that is timed. Each method returns seconds."""

    def __init__(self, place: Arena, namespace: str, watch: Stopwatch) -> None:
        self._client, self._namespace, self._watch = place.client, namespace, watch

    async def start(self, kind: Kind, name: str) -> float:
        """Until its workload, or its first child's, is released."""
        started, is_sweep = time.perf_counter(), kind == AIPERF_SWEEP
        metadata = {"namespace": self._namespace, "name": name}
        await self._client.create(kind, {"metadata": metadata, "spec": SMALL_SWEEP if is_sweep else SPEC})
        return await self._watch.when(f"{name}-v00" if is_sweep else name) - started

    async def cancel(self, kind: Kind, name: str) -> float:
        key = Key(self._namespace, name)
        found, started = await self._client.get(kind, key), time.perf_counter()
        await self._client.patch(kind, found, {"spec": {"cancel": True}})
        while status_of(await self._client.get(kind, key)).get("phase") != "Cancelled":
            await asyncio.sleep(0.02)
        return time.perf_counter() - started


async def time_tenant(tenant: Tenant, before_cancels: Callable[[], None]) -> list[list[float]]:
    """The starts of jobs and of sweeps, and then their cancels."""
    names = {
        kind: [f"{kind.plural}-{number}" for number in range(REPEATS)] for kind in (AIPERF_JOB, AIPERF_SWEEP)
    }
    starts = [[await tenant.start(kind, name) for name in each] for kind, each in names.items()]
    before_cancels()
    return starts + [[await tenant.cancel(kind, name) for name in each] for kind, each in names.items()]


async def measure(place: Arena, number: int, burden: Burden) -> str:
    noisy, timed = f"noisy-{number}", f"timed-{number}"
    stalling, stalled = [f"{noisy}-{pod}" for pod in range(burden.stalling_pods)], []
    for namespace in (noisy, timed, *stalling):
        await place.new_namespace(namespace)
    with place.operator(noisy, timed, *stalling) as operator:

        def hang_the_service() -> None:  # only now, as no run starts while its results could be lost
            if burden.hangs_the_service:
                os.kill(operator.service.pid, signal.SIGSTOP)

        async with place.stopwatch(timed, JOB) as watch:
            tenant = Tenant(place, timed, watch)
            await tenant.start(AIPERF_SWEEP, "first")  # both processes are up, and have loaded their modules
            for index, (kind, spec) in enumerate(burden.resources):
                metadata = {"namespace": noisy, "name": f"burden-{index}"}
                await place.client.create(kind, {"metadata": metadata, "spec": spec})
            for namespace in stalling:
                plan = await start_run(place, namespace)
                stalled += await asyncio.to_thread(stall_uploads, plan, REQUESTS_A_POD)
            times = await time_tenant(tenant, hang_the_service)
        os.kill(operator.service.pid, signal.SIGCONT)
        if select.select(stalled, [], [], 0)[0]:
            raise RuntimeError("an upload was answered, so it did not stall")
        for connection in stalled:
            connection.close()
        cells = [f"{statistics.median(each):.2f} ({max(each):.2f})" for each in times]
        return f"| {burden.name} | {' | '.join(cells)} | {memory_mib(operator.manager):.0f} |"


async def main() -> None:
    print("Median seconds, with the longest in brackets.\n")
    print("| Meanwhile | Start a job | Start a sweep | Cancel a job | Cancel a sweep | Manager (MiB) |")
    print("|---" + "|--:" * 5 + "|")
    async with arena() as place:
        place.plane.install_crds("-k", REPOSITORY / "config/crd")
        for number, burden in enumerate(BURDENS):
            print(await measure(place, number, burden), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
