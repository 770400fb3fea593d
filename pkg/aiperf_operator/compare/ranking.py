"""Puts contenders in order. Those that cannot be told from the leader share its place."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from aiperf_operator.analysis.means import Mean, welch_of_means
from aiperf_operator.analysis.server_changes import server_changes
from aiperf_operator.analysis.specs import workload_differences
from aiperf_operator.api.metrics import better
from aiperf_operator.compare.comparison import DEFAULT_LEVEL
from aiperf_operator.compare.contenders import THROUGHPUTS, Contender
from aiperf_operator.model.aggregate import Estimate
from aiperf_operator.model.server import Server
from aiperf_runner.measure.cost import OUTPUT_COST, REQUEST_COST
from aiperf_runner.measure.figures import Figure
from aiperf_runner.measure.requests import LATENCY, TTFT

T = TypeVar("T")

# One run cannot show how much it would differ from the next. It is taken to differ by this share, and by
# the chance in its number of requests.
RUN_TO_RUN_NOISE = 0.03
_KNOWN = 1e6  # the degrees of freedom of an error that is assumed
_CAPACITY_FOUND = ("Bracketed", "LimitNotReached")
# How much load was sent, and with which seed. It is shown elsewhere, or tells nothing.
_SIZE_OF_THE_LOAD = re.compile(
    r"randomSeed$|sweep\.|benchmark\.(warmup|dataset\.(entries|randomSeed)$"
    r"|profiling\.(concurrency|users|rate|requests|duration|gracePeriod|concurrencyRamp))"
)


@dataclass(frozen=True)
class Difference:
    setting: str
    values: list[object]  # one for each contender that knows it; None where it is not set
    names: list[str]
    changes_workload: bool = False


@dataclass(frozen=True)
class Ranking:
    contenders: Sequence[Contender]
    level: float = DEFAULT_LEVEL

    @property
    def passing(self) -> list[Contender]:
        return [each for each in self.contenders if each.judgement.met]

    @property
    def by_capacity(self) -> bool:
        """Whether each is a search for the same kind of load. If not, the order is by throughput."""
        passing = self.passing
        found = all(each.search and each.search.outcome in _CAPACITY_FOUND and each.load for each in passing)
        return found and len({each.load.is_users for each in passing if each.load}) == 1

    @property
    def throughput(self) -> Figure:
        return self._in_all(THROUGHPUTS) or THROUGHPUTS[-1]

    @property
    def latency(self) -> Figure:
        """The first that a limit is set on."""
        limited = [limit.figure for each in self.contenders for limit in each.limits if limit.is_ceiling]
        timed = [each for each in limited if re.search("latency$|^time_to_", each.metric)]
        return self._in_all([*timed, Figure(TTFT, "p95")]) or Figure(LATENCY, "p95")

    @property
    def cost(self) -> Figure | None:
        """None unless all that pass have a price, in one currency."""
        figure = self._in_all([Figure(OUTPUT_COST), Figure(REQUEST_COST)])
        return figure if figure and len({each.unit(figure.metric) for each in self.passing}) == 1 else None

    @property
    def places(self) -> list[list[Contender]]:
        """Of those that keep the SLA, the best first."""
        if not self.by_capacity:
            return self.places_by(self.throughput, self.passing)
        ordered = sorted(self.passing, key=lambda each: -each.load.amount if each.load else 0)
        return _places(ordered, lambda leader, other: _capacity(leader)[0] > _capacity(other)[1])

    def places_by(self, figure: Figure, among: Sequence[Contender]) -> list[list[Contender]]:
        means = {each: found for each in among if (found := _mean(each, figure))}
        sign = 1 if better(figure.metric) == "higher" else -1
        ordered = sorted(means, key=lambda each: -sign * means[each].value)
        return _places(ordered, lambda a, b: differ(means[a], means[b], self.level, len(means)))

    def differences(self) -> list[Difference]:
        return [*self._in_the_servers(), *self._in_the_specs()]

    def _in_all(self, figures: Sequence[Figure]) -> Figure | None:
        measured = self.passing or [each for each in self.contenders if each.point and each.point.metrics]
        return next((f for f in figures if all(each.value(f) is not None for each in measured)), None)

    def _in_the_servers(self) -> Iterator[Difference]:
        servers = {each.name: each.side.servers[0] for each in self.contenders if each.side.servers}
        # What one server does not know is no change from it, so the one that knows most is the reference.
        reference = max(servers.values(), key=lambda each: len(each.to_json()), default=Server())
        changes = {name: {c.setting: c for c in server_changes(reference, s)} for name, s in servers.items()}
        looked_up = {name for name, server in servers.items() if server.image or not reference.image}
        for setting, any_change in {s: c for each in changes.values() for s, c in each.items()}.items():
            known = [name for name in servers if name in looked_up or setting in changes[name]]
            values: list[object] = [
                changes[name][setting].after if setting in changes[name] else any_change.before
                for name in known
            ]
            yield Difference(setting, values, known)

    def _in_the_specs(self) -> Iterator[Difference]:
        specs = {each.name: spec for each in self.contenders if (spec := each.side.spec or each.side.outline)}
        first = next(iter(specs.values()), {})
        found = [{d.path: d for d in workload_differences(first, spec)} for spec in specs.values()]
        for path, any_one in {path: d for each in found for path, d in each.items()}.items():
            if not _SIZE_OF_THE_LOAD.match(path):
                values = [each[path].b if path in each else any_one.a for each in found]
                yield Difference(
                    path.removeprefix("benchmark."), values, list(specs), any_one.changes_workload
                )


def differ(a: Mean, b: Mean, level: float, among: int) -> bool:
    """Stricter the more there are, so that the truly best is in the first place at that `level`."""
    return welch_of_means(a, b, 1 - (1 - level) / max(among - 1, 1)).significant


def mean_over_trials(found: Estimate) -> Mean | None:
    """None for one trial."""
    return None if found.std is None else Mean(found.mean, found.std / math.sqrt(found.n), found.n - 1)


def _mean(contender: Contender, figure: Figure) -> Mean | None:
    if not (found := contender.point and contender.point.estimate(figure)):
        return None
    mean = mean_over_trials(found)
    if mean is None:
        requests = sum(run.figures_of(figure.metric).succeeded for run in contender.side.trials)
        # Arrivals at a rate are random. Users wait for their answers, which evens them out.
        scatter = 0.5 if contender.load and contender.load.is_users else 1
        share = math.hypot(RUN_TO_RUN_NOISE, scatter / math.sqrt(requests) if requests else 0)
        mean = Mean(found.mean, abs(found.mean) * share, _KNOWN)
    if contender.search and contender.load and contender.load.amount:
        # Another search would have ended at another load. Its interval spans about four standard errors.
        low, high = _capacity(contender)
        share = (high - low) / 4 / contender.load.amount if math.isfinite(high) else 0
        if (error := abs(mean.value) * share) > mean.error:
            return Mean(mean.value, math.hypot(error, mean.error), _KNOWN)
    return mean


def _capacity(contender: Contender) -> tuple[float, float]:
    interval = contender.search.interval if contender.search else None
    if interval is None:
        amount = contender.load.amount if contender.load else 0
        return amount, amount
    return interval.low, math.inf if interval.high is None else interval.high


def _places(ordered: list[T], beats: Callable[[T, T], bool]) -> list[list[T]]:
    places = []
    while ordered:
        leader, *rest = ordered
        ordered = [other for other in rest if beats(leader, other)]
        places.append([leader, *(other for other in rest if other not in ordered)])
    return places
