"""What a sweep does next."""

from dataclasses import dataclass, field

from aiperf_operator.model.tuning import Fate
from aiperf_operator.sweep.convergence import needs_examining
from aiperf_operator.sweep.ledger import Chosen, Entry, Proposed, StudyEnded
from aiperf_operator.sweep.progress import Lane, Progress, RunKey
from aiperf_operator.sweep.tune.choose import next_study
from aiperf_operator.sweep.tune.review import conclude, review
from aiperf_operator.sweep.tune.studies import Studies


@dataclass
class Step:
    entries: list[Entry] = field(default_factory=list)  # to record; each `Chosen` then gets a child
    examine: list[int] = field(default_factory=list)  # variations whose per-request values are needed first
    wake_at: float | None = None  # the end of the nearest cooldown
    done: bool = False


def next_step(progress: Progress, now: float) -> Step:
    if progress.studies:
        return _tuning_step(progress, progress.studies, now)
    if progress.cancelled or progress.gave_up:
        return Step(done=not progress.active)
    return _next_runs(progress, now)


def _tuning_step(progress: Progress, studies: Studies, now: float) -> Step:
    """The copy's own news, from its creation until it is ready, come from whoever watches it."""
    study, is_over = studies.current, progress.cancelled or progress.gave_up or studies.stopped
    if study is None:
        begun = None if is_over or progress.active else next_study(studies, len(progress.runs), now)
        return Step([begun] if begun else [], done=not (begun or progress.active))
    deadline = studies.deadline(study)
    if is_over or (deadline is not None and now >= deadline):
        why = "the sweep ended" if is_over else "the budget was spent"
        at = min(now, deadline or now)
        return Step([StudyEnded(study.number, at, Fate.CUT_SHORT, why)], wake_at=now)
    if study.ready is None or progress.active:
        return Step(wake_at=deadline)
    searches = None
    if progress.plan.finds_capacity and all(
        progress.is_complete(progress.variations[i]) for i in study.variations
    ):
        if isinstance(found := review(progress, studies, study, now), StudyEnded):
            return Step([found], wake_at=now)
        searches = found
    step = _next_runs(progress, now, searches)
    if step.done:
        return Step([conclude(progress, study, now)], wake_at=now)
    step.wake_at = min(filter(None, (step.wake_at, deadline)), default=None)
    return step


def _next_runs(progress: Progress, now: float, searches: list[int] | None = None) -> Step:
    """With `searches`, only those get a new probe."""
    step = Step()
    free = progress.plan.spec.parallelism - len(progress.active)
    next_index = len(progress.variations)
    for lane in _idle_lanes(progress) if free else ():
        if lane.last and needs_examining(progress.plan, progress.variations[lane.last.variation]):
            step.examine.append(lane.last.variation)
            continue
        if (found := _next_run(progress, lane, searches or lane.searches, next_index, now)) is None:
            continue
        variation, trial = (found.variation, 0) if isinstance(found, Proposed) else found
        if (ready_at := _cooled_down_at(progress, lane, variation, trial)) > now:
            step.wake_at = min(ready_at, step.wake_at or ready_at)
            continue
        if isinstance(found, Proposed):
            step.entries.append(found)
            next_index += 1
        step.entries.append(Chosen(variation, trial, _keeps_warmup(progress, lane, variation, trial)))
        if not (free := free - 1):
            break
    step.done = not (progress.active or step.entries or step.examine or step.wake_at)
    return step


def _idle_lanes(progress: Progress) -> list[Lane]:
    """The lane that has waited longest comes first, so that endpoints take turns."""
    busy = [progress.lane_of(variation) for variation, _ in progress.active]
    idle = (lane for lane in progress.lanes if lane not in busy)
    return sorted(idle, key=lambda lane: lane.last.at if lane.last else 0.0)


def _next_run(
    progress: Progress, lane: Lane, searches: list[int], next_index: int, now: float
) -> Proposed | RunKey | None:
    for search in searches:
        if probes := progress.probes[search]:
            latest = progress.variations[probes[-1]]
            if not progress.is_complete(latest):
                return probes[-1], len(latest.runs)
    for search in searches:
        advice = progress.advice(search)
        if advice.point is not None:
            return Proposed(next_index, search, advice.point, advice.confirms, advice.size, now)
    return next(iter(lane.waiting), None)


def _cooled_down_at(progress: Progress, lane: Lane, variation: int, trial: int) -> float:
    if lane.last is None:
        return 0.0
    between_variations = progress.plan.sweep.cooldown_seconds if variation != lane.last.variation else 0.0
    between_trials = progress.plan.spec.multi_run.cooldown_seconds if trial > lane.last.trial else 0.0
    cooldown = max(between_variations, between_trials)
    return lane.last.at + cooldown if cooldown else 0.0


def _keeps_warmup(progress: Progress, lane: Lane, variation: int, trial: int) -> bool:
    multi_run = progress.plan.spec.multi_run
    if trial == 0 or not multi_run.disable_warmup_after_first:
        return True
    if "disable_warmup_after_first" in multi_run.model_fields_set:
        return False
    # The server is warm for this configuration only if it has just served it to the end.
    return not (lane.last and lane.last.variation == variation and lane.last.run.passed)
