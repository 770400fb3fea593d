"""How long a probe runs. A turn is the time of one request, in which every user is served once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from aiperf_operator.analysis.judge import judge_trials
from aiperf_operator.api.metrics import samples_needed
from aiperf_operator.sweep.ledger import Size
from aiperf_operator.sweep.plan import Plan
from aiperf_operator.sweep.search.advice import point_of
from aiperf_operator.sweep.variation import VariationState
from aiperf_runner.measure.requests import LATENCY
from aiperf_runner.measure.window import Pacing

FIRST_TURN_SECONDS = 1.0  # a guess, until a probe has run
RAMP_TURNS = 0.85  # the first user's answer, which is quicker than usual, ends as the last user starts
MOST_SAMPLES = 2500


@dataclass(frozen=True)
class _Turns:
    left_out: float  # of the steady window, with some to spare
    scout: float  # inside it, at least
    confirming: float
    most: float


_TURNS = {Pacing.USERS: _Turns(2.4, 1.3, 2, 6), Pacing.RATE: _Turns(3.6, 2.5, 4, 8)}


class Sizer:
    def __init__(
        self, plan: Plan, search: int, probes: Sequence[VariationState], hinted_turn: float | None
    ) -> None:
        self._plan, self._load, self._probes = plan, plan.loads[search], probes
        self._fewest_samples = math.ceil(1.2 * max(20, *(samples_needed(each.stat) for each in plan.judged)))
        self._first_turn = hinted_turn or FIRST_TURN_SECONDS
        self._turns: dict[float, float] = {}
        for probe in probes:
            (load,) = point_of(probe).values()
            for run in probe.runs:
                if self._is_rate and not any(judge_trials(each, [run]).met for each in plan.tiers.values()):
                    # Time in a queue that a lower rate would not have is no part of a turn.
                    self._first_turn = (run.summary.value(LATENCY, "min") or 0) / 1000 or self._first_turn
                elif ms := run.value(LATENCY):
                    self._turns[load] = ms / 1000

    def size(self, load: float, *, confirms: bool, samples: float = 0, too_short: int = 0) -> Size:
        """`samples` are wanted inside the window. Each probe that was `too_short` doubles the next."""
        spec = self._load
        if spec is None:
            return Size()
        turn, turns = self._turn_seconds(load), _TURNS[spec.pacing]
        in_flight = load * turn if self._is_rate else load
        fewest = max(self._fewest_samples, in_flight * turns.scout) * 2**too_short
        left_out = in_flight * (turns.left_out + spec.ramp_seconds / turn)
        ramp = 0.0 if self._is_rate or spec.ramp_seconds or load == 1 else RAMP_TURNS * turn
        ramp = float(f"{min(ramp, (spec.seconds or math.inf) / 3 if confirms else math.inf):.3g}")
        if confirms and spec.is_sized:
            return Size(spec.requests and max(spec.requests, math.ceil(left_out + fewest)), ramp)
        if confirms:
            fewest = max(fewest, 3 * self._fewest_samples, in_flight * turns.confirming)
        samples = min(samples, max(MOST_SAMPLES, in_flight * turns.most), spec.requests or math.inf)
        return Size(math.ceil(left_out + max(fewest, samples)), ramp)

    def seconds(self, load: float, size: Size) -> float:
        """From the end of one probe to the end of the next, as far as those so far tell."""
        if self._load is None:
            return median([probe.seconds for probe in self._probes[-3:]] or [0])
        turn = self._turn_seconds(load)
        sending = (size.requests or math.inf) / load * (1 if self._is_rate else turn)
        if size.requests is None or (self._load.seconds and self._load.requests):
            sending = min(sending, self._load.seconds or 0)
        return self._plan.trials * (sending + turn) + self._overhead()

    @property
    def _is_rate(self) -> bool:
        return self._load is not None and self._load.pacing is Pacing.RATE

    def _overhead(self) -> float:
        """Pod starts, warm-ups and cooldowns."""
        spare = [
            probe.seconds - sum(run.summary.value("benchmark_duration") or 0 for run in probe.runs)
            for probe in self._probes
        ]
        return max(median(spare or [0]), 0)

    def _turn_seconds(self, load: float) -> float:
        """On the line through the two nearest loads, but never falling, and never outgrowing the load."""
        if not self._turns:
            return self._first_turn
        near, *others = sorted(self._turns, key=lambda other: abs(math.log(other / load)))
        turn = self._turns[near]
        far = next((other for other in others if abs(math.log(other / near)) > 0.2), None)
        if far is None:
            return turn * math.pow(load / near, 0.3)
        on_the_line = turn + (self._turns[far] - turn) * (load - near) / (far - near)
        return median([turn, on_the_line, turn * load / near])
