"""Runs a sweep that tunes a server: the real plan, edits, tuner and searches, on imagined copies."""

from collections.abc import Callable
from dataclasses import dataclass

from aiperf_operator.model.run import Run
from aiperf_operator.model.tuning import Fate
from aiperf_operator.server.original import Original
from aiperf_operator.server.pods import Pod
from aiperf_operator.sweep.ledger import CopyCreated, CopyPlaced, CopyReady, Entry, Finished, StudyEnded
from aiperf_operator.sweep.plan import Plan
from aiperf_operator.sweep.progress import Progress
from aiperf_operator.sweep.schedule import next_step
from controller_runtime import Object
from hack.bench.simulation import Server


@dataclass(frozen=True)
class Copy:
    seconds: float  # until it is ready, or has failed
    server: Server | None
    fate: Fate = Fate.OUT_OF_MEMORY  # without a server


def simulate_tuning(
    plan: Plan, workload: Object, start: Callable[[Object], Copy], *, gap_seconds: float = 1
) -> tuple[Progress, list[Entry]]:
    """The sweep at its end, and its ledger. `start` is given each copy's serving container."""
    space, progress, now = plan.tuned, Progress(plan), 1.0
    original, server = Original(space.original, workload), None
    ledger: list[Entry] = [space.survey({str(space.original): original})]
    progress.apply(ledger)
    while not (step := next_step(progress, now)).done:
        entries, study = step.entries, progress.studies and progress.studies.current
        if entries:
            pass
        elif progress.active:
            assert server
            index, trial = next(iter(progress.active))
            run = Run.from_status(
                {"phase": "Completed"} | server(progress.variations[index].variation, trial)
            )
            now += gap_seconds + (run.summary.value("benchmark_duration") or 0)
            entries = [Finished(index, trial, now, run)]
        elif study and not study.created:
            spec, number = original.changed(space.change(study.setting)), study.number
            copy, gpus = start(original.serving(spec)), Pod({"spec": spec}).gpus
            created = CopyCreated(number, "uid", original.container, 8000, gpus, original.patch_to(spec))
            entries = [created, CopyPlaced(number, now, "uid")]
            now, server = now + copy.seconds, copy.server
            entries.append(
                CopyReady(number, now, "10.0.0.1") if server else StudyEnded(number, now, copy.fate)
            )
        else:
            assert step.wake_at
            now = step.wake_at
        progress.apply(entries)
        ledger += entries
    return progress, ledger
