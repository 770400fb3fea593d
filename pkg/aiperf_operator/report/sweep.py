"""A sweep: its answer, its trade-offs, and every variation and run."""

from collections.abc import Collection, Iterator, Sequence

from aiperf_operator.compare.comparison import messages_by_reason
from aiperf_operator.compare.contenders import by_point, every_variation, of_searches
from aiperf_operator.compare.ranking import Ranking
from aiperf_operator.model.aggregate import HEADLINE, SearchAnswer, Sweep, VariationResult
from aiperf_operator.model.findings import Finding
from aiperf_operator.model.limit import Limit
from aiperf_operator.model.run import CACHE_SHARE, Run
from aiperf_operator.report import words
from aiperf_operator.report.answer import Answer, setting_text, sweep_answer, tied_with_best
from aiperf_operator.report.job import LIVE_SECONDS
from aiperf_operator.report.page import Lead, Tile, View
from aiperf_operator.report.points import deciding_estimate
from aiperf_operator.report.ranking import standings
from aiperf_operator.report.server import facts_of_servers, provision_text
from aiperf_operator.report.sweep_plots import Chosen, Plotter
from aiperf_operator.report.tuning import patch_command, settings_plot, settings_table
from aiperf_runner.measure.cost import OUTPUT_COST
from aiperf_runner.measure.figures import Figure

UNDER_WAY = ("Pending", "Running", "Aggregating")
MAX_RUNS_LISTED = 500
MAX_COLUMNS, MAX_TILES = 7, 6
_KINDS = {"adaptive_search": "search", "zip": "paired values", "sobol": "Sobol samples"}


def sweep_view(
    sweep: Sweep, *, progress: tuple[int, int | None] | None = None, linked: Collection[str] = ()
) -> View:
    """`linked` are the UIDs of those of its jobs that have a page."""
    live, variations = sweep.phase in UNDER_WAY, every_variation(sweep)
    answer = sweep_answer(sweep, sweep.objectives[0], sweep.phase, sweep.error)
    chosen = _chosen(sweep, answer)
    plotter = Plotter(sweep, variations if sweep.searches is None else by_point(sweep), chosen)
    limited = [limit.figure for limit in plotter.limits]
    watched = dict.fromkeys([*plotter.objectives, Figure(OUTPUT_COST), *limited, *HEADLINE])
    columns = [f for f in watched if f != CACHE_SHARE and any(deciding_estimate(v, f) for v in variations)]
    runs = [(index, run) for index, trials in sweep.trials.items() for run in trials]
    runs.sort(key=lambda each: each[1].phase == "Completed" and not each[1].findings)
    several = len(sweep.searches or ()) > 1
    table = standings(Ranking(of_searches(sweep), sweep.confidence_level), ranked=False) if several else None
    plot = plotter.main()
    if sweep.tuning:
        table = settings_table(sweep.tuning, sweep.recommendation)
        plot = settings_plot(sweep.tuning, sweep.recommendation)
    tiles = (
        list(_tiles(chosen.variations[0], columns, plotter.units))
        if chosen.variations and not several
        else []
    )
    lead = Lead(
        answer,
        plot,
        tiles,
        list(_caveats(sweep, [run for _, run in runs])),
        f"{_window([run for _, run in runs if run.whole])} "
        f"Prompt tokens from a cache: {words.cache_share_of_sweep(sweep)}.",
        table,
        patch_command(sweep.recommendation, sweep.namespace) if sweep.recommendation else "",
    )
    data = {
        "sweep": sweep,
        "kind": _KINDS.get(sweep.type) or words.plain(sweep.type).lower(),
        "progress": progress,
        "limits": [words.limit_text(each, plotter.units.get(each.metric, "")) for each in plotter.limits],
        "searches": [(each, list(_search_facts(each, plotter.limits))) for each in sweep.searches or ()],
        "units": plotter.units,
        "columns": columns[:MAX_COLUMNS],
        "variations": [(each, list(_remarks(each, sweep.trials[each.index]))) for each in variations],
        "deciding_estimate": deciding_estimate,
        "chosen": chosen,
        "marked": {index for each in chosen.variations for index in each.variations or [each.index]},
        "front": set(sweep.pareto) if len(sweep.objectives) > 1 else set(),
        "runs": runs[:MAX_RUNS_LISTED],
        "run_count": len(runs),
        "has_problems": any(run.phase == "Failed" or run.partial for _, run in runs),
        "linked": linked,
        "server": list(facts_of_servers([each.run.server for each in sweep.runs if each.run.server])),
        "overview": [*plotter.pareto(), *plotter.along_parameter()],
        "trade_offs": list(plotter.trade_offs()),
        "distributions": list(plotter.distributions()),
    }
    refresh = LIVE_SECONDS if live else 0
    return View(
        "sweep.html", sweep.name, data, sweep.namespace, refresh, lead, f"{sweep.name}-{sweep.uid[:8]}"
    )


