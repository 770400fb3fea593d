"""What could make a run's figures mislead."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Flaw(StrEnum):
    """The `reason` of a finding."""

    PROMPTS_REPEATED = "PromptsRepeated"
    GENERATOR_OVERLOADED = "GeneratorOverloaded"
    SHARED_ENDPOINT = "SharedEndpoint"
    OTHER_LOAD = "OtherLoad"
    CONNECTIONS_PINNED = "ConnectionsPinned"
    PROMPTS_CACHED = "PromptsCached"
    OUTPUT_LENGTH_MISSED = "OutputLengthMissed"
    TOO_FEW_SAMPLES = "TooFewSamples"
    OUTAGE = "Outage"
    SERVER_RESTARTED = "ServerRestarted"
    SERVER_ROLLED_OUT = "ServerRolledOut"
    REPLICAS_CHANGED = "ReplicasChanged"
    COST_UNKNOWN = "CostUnknown"
    CONTEXT_EXCEEDED = "ContextExceeded"
    ANSWERS_NOT_CHECKED = "AnswersNotChecked"
    NOT_SETTLED = "NotSettled"
    USERS_IN_STEP = "UsersInStep"
    QUEUE_GROWING = "QueueGrowing"
    NO_TOKEN_TIMINGS = "NoTokenTimings"
    PROMPTS_TRUNCATED = "PromptsTruncated"
    TOKENIZER_MISMATCH = "TokenizerMismatch"
    INPUT_LENGTH_DIFFERS = "InputLengthDiffers"
    HIDDEN_REASONING = "HiddenReasoning"
    TOKENS_NOT_STREAMED = "TokensNotStreamed"


@dataclass(frozen=True, slots=True)
class Finding:
    reason: str  # a Flaw, or one that a later release knows
    message: str  # what was seen, and what to change

    def to_json(self) -> dict[str, str]:
        return {"reason": str(self.reason), "message": self.message}


def findings_from_json(listed: Iterable[dict[str, str]]) -> tuple[Finding, ...]:
    return tuple(Finding(each.get("reason", ""), each.get("message", "")) for each in listed)
