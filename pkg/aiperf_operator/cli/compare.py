"""Compares what the user names, and prints it."""

from pathlib import Path

from aiperf_operator.cli.connection.target import Target
from aiperf_operator.cli.errors import CommandError, ExitCode
from aiperf_operator.cli.output.display import Sheet, Table, emit, say
from aiperf_operator.cli.report import save
from aiperf_operator.cli.sources import Sources
from aiperf_operator.compare.comparison import Comparison, compare_sides
from aiperf_operator.compare.sides import NotComparable, named_apart, pairs_with_specs, sides_of
from aiperf_operator.report import words
from aiperf_operator.report.answer import comparison_answer
from aiperf_operator.report.comparison import VERDICTS, change_text, comparison_view, interval_text

_CSV_FIELDS = {
    **{name: name for name in ("metric", "stat", "unit", "a", "b", "difference", "percent")},
    "ci_low": "ciLow",
    "ci_high": "ciHigh",
    "p_value": "pValue",
    "verdict": "verdict",
}


async def show_comparison(target: Target, a: str, b: str | None, level: float, output: str) -> None:
    if not 0 < level < 1:
        raise CommandError("--confidence must be between 0 and 1, such as 0.95", ExitCode.INVALID)
    try:
        async with Sources(target) as sources:
            given = [a] if b is None else [a, b]
            groups = [await sources.group(each) for each in given]
            named = zip(given, named_apart([subjects for subjects, _ in groups]), strict=True)
            ours, *theirs = [sides_of(name, subjects) for name, (_, subjects) in named]
            finders = groups[0][1], groups[-1][1]
            pairs, left_over = await pairs_with_specs(ours, next(iter(theirs), None), *finders)
    except NotComparable as error:
        raise CommandError(str(error), ExitCode.INVALID) from error
    comparisons = [compare_sides(*pair, level) for pair in pairs]
    if output == "html":
        save(comparison_view(comparisons, left_over), Path("-"))
        return
    not_compared = [side.name for side in left_over]
    data = {"comparisons": [each.as_json() for each in comparisons], "notCompared": not_compared}
    if output in ("table", "markdown"):
        for index, comparison in enumerate(comparisons):
            print(end="\n" if index else "")
            emit(output, None, _sheet(comparison))
    else:
        emit(output, data, Sheet(flat=_flat(comparisons)))
    if not_compared:
        say(f"Not compared, for want of a measured counterpart: {', '.join(not_compared)}")


def _sheet(comparison: Comparison) -> Sheet:
    sides = Table(
        ["Side", "Name", "Trials", "AIPerf", "Variation"],
        [
            [letter, side.name, len(side.trials), ", ".join(side.engine_versions), side.label]
            for letter, side in (("A", comparison.a), ("B", comparison.b))
        ],
    )
    changes = Table(
        ["Metric", "Stat", "Unit", "A", "B", "Change", "Interval", "Verdict"],
        [
            [
                *(each.metric, each.stat, each.unit, each.test.mean_a, each.test.mean_b),
                *(change_text(each), interval_text(each), VERDICTS.get(each.verdict, each.verdict)),
            ]
            for each in comparison.changes
        ],
    )
    lengths = Table(
        ["Metric", "Stat", "A", "B", "Change"],
        [[c.metric, c.stat, c.test.mean_a, c.test.mean_b, change_text(c)] for c in comparison.lengths],
        "Actual lengths, in tokens",
    )
    config = Table(
        ["Field", "A", "B", "Changes the workload"],
        [
            [d.path, words.setting(d.a, 80), words.setting(d.b, 80), d.changes_workload]
            for d in comparison.config
        ],
        "Config differences",
    )
    server = Table(
        ["Setting", "A", "B"],
        [
            [c.setting, words.setting(c.before, 80), words.setting(c.after, 80)]
            for c in comparison.server_changes
        ],
        "Server differences",
    )
    notes = [f"Server: {comparison.what_changed}"] if comparison.what_changed else []
    notes += (f"{caveat.reason}: {caveat.message}" for caveat in comparison.caveats)
    notes += [comparison.basis, comparison.prompts]
    if any(each.test.can_tell for each in comparison.changes):
        notes.append(comparison.method)
    tables = [sides, changes, lengths, server, config]
    return Sheet(tables=tables, notes=notes, answer=str(comparison_answer(comparison)))


def _flat(comparisons: list[Comparison]) -> Table:
    """Each row repeats the caveats, since a CSV file has no other place for them."""
    rows = []
    for comparison in comparisons:
        a, b, described = comparison.a, comparison.b, comparison.as_json()
        caveats = "; ".join(dict.fromkeys(each["reason"] for each in described["caveats"]))
        sides = [a.name, a.label, len(a.trials), b.name, b.label, len(b.trials)]
        rows += [
            [*sides, *map(change.get, _CSV_FIELDS.values()), caveats]
            for change in (*described["metrics"], *described["lengths"])
        ]
    about = [f"{letter}_{field}" for letter in "ab" for field in ("name", "label", "trials")]
    return Table([*about, *_CSV_FIELDS, "caveats"], rows)