def _chosen(sweep: Sweep, answer: Answer) -> Chosen:
    is_settled = answer.tone == "good"
    if sweep.searches is not None:
        passing = [each.passing for each in sweep.searches if each.passing]
        is_settled = is_settled and all(each.outcome != "Inconclusive" for each in sweep.searches)
        return Chosen(passing, "the answer" if is_settled else "best confirmed", is_settled)
    tied = tied_with_best(sweep, sweep.objectives[0])
    word = "best measured" if not is_settled else "tied for best" if tied else "best"
    return Chosen([sweep.best, *tied] if sweep.best else [], word, is_settled)


def _tiles(variation: VariationResult, columns: Sequence[Figure], units: dict[str, str]) -> Iterator[Tile]:
    for figure in columns[:MAX_TILES]:
        if found := deciding_estimate(variation, figure):
            # A search's doubt is in its capacity. Two or three probes of a load give no useful interval.
            width = None if variation.variations else found.half_width
            doubt = f"\N{PLUS-MINUS SIGN} {words.roughly(width)}, " if width else ""
            yield Tile.of(figure, found.mean, units[figure.metric], f"{doubt}with {setting_text(variation)}")


def _caveats(sweep: Sweep, runs: list[Run]) -> Iterator[Finding]:
    if cut_short := sum(run.partial for run in runs):
        yield Finding(
            "PartialRuns", f"{cut_short} of {len(runs)} runs were cut short. No mean includes them."
        )
    # To find where a threshold is missed is what a search is for.
    failed = [r for r in runs if r.phase == "Failed" and not (sweep.searches and r.missed_threshold)]
    if failed:
        why = words.readable(failed[0].message or words.plain(failed[0].reason))
        yield Finding(
            "FailedRuns", f"{len(failed)} of {len(runs)} runs failed, and cannot win. The first: {why}"
        )
    if any(each.non_monotonic for each in sweep.searches or ()):
        yield Finding("ResultsDisagree", "A higher load passed where a lower one failed.")
    # A search's scouts are short on purpose; its answer rests on the loads that it confirmed.
    ends = [side for each in sweep.searches or () for side in (each.passing, each.failing) if side]
    telling = [r for side in ends for index in side.variations for r in sweep.trials[index]] or runs
    which = "runs that the answer rests on" if ends else "runs"
    for reason, found in messages_by_reason(each for run in telling for each in run.findings).items():
        yield Finding(reason, f"In {len(found)} of {len(telling)} {which}: {found[0]}")


def _window(runs: list[Run]) -> str:
    steady = sum(1 for run in runs if run.steady and run.steady.judged)
    if 0 < steady < len(runs):
        return (
            f"Figures are of the steady window in {steady} of {len(runs)} runs, and of the whole of the rest."
        )
    return f"Figures are of {'steady windows' if steady else 'whole runs'}."


def _search_facts(search: SearchAnswer, limits: Sequence[Limit]) -> Iterator[tuple[str, str]]:
    def side(found: VariationResult | None) -> str:
        misses = words.readable("; ".join(found.misses)) if found else ""
        return ": ".join(filter(None, (setting_text(found), misses))) if found else ""

    stop = words.sentence(words.readable(search.stop_reason))
    facts = {
        "Keeps the SLA with": side(search.passing),
        "Misses it with": side(search.failing),
        "The capacity lies at": words.capacity(search),
        "First limit reached": next((words.limit_text(e) for e in limits if str(e) == search.binding), ""),
        "What limits the server": words.sentence(search.bottleneck.message or "")
        if search.bottleneck
        else "",
        "For the demand": provision_text(search.demand) if search.demand else "",
        "Why it stopped": "" if search.outcome == "Bracketed" and "bracket" in stop else stop,
        "It took": ", ".join(filter(None, (words.counted(search.probes, "run"), words.search_time(search)))),
    }
    yield from ((name, text) for name, text in facts.items() if text)


def _remarks(variation: VariationResult, trials: Sequence[Run]) -> Iterator[tuple[str, str, str]]:
    """A tone, a word and its reason, for all that is amiss with a variation."""
    failed = [run for run in trials if run.phase in ("Failed", "Cancelled") and not run.missed_threshold]
    causes = dict.fromkeys(run.message or words.plain(run.reason or run.phase) for run in failed)
    if variation.feasible is False:
        yield "bad", "misses the SLA", words.readable("; ".join(variation.misses))
    if failed:
        word = "failed" if len(failed) == len(trials) else f"{len(failed)} of {len(trials)} failed"
        yield "bad", word, words.readable("; ".join(list(causes)[:3]))
    if doubts := [
        each
        for each in variation.undecided
        if not any(each in (r.message, r.reason, r.phase) for r in failed)
    ]:
        yield "warn", "cannot tell", words.readable("; ".join(doubts))
    if variation.skipped:
        yield "", "skipped", words.readable(variation.skipped)
    elif not trials:
        yield "", "not run", ""
    for reason in variation.validity:
        yield "warn", words.plain(reason), ""
