"""Where the capacity lies, as a probability distribution that pools every probe.

For each limit, a grid holds every pairing of a capacity, a steepness of the figure there, and a noise from
run to run. Each pairing predicts each probe's figure and is weighted by how well it did. A prediction is
trusted less the further it reaches, and any figure may be off the curve or a plain accident, so on a cliff
only passes and misses count and the search becomes a bisection.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from aiperf_operator.model.limit import Limit
from aiperf_operator.sweep.search.evidence import Evidence, Reading

Array = NDArray[np.float64]

BEYOND = 1.5  # how far outside the searched range the capacity may lie, as a position
# By how many percent a figure grows with one percent of load, and what is usual under users and under a rate.
STEEPNESS = np.append(np.geomspace(0.1, 50, 20), [200, 1e6])  # the last is a cliff
USUAL_STEEPNESS, USUAL_RATE_STEEPNESS, STEEPNESS_SPREAD = 1.0, 2.5, 1.4
RAREST_STEEPNESS, CLIFF = 0.1, 1.5  # the odds of these, where those of the usual one are 1
# A steep figure is a queue's, whose tail rare bursts make. A gentle one loses less in a short run.
DISCOUNT_SHARE = np.interp(np.log(STEEPNESS), np.log([2, 10]), [0.45, 1.7])
RUN_NOISE, RUN_NOISE_ODDS = np.array([0.006, 0.025, 0.1]), np.array([0.75, 0.18, 0.07])
MISFIT, MISFIT_GROWTH = 0.15, 0.15  # of a prediction, and more for each unit of distance
# The density of an excess that has levelled off, of one of which only the side is right, and of any at all.
LEVEL, OFF_THE_CURVE, ACCIDENT = 0.25, 0.1, 0.001
COARSE_CELLS, FINE_CELLS = 40, 48


@dataclass(frozen=True)
class Belief:
    edges: Array  # positions
    odds_above: Array  # that the capacity is above each edge
    binding: Limit | None  # None if it is errors, a growing queue or another limit with no curve
    steepness: float  # of the binding limit

    def odds_between(self, low: float, high: float) -> float:
        from_low, from_high = np.interp([low, high], self.edges, self.odds_above)
        return float(from_low - from_high)

    def quantile(self, rank: float) -> float:
        return float(np.interp(rank, 1 - self.odds_above, self.edges))


def believe(evidence: Evidence, span: tuple[float, float]) -> Belief:
    """Works on a coarse grid first, and again with more cells where that found the capacity likely."""
    seen = [each.position for each in evidence.places()]
    edges = np.union1d(np.linspace(span[0] - BEYOND, span[1] + BEYOND, COARSE_CELLS), [*span, *seen])
    coarse = _on_grid(edges, evidence)
    low, high = coarse.quantile(0.02), coarse.quantile(0.98)
    finer = np.linspace(low, high, FINE_CELLS // 2), np.interp(_RANKS, 1 - coarse.odds_above, edges)
    return _on_grid(np.union1d(edges, np.concatenate(finer)), evidence)


_RANKS = np.linspace(0.005, 0.995, FINE_CELLS // 2)


def _on_grid(edges: Array, evidence: Evidence) -> Belief:
    """The capacity is the lowest of those that the limits allow."""
    middles, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    joint = {
        limit: _fit(middles, widths, found, evidence.is_rate)
        for limit, found in evidence.readings.items()
        if found
    }
    masses: dict[Limit | None, Array] = {None: _without_a_curve(middles, widths, evidence)}
    masses |= {limit: each.sum(axis=1) for limit, each in joint.items()}
    above = {limit: np.append(np.cumsum(mass[::-1])[::-1], 0) for limit, mass in masses.items()}
    odds_above = np.prod(list(above.values()), axis=0)
    others_hold = {limit: odds_above[:-1] / np.maximum(above[limit][:-1], 1e-300) for limit in masses}
    binding = max(masses, key=lambda limit: masses[limit] @ others_hold[limit])
    if binding is None:
        return Belief(edges, odds_above, None, STEEPNESS[-1])
    steepness = np.exp(np.average(np.log(STEEPNESS), weights=others_hold[binding] @ joint[binding]))
    return Belief(edges, odds_above, binding, float(steepness))


def _without_a_curve(middles: Array, widths: Array, evidence: Evidence) -> Array:
    log_odds = np.zeros_like(middles)
    if evidence.top_rate:
        position, blur, _ = evidence.top_rate
        variance = blur**2 + widths**2 / 12
        log_odds += np.log(_student((middles - position) ** 2, variance))
    for each in evidence.sightings:
        agrees = _is_positive((each.place.position - middles) * (1 if each.missed else -1), each.place.blur)
        log_odds += np.log(each.doubt + (1 - 2 * each.doubt) * agrees)
    mass: Array = np.exp(log_odds - log_odds.max()) * widths
    return mass / float(mass.sum())


def _fit(middles: Array, widths: Array, readings: Sequence[Reading], is_rate: bool) -> Array:
    """The odds of each capacity and steepness. The axes are: reading, capacity, steepness, noise."""
    rows = [(*each.place, each.excess, each.scatter**2 / each.samples) for each in readings]
    position, blur, discount, excess, sampling = np.array(rows).T[:, :, None, None, None]
    steepness, width = STEEPNESS[:, None], widths[:, None, None]
    distance = position + discount * (1 - DISCOUNT_SHARE[:, None]) - middles[:, None, None]
    growth = steepness * np.expm1(distance)
    predicted = _curve(growth, is_rate)
    misfit = MISFIT + MISFIT_GROWTH * np.abs(distance) + width / (3 * np.abs(distance) + width)
    slope = steepness / (1 + np.abs(growth))
    # Under a rate, a server that is 1% slower is also 1% busier.
    run_noise = RUN_NOISE * (np.maximum(slope, 1) if is_rate else 1)
    variance = sampling + (slope * blur) ** 2 + (misfit * predicted) ** 2 + run_noise**2
    on_the_curve = _student((excess - predicted) ** 2, variance)
    # Away from the limit a figure may level off: before a queue forms, or once requests time out.
    level = (abs(predicted) > abs(excess)) * LEVEL * np.minimum(2 * abs(excess), 1)
    on_its_side = _is_positive(np.where(excess > 0, distance, -distance), blur)
    off_the_curve = ACCIDENT + on_its_side * (level + OFF_THE_CURVE / (1 + abs(excess)) ** 2)
    log_odds = np.log(on_the_curve + off_the_curve).sum(axis=0)
    usual = USUAL_RATE_STEEPNESS if is_rate else USUAL_STEEPNESS
    usualness = np.maximum(
        np.exp(-((np.log(steepness / usual) / STEEPNESS_SPREAD) ** 2) / 2), RAREST_STEEPNESS
    )
    usualness[-1] = CLIFF
    prior = usualness * RUN_NOISE_ODDS * width
    mass: Array = (np.exp(log_odds - log_odds.max()) * prior).sum(axis=2)
    return mass / float(mass.sum())


def _student(squared_error: Array, variance: Array) -> Array:
    """The density of Student's t with 6 degrees of freedom."""
    tail = 1 / (1 + squared_error / (6 * variance))
    density: Array = 0.383 * tail**3 * np.sqrt(tail / variance)
    return density


def _is_positive(distance: Array, blur: Array | float) -> Array:
    """The odds, by a close fit to the normal distribution."""
    odds: Array = (1 + np.tanh(0.85 * distance / blur)) / 2
    return odds


def _curve(growth: Array, is_rate: bool) -> Array:
    """A figure's excess, given the share by which its tangent at the capacity has grown.

    With users, a latency is a straight line in their number, as each adds to a step or to the queue.
    Under a rate it is its inverse that is straight, as in any open queue.
    """
    if is_rate:
        return np.where(growth < 0, -np.log1p(np.abs(growth)), np.minimum(growth, 12))
    return np.log(np.maximum(1 + growth, 1e-9))
