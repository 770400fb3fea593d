"""Any number of servers, settings or runs on one page."""

import itertools
from collections.abc import Iterator

from aiperf_operator.compare.comparison import LENGTHS, doubts_of
from aiperf_operator.compare.contenders import Contender
from aiperf_operator.compare.ranking import RUN_TO_RUN_NOISE, Difference, Ranking
from aiperf_operator.model.findings import Finding
from aiperf_operator.model.run import CACHE_SHARE, ERROR_RATE_EXCEEDED, SLA_VIOLATED
from aiperf_operator.report import words
from aiperf_operator.report.answer import ranking_answer
from aiperf_operator.report.job import NOT_CHECKED
from aiperf_operator.report.page import Lead, Standings, View
from aiperf_operator.report.plots import GREEN, GREY, MAIN_HEIGHT, SERIES, Plot, from_zero
from aiperf_operator.report.points import coordinates, mark_misses, places_of, scatter
from aiperf_operator.report.requests import LATENCIES
from aiperf_operator.report.server import server_line
from aiperf_runner.measure.figures import Figure

LENGTH_TOLERANCE = 0.05  # short runs of one workload differ by a few percent


def ranking_view(ranking: Ranking) -> View:
    contenders, answer = ranking.contenders, ranking_answer(ranking)
    limits = list(dict.fromkeys(limit for each in contenders for limit in each.limits))
    differences = ranking.differences()
    figures = [each.figure for each in limits if each.metric in LATENCIES]
    figures += [Figure(m, "p95") for m in LATENCIES if all(each.metric != m for each in figures)]
    more = [y for y in dict.fromkeys([*figures, *filter(None, [ranking.cost])]) if y != ranking.latency]
    is_settled = answer.tone == "good"
    if main := _trade_off(ranking, ranking.latency, is_settled):
        main.title += f" against {words.within_sentence(words.figure_title(*ranking.throughput))}"
        main.height = MAIN_HEIGHT
    lead = Lead(answer, main, (), list(_caveats(ranking, differences)), _basis(ranking), standings(ranking))
    data = {
        "limits": [words.limit_text(each) for each in limits],
        "plots": list(filter(None, (_trade_off(ranking, y, is_settled) for y in more))),
        "differences": [(each, _by_value(each)) for each in differences],
        "notes": [(each.name, notes) for each in contenders if (notes := list(_notes(each)))],
    }
    namespaces = {run.namespace for each in contenders for run in each.side.runs}
    names = [each.name for each in contenders]
    namespace = namespaces.pop() if len(namespaces) == 1 else ""
    return View("ranking.html", words.listed(names), data, namespace, 0, lead, "-vs-".join(names[:4]))


def standings(ranking: Ranking, *, ranked: bool = True) -> Standings:
    """One row for each contender. Unless `ranked`, they keep their order and have no place."""
    place_of: dict[Contender, str] = {}
    for tied in ranking.places if ranked else ():
        place_of |= dict.fromkeys(tied, f"{len(place_of) + 1}{' (tie)' if tied[1:] else ''}")
    ordered = [*place_of, *(each for each in ranking.contenders if each not in place_of)]
    figures = list(filter(None, (ranking.throughput, ranking.latency, ranking.cost)))
    columns = {
        "Place": [place_of.get(each, words.NONE) if ranked else "" for each in ordered],
        "Name": [each.name for each in ordered],
        "SLA": [_verdict(each) for each in ordered],
        "Capacity" if ranking.by_capacity else "Load": [_load(each) for each in ordered],
        **{words.figure_title(*f): [_figure(each, f) for each in ordered] for f in figures},
        "Limited by": [words.plain(e.bottleneck.reason) if e.bottleneck else "" for e in ordered],
        "Trials": [str(len(each.side.trials)) for each in ordered],
    }
    shown = {title: cells for title, cells in columns.items() if any(cells)}
    rows = [[cell or words.NONE for cell in row] for row in zip(*shown.values(), strict=True)]
    leaders = len(ranking.places[0]) if place_of else 0
    return Standings(list(shown), rows, leaders)


def _verdict(contender: Contender) -> str:
    judgement = contender.judgement
    return "" if judgement.met and not contender.limits else judgement.verdict.value


def _load(contender: Contender) -> str:
    load, search = contender.load, contender.search
    if load is None or (search and search.passing is None):
        return "none" if search and contender.judgement.missed else ""
    between = words.capacity(search) if search else ""
    return words.load_text(load) + (f" ({between})" if between not in ("", words.number(load.amount)) else "")


def _figure(contender: Contender, figure: Figure) -> str:
    if not (found := contender.point and contender.point.estimate(figure)):
        return ""
    unit = words.unit_of(figure.metric, contender.unit(figure.metric))
    return words.quantity(found.mean, unit) if "/1" in unit else f"{words.estimate(found)} {unit}"


