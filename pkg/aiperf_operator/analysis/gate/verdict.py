"""A gate's verdict. Holm's method keeps the chance of a false alarm, on any of its figures, under 5%."""

from collections.abc import Sequence
from dataclasses import dataclass

from aiperf_operator.analysis.gate.change import Change, Onset
from aiperf_operator.analysis.gate.pair import against_one_run
from aiperf_operator.analysis.gate.refusals import incomparable
from aiperf_operator.analysis.gate.series import Series
from aiperf_operator.analysis.server_changes import effect, server_changes, what_changed
from aiperf_operator.api.baseline import Baseline, GateStatus, Measurement, PastRun
from aiperf_runner.measure.figures import Figure

REGRESSION, INCONCLUSIVE, PASS = "Regression", "Inconclusive", "Pass"
FALSE_ALARM_RATE = 0.04  # the tests are approximate, and 5% is the promise
MAX_CHANGES_LISTED = 64
MAX_CHANGES_DESCRIBED = 5


@dataclass(frozen=True)
class Judgement:
    verdict: str
    message: str
    status: GateStatus | None = None


def gated_figures(settings: Baseline) -> list[Figure]:
    return [Figure(metric.metric_tag, metric.stat) for metric in settings.metrics]


def judge(
    baseline: Measurement,
    current: Measurement,
    settings: Baseline,
    past: Sequence[PastRun] = (),
    *,
    joins_series: bool = False,
) -> Judgement:
    if refusal := incomparable(baseline, current, gated_figures(settings)):
        return Judgement(INCONCLUSIVE, refusal, GateStatus(baseline=baseline.name, changes=[]))
    return judge_samples(baseline, Series(past, current, joins_series), settings)


def judge_samples(baseline: Measurement, series: Series, settings: Baseline) -> Judgement:
    judged = _verdicts(_changes(baseline, series, settings))
    verdict, worst = judged[0]
    described = [_describe(each, change) for each, change in judged if each == verdict != PASS]
    against = (
        f"the series' last {len(series.past)} runs" if worst.onset and series.past[1:] else baseline.name
    )
    found = "; ".join(described[:MAX_CHANGES_DESCRIBED]) or "nothing got worse by enough to matter"
    sentences = [f"against {against}: {found}"]
    status = GateStatus(
        baseline=baseline.name, changes=[change.status(each) for each, change in judged[:MAX_CHANGES_LISTED]]
    )

    onset = Onset(series.current.name, baseline.server, series.current.server)
    effects = []
    if verdict == REGRESSION:
        effects = [effect(worst.metric.metric_tag, worst.metric.stat, worst.worsening)]
        onset = worst.onset or onset
        if series.joins:
            status.first_bad_run = onset.run
            sentences.append(f"The first bad run is {onset.run}")
    if changed := what_changed(server_changes(onset.server_before, onset.server), effects):
        status.what_changed = changed
        sentences.append(f"In the server, {changed}")
    if verdict != REGRESSION and (blind := _cannot_tell([change for _, change in judged], series)):
        status.cannot_tell = blind
        sentences.append(blind)
    return Judgement(verdict, ". ".join(sentences), status)


def _changes(baseline: Measurement, series: Series, settings: Baseline) -> list[Change]:
    current = series.current
    variations = baseline.samples | current.samples
    alarm_rate = FALSE_ALARM_RATE / (len(variations) * len(settings.metrics))
    changes = []
    for variation in variations:
        noise = settings.run_to_run_noise
        # A sweep's trials are runs, and show their own noise; but not what differs from night to night.
        if variation and not series.joins:
            noise = 0
        for metric in settings.metrics:
            before, after = baseline.samples_of(variation, metric), current.samples_of(variation, metric)
            changes.append(
                series.change(variation, metric, noise, alarm_rate)
                or against_one_run(variation, metric, before, after, noise=noise, alarm_rate=alarm_rate)
            )
    return changes


def _verdicts(changes: list[Change]) -> list[tuple[str, Change]]:
    """The worst first."""
    judged, significant = [], True
    for rank, change in enumerate(sorted(changes, key=lambda change: change.p_value)):
        significant = significant and change.p_value <= FALSE_ALARM_RATE / (len(changes) - rank)
        judged.append((REGRESSION if significant else INCONCLUSIVE if change.doubt else PASS, change))
    order = (REGRESSION, INCONCLUSIVE, PASS)
    return sorted(judged, key=lambda each: (order.index(each[0]), -each[1].worsening))


def _cannot_tell(changes: list[Change], series: Series) -> str | None:
    blind_below = [change.blind_below for change in changes if change.blind_below]
    if not blind_below:
        return None
    cure = "Set runToRunNoise if you know it"
    if series.joins and series.runs_to_go:
        cure = f"The series needs {series.runs_to_go} more of its runs to learn that"
    return (
        f"A worsening under {max(blind_below):.0%} cannot be told from noise, "
        f"as it is not known how much runs differ. {cure}"
    )


def _describe(verdict: str, change: Change) -> str:
    parts = []
    if change.relative is not None:
        noise = "" if change.noise is None else f", where runs differ by {change.noise:.1%}"
        parts.append(
            f"went from {change.baseline:.4g} to {change.current:.4g} ({change.relative:+.1%}{noise})"
        )
    if verdict == INCONCLUSIVE:
        parts.append(change.doubt)
    return f"{change.name} {' and '.join(parts)}"
