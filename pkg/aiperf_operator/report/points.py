"""Variations as points with intervals, for a sweep's plots and for those of several contenders."""

from collections.abc import Sequence
from typing import NamedTuple

from aiperf_operator.model.aggregate import Estimate, VariationResult
from aiperf_operator.report import words
from aiperf_operator.report.plots import Plot, error_bars
from aiperf_runner.measure.figures import Figure


class Place(NamedTuple):
    variation: VariationResult
    x: Estimate
    y: Estimate


def deciding_estimate(variation: VariationResult, figure: Figure) -> Estimate | None:
    """What the sweep decided by: the figure of all the trials' requests together, if it worked that out."""
    pooled = variation.pooled.get(str(figure))
    return variation.estimate(figure) if pooled is None else Estimate(n=variation.trials, mean=pooled)


def places_of(variations: Sequence[VariationResult], x: Figure | str, y: Figure) -> list[Place]:
    """`x` may be the path of a parameter. What lacks a figure has no place."""

    def along(each: VariationResult) -> Estimate | None:
        return Estimate(n=1, mean=each.values[x]) if isinstance(x, str) else deciding_estimate(each, x)

    return [Place(v, at, up) for v in variations if (at := along(v)) and (up := deciding_estimate(v, y))]


def coordinates(places: Sequence[Place]) -> tuple[list[float], list[float]]:
    return [each.x.mean for each in places], [each.y.mean for each in places]


def scatter(plot: Plot, name: str, places: Sequence[Place], colour: str, *, joined: bool) -> None:
    if places:
        xs, ys = coordinates(places)
        plot.add(
            words.setting(name, 60),
            xs,
            ys,
            colour,
            (_hover(each) for each in places),
            mode="lines+markers" if joined else "markers",
            marker={"size": 8},
            error_x=error_bars(xs, [each.x.half_width for each in places], colour),
            error_y=error_bars(ys, [each.y.half_width for each in places], colour),
        )


def mark_misses(plot: Plot, places: Sequence[Place]) -> None:
    plot.cross("misses the SLA", *coordinates([each for each in places if each.variation.feasible is False]))


def _hover(place: Place) -> str:
    written = (words.estimate(each) for each in (place.x, place.y))
    doubts = map(words.plain, place.variation.validity)
    return "\n".join([words.short_label(place.variation), ", ".join(written), *doubts])
