"""The steps by which a job's status moves. Each edits a draft, which the reconciler then writes once."""

import copy
from dataclasses import dataclass, field

from aiperf_operator.api.job_status import TERMINAL_PHASES
from aiperf_operator.model.run import Run
from aiperf_operator.workload.summary import headline_fields
from controller_runtime import Object
from controller_runtime.meta import find_condition, format_time, parse_time, set_condition, status_of

# What the results service writes while a run lasts.
LIVE_FIELDS = ("currentPhase", "subPhase", "waitingFor", "uploadError", "liveSummary")
MAX_ATTEMPTS_LISTED = 50
MAX_MESSAGE = 2000


@dataclass(frozen=True)
class Ending:
    reason: str
    message: str
    phase: str = "Failed"


CANCELLED = Ending("Cancelled", "spec.cancel was set", "Cancelled")


@dataclass(frozen=True)
class Obstacle:
    """Why no load can start yet."""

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


@dataclass
class Draft:
    """The status to write, the Events to record once it is written, and when to look again."""

    status: Object
    now: float
    events: list[Event] = field(default_factory=list)
    deadline: float | None = None
    # The run passed its own thresholds, and what is left is to compare it with its baseline.
    passed_so_far: Ending | None = None

    @staticmethod
    def of(job: Object, now: float) -> "Draft":
        status = dict(status_of(job))
        if "attempts" in status:
            status["attempts"] = copy.deepcopy(status["attempts"])
        return Draft(status, now)

    def condition(self, type_: str, value: bool, reason: str, message: str = "") -> None:
        set_condition(self.status, type_, value, reason, message[:MAX_MESSAGE], self.now)

    def drop(self, *fields: str) -> None:
        for name in fields:
            self.status.pop(name, None)

    def has_passed(self, deadline: float) -> bool:
        """If it has not, asks to be looked at again when it does."""
        if self.now < deadline:
            self.deadline = min(deadline, self.deadline or deadline)
        return self.now >= deadline

    def open_attempt(self) -> Object | None:
        attempts = self.status.get("attempts")
        return attempts[-1] if attempts and "endTime" not in attempts[-1] else None

    def begin_attempt(self, attempt: Object) -> None:
        self.status["attempts"] = [*self.status.get("attempts", []), attempt][-MAX_ATTEMPTS_LISTED:]

    def end_attempt(self, reason: str) -> None:
        if attempt := self.open_attempt():
            attempt.update(endTime=format_time(self.now), reason=reason)
        if find_condition(self.status, "BenchmarkRunning"):
            self.condition("BenchmarkRunning", False, reason)
        self.drop("startupIssue", "workers", *LIVE_FIELDS)

    def start_over(self, reason: str) -> None:
        """Nothing of the attempt that ends may pass for the next one's."""
        self.end_attempt(reason)
        self.drop("admissionTime", "validity", "phases", "requestsCompleted", "requestsPerSecond")

    def hold(self, obstacle: Obstacle | None) -> Ending | None:
        """Shows what the job waits for. Returns an ending once it has waited long enough."""
        shown = self.status.get("startupIssue", {})
        if obstacle is None:
            self.drop("startupIssue")
            return None
        since = (
            shown["firstObservedTime"] if shown.get("reason") == obstacle.reason else format_time(self.now)
        )
        if shown.get("reason") != obstacle.reason:
            self.events.append(Event(obstacle.reason, obstacle.message, warning=True))
        self.status["startupIssue"] = {
            "reason": obstacle.reason,
            "message": obstacle.message[:MAX_MESSAGE],
            "category": obstacle.category,
            "firstObservedTime": since,
            "terminalAfterThreshold": obstacle.patience is not None,
            **({"podName": obstacle.pod} if obstacle.pod else {}),
        }
        if obstacle.patience is not None and self.has_passed(parse_time(since) + obstacle.patience):
            return Ending(obstacle.reason, obstacle.message)
        return None

    def record_figures(self, run: Run) -> None:
        if run.summary:
            self.status |= {
                "summary": run.summary.to_json(),
                "partial": run.partial,
                **headline_fields(run.summary),
            }
        if run.steady:
            self.status["steady"] = run.steady.to_json()

    def finish(self, ending: Ending) -> None:
        self.end_attempt(ending.reason)
        self.status |= {
            "phase": ending.phase,
            "reason": ending.reason,
            "completionTime": format_time(self.now, micro=True),
        }
        if ending.phase == "Failed":
            self.status["error"] = ending.message[:MAX_MESSAGE]
        self.condition("Complete", ending.phase == "Completed", ending.reason, ending.message)
        self.condition("Failed", ending.phase == "Failed", ending.reason, ending.message)
        self.events.append(Event(ending.reason, ending.message, warning=ending.phase == "Failed"))
        self.deadline = None


def is_terminal(status: Object) -> bool:
    return status.get("phase") in TERMINAL_PHASES


def requested_stop(job: Object) -> Ending | None:
    """The monitor records a stop in status, since the spec that caused it can be edited back."""
    if stop := status_of(job).get("stop"):
        return CANCELLED if stop["reason"] == CANCELLED.reason else Ending(stop["reason"], stop["message"])
    return CANCELLED if job["spec"].get("cancel") is True else None
