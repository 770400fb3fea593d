"""A sweep's results: all of them for the results service, and a bounded extract for its status."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import orjson

from aiperf_operator.analysis.stats import estimate
from aiperf_operator.api.metrics import figure
from aiperf_operator.sweep.cell import Cell, score
from aiperf_operator.sweep.front import Front
from aiperf_operator.sweep.limits import TOO_FEW_SAMPLES, judge
from aiperf_operator.sweep.plan import Plan
from aiperf_operator.sweep.progress import Progress, Run
from aiperf_operator.sweep.search.advice import Answer, by_point, point_of

Json = dict[str, Any]
Figures = dict[str, list[str]]  # metric -> statistics

SCHEMA_VERSION = 1
MAX_LISTED = 32  # entries of any one list in status
MAX_TEXT = 256
MAX_VALUES_BYTES = 2048
MAX_STATUS_FIGURES = 12
HEADLINE = (
    ("request_throughput", "avg"),
    ("output_token_throughput", "avg"),
    ("time_to_first_token", "p50"),
    ("inter_token_latency", "p50"),
    ("request_latency", "p50"),
    ("request_latency", "p99"),
)


@dataclass(frozen=True)
class Snapshot:
    """All that the full aggregate is made from. It does not change, so any thread may read it."""

    plan: Plan
    cells: list[Cell]
    runs: list[Run]
    conclusions: Json


def snapshot(progress: Progress, *, ended: bool) -> Snapshot:
    conclusions = _conclusions(progress, None, ended)
    return Snapshot(progress.plan, list(progress.cells), list(progress.runs.values()), conclusions)


def full_aggregate(taken: Snapshot) -> Json:
    plan = taken.plan
    return {
        "schemaVersion": SCHEMA_VERSION,
        "type": plan.sweep.type,
        "recipeName": plan.sweep.recipe_name,
        "confidenceLevel": plan.spec.multi_run.confidence_level,
        "objectives": [each.model_dump(by_alias=True, exclude_none=True) for each in plan.sweep.objectives],
        "sla": [
            {"metric": limit.metric, "stat": limit.stat, "op": limit.op, "threshold": limit.threshold}
            | ({"tier": tier} if tier else {})
            for tier, limits in plan.tiers.items()
            for limit in limits
        ],
        "notes": [note.message for note in plan.notes],
        **taken.conclusions,
        "variations": [_variation(plan, cell, None) for cell in taken.cells],
        "runs": [_full_run(plan, taken.cells[run.chosen.variation], run) for run in taken.runs],
    }


def short_aggregate(progress: Progress, *, ended: bool) -> Json:
    """The conclusions, and the headline figures of the latest `MAX_LISTED` variations."""
    plan, cells, figures = progress.plan, progress.cells, status_figures(progress.plan)
    conclusions = _conclusions(progress, figures, ended)
    lists = {key: value for key, value in conclusions.items() if isinstance(value, list)}
    latest = next(reversed(progress.runs), (0, 0))[0]
    start = max(0, latest + 1 - MAX_LISTED)
    return {
        **conclusions,
        **{key: value[:MAX_LISTED] for key, value in lists.items()},
        "confidence": {
            "level": plan.spec.multi_run.confidence_level,
            "variations": [_variation(plan, cell, figures) for cell in cells[start : start + MAX_LISTED]],
        },
        "truncated": any(len(each) > MAX_LISTED for each in (cells, *lists.values())),
    }


def status_figures(plan: Plan) -> Figures:
    figures: Figures = {}
    for metric, stat in list(dict.fromkeys([*plan.watched, *HEADLINE]))[:MAX_STATUS_FIGURES]:
        figures.setdefault(metric, []).append(stat)
    return figures


def bounded_values(values: Json) -> Json:
    return values if len(orjson.dumps(values)) <= MAX_VALUES_BYTES else {"truncated": True}


def _conclusions(progress: Progress, figures: Figures | None, ended: bool) -> Json:
    plan = progress.plan
    if not plan.search:
        front = progress.pareto_front()
        best = {"best": _variation(plan, progress.cells[front[0]], figures)} if front else {}
        return {**best, "pareto": front}
    searches: list[Json] = []
    front = []
    for search, indexes in enumerate(progress.probes):
        advice = progress.advice(search)
        probes = [progress.cells[index] for index in indexes]
        for answer in advice.answers:
            if advice.point is not None:
                stop_reason = "the sweep ended before the search did" if ended else ""
                answer = replace(answer, outcome="Inconclusive", stop_reason=stop_reason)
            described = _answer(plan, answer, figures) | {"probes": len(probes)}
            if advice.point is not None and not ended:
                described["outcome"] = "Searching"
            if plan.search.scenarios:
                described["scenario"] = plan.variations[search].label
            searches.append(described)
        front += _search_front(plan, probes)
    best = {"best": searches[0]["passing"]} if len(searches) == 1 and "passing" in searches[0] else {}
    return {**best, "pareto": front, "searches": searches}


def _search_front(plan: Plan, probes: Sequence[Cell]) -> list[int]:
    front = Front()
    for cells in by_point(probes).values():
        if judge((run for cell in cells for run in cell.runs), plan.limits).passed:
            front.update(cells[0].variation.index, score(cells, plan.sweep.objectives))
    return front.members()


def _answer(plan: Plan, answer: Answer, figures: Figures | None) -> Json:
    described: Json = {"outcome": answer.outcome}
    optional = {"stopReason": answer.stop_reason, "tier": answer.tier, "nonMonotonic": answer.non_monotonic}
    described |= {key: value for key, value in optional.items() if value}
    for side, cells in (("passing", answer.passing), ("failing", answer.failing)):
        if cells:
            together = Cell(cells[0].variation, tuple(run for cell in cells for run in cell.runs))
            described[side] = {
                "index": cells[0].variation.index,
                "label": cells[0].variation.label,
                "values": point_of(cells[0]),
                "variations": [cell.variation.index for cell in cells],
                "trials": len(together.successes),
                "failedTrials": len(together.runs) - len(together.successes),
                "metrics": _metrics(plan, together, figures),
            }
            if validity := _validity(plan, together):
                described[side]["validity"] = validity
            # A point passes when most of its probes do; what the others missed must not be hidden.
            if side == "passing" and (misses := judge(together.runs, plan.tiers[answer.tier]).misses):
                described[side]["misses"] = _texts(misses, figures)
    if answer.failing:
        described["failing"]["misses"] = _texts(answer.misses, figures)
    return described


def _variation(plan: Plan, cell: Cell, figures: Figures | None) -> Json:
    verdict = judge(cell.runs, plan.limits)
    variation = cell.variation
    described = {
        "index": variation.index,
        "label": variation.label if figures is None else variation.label[:MAX_TEXT],
        "values": variation.values if figures is None else bounded_values(variation.values),
        "trials": len(cell.successes),
        "failedTrials": len(cell.runs) - len(cell.successes),
        "metrics": _metrics(plan, cell, figures),
    }
    optional = {
        "feasible": verdict.passed,
        "misses": _texts(verdict.misses, figures) or None,
        "validity": _validity(plan, cell) or None,
        "skipped": cell.skipped[:MAX_TEXT] or None,
        "converged": cell.converged if plan.spec.multi_run.convergence and cell.runs else None,
        "pValue": cell.examined and cell.examined.p_value,
        "pooled": (cell.examined and cell.examined.pooled) or None,
        "perRequestError": (cell.examined and cell.examined.error[:MAX_TEXT]) or None,
    }
    if cell.proposal and plan.search and plan.search.scenarios:
        optional["scenario"] = plan.variations[cell.proposal.search].label
    return described | {key: value for key, value in optional.items() if value is not None}


def _validity(plan: Plan, cell: Cell) -> list[str]:
    """The reasons why any of the cell's successful trials could mislead."""
    reasons = {reason for run in cell.successes for reason in run.validity}
    if any(run.summary.get("total_requests", math.inf) < plan.samples_needed for run in cell.successes):
        reasons.add(TOO_FEW_SAMPLES)
    return sorted(reasons)


