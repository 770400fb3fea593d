"""Splits the time between tokens into what any step costs, what the batch adds and what prompts add."""

import math
from dataclasses import dataclass

from aiperf_runner.measure.pace import Pace

STANDARD_ERRORS = 2
LEAST_DOUBT = 0.03  # no server is exactly linear
# A batch that never fell to this share of one replica's only wobbled, which says nothing of its cost.
SMALL_BATCH = 0.75


@dataclass(frozen=True)
class Share:
    value: float
    doubt: float

    def is_above(self, level: float) -> bool:
        return self.value - self.doubt > level

    def is_below(self, level: float) -> bool:
        return self.value + self.doubt < level


UNKNOWN = Share(0, math.inf)


@dataclass(frozen=True)
class StepTime:
    """Shares of a request's time in the steady window."""

    prefill: Share = UNKNOWN
    decode: Share = UNKNOWN
    load: Share = UNKNOWN  # the two together
    prefill_lead: Share = UNKNOWN  # the first less the second


def split_step_time(pace: Pace | None, own_prompt: float, replicas: float) -> StepTime:
    """`own_prompt` is the share of a request's time that passes before its first token.

    Users who move as one have their prompts read together, which the time between tokens never shows.
    """
    fit, rest = _fit(pace, replicas), 1 - own_prompt

    def scaled(share: Share, added: float) -> Share:
        return Share(added + rest * share.value, rest * share.doubt) if share is not UNKNOWN else share

    return StepTime(
        scaled(fit.prefill, own_prompt),
        scaled(fit.decode, 0),
        scaled(fit.load, own_prompt),
        scaled(fit.prefill_lead, own_prompt),
    )


def _fit(pace: Pace | None, replicas: float) -> StepTime:
    """By least squares. In units of the steady means, each slope is a share."""
    if pace is None or min(pace.batch_variance, pace.prompt_variance) <= 0:
        return StepTime()
    freedom = max(pace.observations - 3, 1)

    def share(value: float, unexplained: float, leverage: float) -> Share:
        doubt = STANDARD_ERRORS * math.sqrt(max(unexplained * leverage, 0) / freedom) + LEAST_DOUBT
        return Share(value, doubt)

    batch, prompt, both = pace.batch_variance, pace.prompt_variance, pace.batch_prompt
    determinant = batch * prompt - both**2
    if determinant <= 0 or pace.least_batch > SMALL_BATCH / replicas:
        prefill = pace.prompt_gap / prompt
        alone = share(prefill, pace.gap_variance - prefill * pace.prompt_gap, 1 / prompt)
        return StepTime() if alone.is_above(1.1) else StepTime(alone)
    decode = (pace.batch_gap * prompt - pace.prompt_gap * both) / determinant
    prefill = (pace.prompt_gap * batch - pace.batch_gap * both) / determinant
    unexplained = pace.gap_variance - decode * pace.batch_gap - prefill * pace.prompt_gap
    found = StepTime(
        share(prefill, unexplained, batch / determinant),
        share(decode, unexplained, prompt / determinant),
        share(prefill + decode, unexplained, (batch + prompt - 2 * both) / determinant),
        share(prefill - decode, unexplained, (batch + prompt + 2 * both) / determinant),
    )
    # No part of a time is negative: such a server does not work as the fit supposes.
    is_absurd = found.prefill.is_below(-0.1) or found.decode.is_below(-0.1) or found.load.is_above(1.1)
    return StepTime() if is_absurd else found
