"""Drives AIPerf's `adaptiveScale` on the batching model. It runs under the engine's Python.

The strategy, its controller and its judging of each window are the engine's own, with default settings, on
a virtual clock. What stands in is the issuing of requests: users are let in and retired as it sets the limit.
"""

import asyncio
import importlib
from random import Random
from types import SimpleNamespace
from typing import Any

from hack.bench.capacity.cases import Case, Result
from hack.bench.capacity.nvidia_planners import theirs
from hack.mock_server.scheduler import Request, Scheduler

SUSTAIN_SECONDS = 60  # it has no default; this is two windows


class _Users:
    """A closed loop whose number of users can change."""

    def __init__(self, case: Case) -> None:
        self.now = 0.0
        self._drawn, self._gauss = case.drawn, Random(case.seed).gauss
        self._scheduler, self._in_flight = Scheduler(case.drawn.server), 0
        self._slowness = self._gauss(1, case.drawn.noise.run)

    def run(self, users: int, until: float) -> list[Request]:
        workload, ended = self._drawn.workload, []
        while self.now < until:
            step = self._scheduler.begin_step(self.now)  # new requests just miss it
            for _ in range(users - self._in_flight):
                prompt = max(1, round(self._gauss(workload.input_tokens, workload.input_stddev)))
                answer = max(2, round(self._gauss(workload.output_tokens, workload.output_stddev)))
                self._scheduler.add(Request(self.now, prompt, answer))
            if step:
                repeats = 1 if users > self._in_flight else step.repeats
                self.now += repeats * step.seconds * self._slowness * self._gauss(1, self._drawn.noise.step)
                finished = self._scheduler.end_step(step, self.now, repeats)
                ended += finished
            self._in_flight = max(users, self._in_flight) - (len(finished) if step else 0)
        return ended


def search(case: Case) -> Result:
    users = _Users(case)
    clock = SimpleNamespace(perf_counter=lambda: users.now, time_ns=lambda: round(users.now * 1e9))
    for module in ("adaptive_scale", "adaptive_scale_controller"):
        vars(importlib.import_module(f"aiperf.timing.strategies.{module}"))["time"] = clock
    answer = asyncio.run(_scale(_strategy(case, clock), users))
    return Result(answer, 1, users.now)


def _strategy(case: Case, clock: SimpleNamespace) -> Any:
    models = "timing.config.CreditPhaseConfig", "timing.adaptive_config.AdaptiveTimingConfig"
    fields = {name: field.default for model in models for name, field in theirs(model).model_fields.items()}
    config = SimpleNamespace(**fields)
    config.concurrency = config.adaptive_control_max = case.hi
    config.adaptive_sustain_duration_sec = SUSTAIN_SECONDS
    config.adaptive_sla_filters = [
        theirs("config.sweep.adaptive.SLAFilter").model_validate(each) for each in case.sla
    ]
    strategy = object.__new__(theirs("timing.strategies.adaptive_scale.AdaptiveScaleStrategy"))
    strategy._config, strategy._user_strategy = config, None
    strategy._lifecycle = SimpleNamespace(now_ns=clock.time_ns)
    strategy._init_adaptive_control(SimpleNamespace(set_session_limit=_nothing))
    strategy._init_controller_state()
    strategy._init_window_state()
    strategy._emit_event = strategy._record_candidate = strategy._write_summary = _nothing  # they write files
    strategy._stop_sending = _nothing
    strategy._set_control(strategy._control.minimum)
    return strategy


def _nothing(*_: object, **__: object) -> None:
    pass


async def _scale(strategy: Any, users: _Users) -> float:
    while strategy._controller_phase != "complete":
        ended = users.run(int(strategy._control.current), users.now + strategy._assessment_period)
        for each in ended:
            await strategy.handle_first_token(
                SimpleNamespace(credit_id=each.number, ttft_ns=(each.first_token - each.sent) * 1e9)
            )
            await strategy.handle_credit_result(
                SimpleNamespace(
                    credit=SimpleNamespace(id=each.number, issued_at_ns=each.sent * 1e9),
                    error=None,
                    request_latency_ns=(each.ended - each.sent) * 1e9,
                    inter_token_latency_ns=(each.ended - each.first_token) * 1e9 / (each.output_tokens - 1),
                    output_sequence_length=each.output_tokens,
                )
            )
        await strategy._assess_window()
    return float(strategy._last_good_concurrency or 0)