def _texts(texts: Sequence[str], figures: Figures | None) -> list[str]:
    return list(texts) if figures is None else [text[:MAX_TEXT] for text in texts[:3]]


def _metrics(plan: Plan, cell: Cell, figures: Figures | None) -> Json:
    """`{metric: {unit, stat: {n, mean, std, ciLow, ciHigh}}}`. With no `figures`, of them all."""
    summaries = [run.summary for run in cell.successes]
    if figures is None:
        figures = {}
        for summary in summaries:
            for metric, found in summary.items():
                stats = [stat for stat in found if stat != "unit"] if isinstance(found, dict) else ["avg"]
                figures[metric] = list(dict.fromkeys([*figures.get(metric, ()), *stats]))
    metrics: Json = {}
    for metric, stats in figures.items():
        for stat in stats:
            if values := [value for each in summaries if (value := figure(each, metric, stat)) is not None]:
                found = estimate(values, plan.spec.multi_run.confidence_level)
                metrics.setdefault(metric, {})[stat] = found.as_json()
        reported = summaries[0].get(metric) if metric in metrics else None
        if isinstance(reported, dict) and "unit" in reported:
            metrics[metric]["unit"] = reported["unit"]
    return metrics


def _full_run(plan: Plan, cell: Cell, run: Run) -> Json:
    described: Json = {
        "index": run.chosen.variation,
        "trial": run.chosen.trial,
        "seed": plan.seed(cell.variation, run.chosen.trial),
        "warmup": run.chosen.warmup,
        "phase": "Running",
    }
    if child := run.created:
        described |= {"childName": child.name, "childUid": child.uid, "childRunEpoch": child.epoch}
    if end := run.finished:
        described |= {
            "phase": end.phase,
            "reason": end.reason,
            "error": end.error,
            "partial": end.partial,
            "attempts": end.attempts,
            "startedAt": end.started_at,
            "completedAt": end.completed_at,
            "summary": end.summary,
            "validity": [{"reason": reason, "message": text} for reason, text in end.validity.items()],
        }
    return described
