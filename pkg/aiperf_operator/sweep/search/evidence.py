"""What the probes so far say about one set of limits. Every verdict and margin is the judge's."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import NamedTuple

from aiperf_operator.analysis.judge import Judgement, judge, judge_trials, too_few_samples
from aiperf_operator.api.metrics import is_one_figure
from aiperf_operator.model.findings import Flaw
from aiperf_operator.model.limit import Limit
from aiperf_operator.model.run import Run
from aiperf_operator.sweep.load import SearchedLoad
from aiperf_operator.sweep.search.advice import point_of
from aiperf_operator.sweep.search.axis import Axis
from aiperf_operator.sweep.variation import VariationState
from aiperf_runner.measure.figures import RANKS, Metric
from aiperf_runner.measure.requests import LATENCY
from aiperf_runner.measure.window import TOP_RATE, Pacing

MAX_UNMEASURED = 2  # probes of one load that may give no usable figures before the search stays below it
DOUBT, SCOUT_DOUBT = 0.03, 0.1  # the odds that a bare verdict is on the wrong side
UNSETTLED_BLUR, TOP_RATE_BLUR = 0.2, 0.01
SLOW_QUEUE_BLUR = 0.08  # just over the server's top rate, a queue grows too slowly for one run to show it
LARGEST_EXCESS = 10
# The rest is measured on the batching model. Requests in flight together share the server's state, so a turn
# is worth at most this many samples, and stands for its number of users only to within this share.
SAMPLES_A_TURN, TURN_BLUR = 30, 0.02
# Random arrivals blur a run's rate by this share over the root of its requests.
RATE_BLUR = 1.1
# A short run also lacks the rare bursts that make a long one's tail, and so looks like one at a lower rate.
BURST_BIAS, TURN_BIAS = 0.4, 1.8
_NORMAL = NormalDist()


class Place(NamedTuple):
    """The steady load that a run stands for."""

    position: float
    blur: float = 1e-6  # the standard error of that
    discount: float = 0  # by which it was lowered, as a short run flatters


class Reading(NamedTuple):
    place: Place
    excess: float  # over the limit, as the log of a ratio
    scatter: float  # its standard error times the root of `samples`
    samples: int


class Sighting(NamedTuple):
    """Whether a probe missed in a way that has no figure to follow, such as by errors."""

    place: Place
    missed: bool
    doubt: float


@dataclass
class Point:
    """The probes of one load. Scouts are not among them: they aim the search, and settle nothing."""

    load: float
    probes: list[VariationState] = field(default_factory=list)
    judgements: list[Judgement] = field(default_factory=list)

    @property
    def passes(self) -> int:
        return sum(each.met for each in self.judgements)

    @property
    def misses(self) -> int:
        return sum(each.missed for each in self.judgements)


class Evidence:
    def __init__(
        self, axis: Axis, load: SearchedLoad | None, limits: Sequence[Limit], probes: Sequence[VariationState]
    ) -> None:
        self._axis, self._load, self._limits = axis, load, limits
        self.is_rate = load is not None and load.pacing is Pacing.RATE
        self._is_uncapped_rate = self.is_rate and not (load and load.is_capped)
        self.readings: dict[Limit, list[Reading]] = {each: [] for each in limits if _has_a_curve(each)}
        self.sightings: list[Sighting] = []
        self.top_rate: Place | None = None  # what the server took in when its queue kept growing
        self.points: dict[float, Point] = {}
        self.scouted: dict[float, Point] = {}
        self.unmeasurable: dict[float, tuple[str, ...]] = {}  # and why
        self.to_repeat: VariationState | None = None  # the last probe, if it showed nothing
        self.too_short = 0  # how many of the last probes, in a row, were
        self._unmeasured = Counter[float]()
        for probe in probes:
            self._add(probe)

    def places(self) -> list[Place]:
        places = [each.place for each in self.sightings]
        places += (each.place for found in self.readings.values() for each in found)
        return [*places, self.top_rate] if self.top_rate else places

    def _add(self, probe: VariationState) -> None:
        (load,) = point_of(probe).values()
        judgement = judge_trials(self._limits, probe.runs)
        point = (self.scouted if probe.is_scout else self.points).setdefault(load, Point(load))
        point.probes.append(probe)
        point.judgements.append(judgement)
        is_short = not judgement.decided and all(map(self._was_too_short, probe.runs))
        self.too_short = self.too_short + 1 if is_short else 0
        self.to_repeat = None
        if judgement.decided:
            self._read(probe, load, judgement)
        # A queue that is still filling can only flatter, and users who start together can only harm.
        elif is_short and probe.is_scout and self.too_short < 3 and (self.is_rate or judgement.margin > 0):
            self._read_curves(probe, load)
        else:
            self._unmeasured[load] += 1
            if self._unmeasured[load] < MAX_UNMEASURED + (is_short and probe.is_scout):
                self.to_repeat = probe
            else:
                self.unmeasurable[load] = judgement.reasons
                self.sightings += [Sighting(Place(self._axis.position(load)), True, DOUBT)] * MAX_UNMEASURED

    def _read(self, probe: VariationState, load: float, judgement: Judgement) -> None:
        explained = any(each.excess >= 0 for each in self._read_curves(probe, load))
        if top_rates := [found for run in probe.runs if (found := self._top_rate(run))]:
            # The lowest that is credible: a server may hold more for a while than once it has been swamped.
            known = filter(None, (self.top_rate, *top_rates))
            self.top_rate = min(known, key=lambda each: each.position + 2 * each.blur)
            return
        missed = judgement.missed and not explained
        place = min(self._place(run, load) for run in probe.runs)
        if self.is_rate and not missed:
            place = Place(place.position - SLOW_QUEUE_BLUR, math.hypot(place.blur, SLOW_QUEUE_BLUR))
        self.sightings.append(Sighting(place, missed, SCOUT_DOUBT if probe.is_scout else DOUBT))

    def _read_curves(self, probe: VariationState, load: float) -> list[Reading]:
        """One reading for each limit: that of the worst trial, as every trial must keep it."""
        usable = [run for run in probe.runs if run.whole and not run.finding(Flaw.GENERATOR_OVERLOADED)]
        found = []
        for limit, readings in self.readings.items():
            margins = [(judge(limit, run).margin, run) for run in usable]
            margin, run = min(margins, key=lambda each: each[0], default=(-math.inf, None))
            if run and math.isfinite(margin):
                excess = min(max(-margin, -LARGEST_EXCESS), LARGEST_EXCESS)
                samples = max(run.figures_of(limit.metric).counted, 1)
                found.append(Reading(self._place(run, load), excess, self._scatter(limit, run), samples))
                readings.append(found[-1])
        return found

    def _place(self, run: Run, load: float) -> Place:
        if place := self._place_of_rate(run):
            return place
        position = self._axis.position(load)
        if self._load and run.steady:
            return Place(
                position, TURN_BLUR * math.sqrt(_in_flight(run) / max(run.steady.figures.total, 1)) + 1e-6
            )
        return Place(position, UNSETTLED_BLUR) if run.finding(Flaw.NOT_SETTLED) else Place(position)

    def _top_rate(self, run: Run) -> Place | None:
        if not (self._is_uncapped_rate and (rate := run.value(TOP_RATE))) or run.summary.failed:
            return None
        return Place(math.log(rate), math.hypot(TOP_RATE_BLUR, 1 / math.sqrt(run.summary.total)))

    def _place_of_rate(self, run: Run) -> Place | None:
        """By what was served: random arrivals miss their rate, and a server that is filling serves less."""
        figures = run.figures_of("request_throughput")
        served = (figures.value("request_throughput") or 0) * figures.total / max(figures.succeeded, 1)
        if not (served and self._is_uncapped_rate):
            return None
        if run.steady:
            bias = (
                BURST_BIAS / math.sqrt(figures.total) + TURN_BIAS * math.sqrt(_in_flight(run)) / figures.total
            )
            return Place(math.log(served) - bias, RATE_BLUR / math.sqrt(figures.total), bias)
        return Place(math.log(served), UNSETTLED_BLUR) if run.finding(Flaw.NOT_SETTLED) else None

    def _scatter(self, limit: Limit, run: Run) -> float:
        if (metric := run.figures_of(limit.metric).metric(limit.metric)) is None:
            return 0
        # A request's latency follows mostly from its own length. Under a rate, what is shared is in the blur.
        shared = 0 if limit.metric == LATENCY or self.is_rate else _in_flight(run) / SAMPLES_A_TURN
        return _scatter_of(metric, limit.stat) * math.sqrt(1 + shared)

    def _was_too_short(self, run: Run) -> bool:
        if not run.whole or run.finding(Flaw.GENERATOR_OVERLOADED):
            return False
        too_few = any(too_few_samples(each.figure, run) for each in self._limits)
        return too_few or any(map(run.finding, (Flaw.NOT_SETTLED, Flaw.USERS_IN_STEP)))


def _has_a_curve(limit: Limit) -> bool:
    return not is_one_figure(limit.metric) and limit.op != "==" and limit.threshold > 0


def _in_flight(run: Run) -> float:
    return (run.value("request_throughput") or 0) * (run.value(LATENCY) or 0) / 1000


def _scatter_of(metric: Metric, stat: str) -> float:
    """A statistic's error times the root of its samples, taking the values around it for log-normal."""
    rank = min(max(RANKS.get(stat, 0.5), 0.01), 0.99)
    known = sorted(
        (RANKS[name], value) for name, value in metric.stats.items() if name[0] == "p" and value > 0
    )
    if len(known) < 2:
        return 0
    low_rank, low = max((each for each in known if each[0] < rank), default=known[0])
    high_rank, high = min((each for each in known if each[0] > rank), default=known[-1])
    if high_rank == low_rank:
        return 0
    spread = math.log(high / low) / (_NORMAL.inv_cdf(high_rank) - _NORMAL.inv_cdf(low_rank))
    return spread * math.sqrt(rank * (1 - rank)) / _NORMAL.pdf(_NORMAL.inv_cdf(rank))
