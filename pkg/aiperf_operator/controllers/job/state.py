"""An AIPerfJob as its controllers read it, and the state that it is in."""

from enum import Enum, auto
from typing import Any

from pydantic import AliasPath, BaseModel, Field, ValidationError, field_validator, model_validator
from pydantic import ValidatorFunctionWrapHandler as Handler
from pydantic.alias_generators import to_camel

from aiperf_operator.api.job_status import TERMINAL_PHASES, AIPerfJobStatus
from controller_runtime import Object


class State(Enum):
    NEW = auto()  # we have written no status
    UNLAUNCHED = auto()  # something blocks the launch, or a retry is due
    LAUNCHED = auto()  # status records a workload
    STOPPING = auto()  # the monitor has told its pods to stop
    GATING = auto()  # it passed its own thresholds, and is being compared with its baseline
    ENDED = auto()
    ENDED_ELSEWHERE = auto()  # under another operator, whose status stays as it is


class Controls(BaseModel, alias_generator=to_camel):
    """What is read of the spec after the launch. Only a launch pays for validating all of it."""

    cancel: bool = False
    timeout_seconds: float = 0
    ttl_seconds_after_finished: int = 300
    keep_failed_pods: bool = False
    retries: int = Field(0, validation_alias=AliasPath("failurePolicy", "retries"))
    thresholds: Any = None
    server: Any = None
    cost: Any = None


class Job(BaseModel, frozen=True):
    stored: Any  # the object as the apiserver has it, which rendering and writes take
    spec: Controls
    status: AIPerfJobStatus

    @model_validator(mode="before")
    @classmethod
    def _keep_stored(cls, stored: Object) -> Object:
        return {"spec": {}, "status": {}, **stored, "stored": stored}

    @field_validator("spec", "status", mode="wrap")
    @classmethod
    def _skip_misfits(cls, fields: Object, read: Handler) -> Any:
        """What was stored under another operator's schema stays unread, and so unchanged."""
        try:
            return read(fields)
        except ValidationError as error:
            misfits = {each["loc"][0] for each in error.errors()}
            return read({name: value for name, value in fields.items() if name not in misfits})

    @property
    def state(self) -> State:
        status = self.status
        if status.phase in TERMINAL_PHASES:
            return State.ENDED if status.spec_hash else State.ENDED_ELSEWHERE
        if not status.spec_hash:
            return State.NEW
        if not status.workload:
            return State.UNLAUNCHED
        if status.summary:
            return State.GATING
        return State.STOPPING if status.stop else State.LAUNCHED
