"""A decision about a job, and the draft in which it takes shape."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from aiperf_operator.api.conditions import Condition
from aiperf_operator.api.job_status import AIPerfJobStatus, Attempt, StartupIssue
from aiperf_operator.controllers.job.state import Job
from aiperf_operator.model.run import Run
from aiperf_operator.workload.summary import requests_per_second
from controller_runtime.meta import format_time, parse_time

MAX_ATTEMPTS_LISTED = 50
MAX_MESSAGE = 2000
INVALID_SPEC = "InvalidSpec"


@dataclass(frozen=True)
class Ending:
    reason: str
    message: str
    phase: Literal["Completed", "Failed", "Cancelled"] = "Failed"


CANCELLED = Ending("Cancelled", "spec.cancel was set", "Cancelled")


@dataclass(frozen=True)
class Obstacle:
    """Why the job cannot go on yet."""

    reason: str
    message: str
    category: str
    patience: float | None  # seconds until it fails the job; None waits for ever
    pod: str = ""


@dataclass(frozen=True)
class Event:
    reason: str
    message: str
    warning: bool = False


class Action(Enum):
    """What a decision needs done. The job is then decided again, with what that showed."""

    PREPARE = auto()  # render it, and ask the results service whether it may start
    CREATE = auto()
    RELEASE = auto()  # the decision's status is written first
    CONFIRM = auto()  # read the workload and its pods past the caches
    LOOK_UP = auto()  # read the server's pods again, now that the run has ended
    JUDGE = auto()  # compare the run with its baseline
    DELETE_SUPPORT = auto()


@dataclass(frozen=True)
class Decision:
    status: AIPerfJobStatus
    events: tuple[Event, ...] = ()  # recorded once the status is written
    action: Action | None = None
    look_again_at: float | None = None


class Draft:
    """Its status is a shallow copy of the job's, so what is nested in it is replaced and never edited."""

    def __init__(self, job: Job, now: float) -> None:
        self.status, self.now = job.status.model_copy(), now
        self.events: list[Event] = []
        self.look_again_at: float | None = None

    def condition(self, type_: str, value: bool, reason: str, message: str = "") -> None:
        old, conditions = self.status.condition(type_), self.status.conditions or []
        since = old.last_transition_time if old and old.status == str(value) else format_time(self.now)
        new = Condition(
            type=type_,
            status="True" if value else "False",
            reason=reason,
            message=message[:MAX_MESSAGE],
            last_transition_time=since,
        )
        self.status.conditions = [new if c is old else c for c in conditions] if old else [*conditions, new]

    def has_passed(self, deadline: float) -> bool:
        """If it has not, asks to be looked at again when it does."""
        if self.now < deadline:
            self.look_again_at = min(deadline, self.look_again_at or deadline)
        return self.now >= deadline

    def begin_attempt(self, attempt: Attempt) -> None:
        self.status.attempts = [*(self.status.attempts or ()), attempt][-MAX_ATTEMPTS_LISTED:]

    def end_attempt(self, reason: str) -> None:
        status = self.status
        if status.attempts and (attempt := status.open_attempt):
            ended = attempt.model_copy(update={"end_time": format_time(self.now), "reason": reason})
            status.attempts = [*status.attempts[:-1], ended]
        if status.condition("BenchmarkRunning"):
            self.condition("BenchmarkRunning", False, reason)
        status.startup_issue = status.workers = status.live_summary = None
        status.current_phase = status.sub_phase = status.waiting_for = status.upload_error = None

    def start_over(self, reason: str) -> None:
        """Nothing of the attempt that ends may pass for the next one's."""
        self.end_attempt(reason)
        status = self.status
        status.admission_time = status.validity = status.shared_with = status.phases = None
        status.requests_completed = status.requests_per_second = None

    def hold(self, obstacle: Obstacle | None) -> Ending | None:
        """Shows what the job waits for. Returns an ending once it has waited long enough."""
        shown, self.status.startup_issue = self.status.startup_issue, None
        if obstacle is None:
            return None
        since = shown.first_observed_time if shown and shown.reason == obstacle.reason else None
        if since is None:
            since = format_time(self.now)
            self.events.append(Event(obstacle.reason, obstacle.message, warning=True))
        self.status.startup_issue = StartupIssue(
            reason=obstacle.reason,
            message=obstacle.message[:MAX_MESSAGE],
            category=obstacle.category,
            pod_name=obstacle.pod or None,
            first_observed_time=since,
            terminal_after_threshold=obstacle.patience is not None,
        )
        if obstacle.patience is not None and self.has_passed(parse_time(since) + obstacle.patience):
            return Ending(obstacle.reason, obstacle.message)
        return None

    def record_figures(self, run: Run) -> None:
        status, summary = self.status, run.summary
        if summary:
            status.summary, status.partial = summary.to_json(), run.partial
            status.requests_completed = summary.total
            status.requests_per_second = requests_per_second(summary)
        if run.steady:
            status.steady = run.steady.to_json()
        if run.bottleneck:
            status.bottleneck = run.bottleneck

    def finish(self, ending: Ending) -> None:
        self.end_attempt(ending.reason)
        status, failed = self.status, ending.phase == "Failed"
        status.phase, status.reason = ending.phase, ending.reason
        status.completion_time = format_time(self.now, micro=True)
        if failed:
            status.error = ending.message[:MAX_MESSAGE]
        if ending.reason == INVALID_SPEC:
            self.condition("ConfigValid", False, ending.reason, ending.message)
        self.condition("Complete", ending.phase == "Completed", ending.reason, ending.message)
        self.condition("Failed", failed, ending.reason, ending.message)
        self.events.append(Event(ending.reason, ending.message, warning=failed))
        self.look_again_at = None


def requested_stop(job: Job) -> Ending | None:
    """The monitor records a stop in status, since the spec that caused it can be edited back."""
    if stop := job.status.stop:
        return CANCELLED if stop.reason == CANCELLED.reason else Ending(stop.reason, stop.message)
    return CANCELLED if job.spec.cancel else None
