"""What a runner reports every few seconds, and the status fields that show it."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, StringConstraints

from aiperf_operator.store.record import Document
from aiperf_operator.workload.summary import headline_fields
from aiperf_runner.measure.figures import Figures
from controller_runtime import Object

Word = Annotated[str, StringConstraints(max_length=128)]
Count = Annotated[NonNegativeInt, Field(lt=2**53)]
Metric = Annotated[dict[Word, float | Word], Field(max_length=16)]


class PhaseProgress(Document):
    completed: Count
    errors: Count
    total: Count | None = None


class Progress(Document):
    sub_phase: Word
    waiting_for: str = Field("", max_length=500)
    current_phase: Word = ""
    summary: dict[Word, Metric | float] = Field({}, max_length=24)
    phases: dict[Word, PhaseProgress] = Field({}, max_length=200)
    upload_error: str = Field("", max_length=1000)

    def status_fields(self) -> Object:
        """An empty value stands for a field that should not be there."""
        summary = Figures.from_json(self.summary)
        return {
            "subPhase": self.sub_phase,
            "waitingFor": self.waiting_for,
            "uploadError": self.upload_error,
            "currentPhase": self.current_phase,
            "liveSummary": summary.to_json(),
            "phases": {name: _phase_fields(name, phase) for name, phase in self.phases.items()},
            **headline_fields(summary),
        }


def _phase_fields(name: str, phase: PhaseProgress) -> Object:
    fields = {"phaseName": name, "requestsCompleted": phase.completed, "requestsErrors": phase.errors}
    if phase.total:
        return fields | {
            "requestsTotal": phase.total,
            "requestsProgressPercent": round(100 * phase.completed / phase.total, 1),
        }
    return fields