def _trade_off(ranking: Ranking, y: Figure, is_settled: bool) -> Plot | None:
    x, contenders = ranking.throughput, ranking.contenders

    def unit(figure: Figure) -> str:
        return words.unit_of(figure.metric, max(each.unit(figure.metric) for each in contenders))

    plot = Plot(words.figure_title(*y), from_zero(words.figure_title(*x), unit(x)), from_zero("", unit(y)))
    for each, colour in zip(contenders, itertools.cycle(SERIES), strict=False):
        # Where colours would repeat, the names are in the table and under the pointer.
        name = each.name if len(contenders) <= len(SERIES) else ""
        scatter(plot, name, places_of(each.curve, x, y), colour, joined=len(each.curve) > 1)
    if not plot.traces:
        return None
    mark_misses(plot, places_of([point for each in contenders for point in each.curve], x, y))
    first = [each.point for each in next(iter(ranking.places), []) if each.point]
    word = "tied for first" if first[1:] else "first"
    plot.ring(word, *coordinates(places_of(first, x, y)), GREEN if is_settled else GREY)
    limits = dict.fromkeys(limit for each in contenders for limit in each.limits)
    plot.sla("x", limits, *x)
    plot.sla("y", limits, *y)
    return plot


def _caveats(ranking: Ranking, differences: list[Difference]) -> Iterator[Finding]:
    contenders = ranking.contenders
    if work := [each.setting for each in differences if each.changes_workload]:
        yield Finding("WorkloadDiffers", f"They did different work: {words.listed(work)}.")
    for metric, side in LENGTHS.items():
        lengths = {e.name: length for e in contenders if (length := e.value(Figure(metric))) is not None}
        if lengths and max(lengths.values()) > (1 + LENGTH_TOLERANCE) * min(lengths.values()):
            ends = (f"{words.number(lengths[name])} in {name}" for name in _extremes(lengths))
            yield Finding("LengthsDiffer", f"The {side}'s mean length in tokens was {' and '.join(ends)}.")
    if len({frozenset(each.limits) for each in contenders}) > 1:
        yield Finding("LimitsDiffer", "They were not all held to the same SLA, since a search keeps its own.")
    loads = {each.load for each in contenders}
    if len(loads) > 1 and (fixed := [each.name for each in contenders if len(each.curve) == 1]):
        yield Finding(
            "LoadsDiffer", f"{words.listed(fixed)} had one load only, and may serve more under another."
        )
    if bare := [e.name for e in contenders if not all(run.by_operator for run in e.side.runs)]:
        yield Finding("NotChecked", f"{words.listed(bare)}: {NOT_CHECKED}")
    if any(each.read_whole for each in contenders):
        yield Finding("WindowsDiffer", "Only some runs have a steady window, so whole runs are compared.")
    if len(versions := sorted({v for each in contenders for v in each.side.engine_versions})) > 1:
        yield Finding("EngineDiffers", f"They ran AIPerf {words.listed(versions)}.")
    if lone := [each.name for each in ranking.passing if len(each.side.trials) == 1 and not each.search]:
        noise = f"{RUN_TO_RUN_NOISE:.0%} and the chance in its number of requests"
        yield Finding("OneTrial", f"{words.listed(lone)} ran once, so the noise is assumed: {noise}.")
    for each in contenders:
        doubts = doubts_of(each.name, each.side) if each.side.trials else ()
        yield from (doubt for doubt in doubts if doubt.reason not in (SLA_VIOLATED, ERROR_RATE_EXCEEDED))


def _extremes(values: dict[str, float]) -> tuple[str, str]:
    return min(values, key=values.__getitem__), max(values, key=values.__getitem__)


def _basis(ranking: Ranking) -> str:
    test = (
        f"the {ranking.level:.0%} intervals of their capacities overlap"
        if ranking.by_capacity
        else f"Welch's test at {ranking.level:.0%} cannot tell their throughputs apart"
    )
    shares = [found for each in ranking.contenders if (found := each.value(CACHE_SHARE)) is not None]
    return f"Two tie if {test}. Prompt tokens from a cache: {words.shares(shares)}."


def _by_value(difference: Difference) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name, value in zip(difference.names, difference.values, strict=True):
        groups.setdefault(words.setting(value), []).append(name)
    return groups


def _notes(contender: Contender) -> Iterator[tuple[str, str]]:
    bottleneck, servers = contender.bottleneck, contender.side.servers
    facts = {
        "Why it has no place": words.sentence(words.readable("; ".join(contender.judgement.reasons))),
        "What limits it": words.sentence(bottleneck.message or "") if bottleneck else "",
        "Server": server_line(servers[0]) if servers else "",
    }
    yield from ((name, text) for name, text in facts.items() if text)
