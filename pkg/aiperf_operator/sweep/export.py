"""The files that the results service keeps of a sweep."""

from collections.abc import Iterable
from typing import Any

import orjson

from aiperf_operator.api.tuning import as_text
from aiperf_operator.model.aggregate import SearchAnswer, Sweep, VariationResult
from aiperf_operator.model.tuning import SettingResult
from aiperf_operator.sweep.spreadsheet import to_csv
from aiperf_runner.measure.figures import Json


def export_files(sweep: Sweep) -> dict[str, bytes]:
    tables = {"aggregate.csv": variation_rows(sweep.variations)}
    if sweep.searches is not None:
        tables["searches.csv"] = _rows(
            [(_search_columns(each), _figures(each.passing)) for each in sweep.searches]
        )
    if sweep.tuning:
        tables["settings.csv"] = _rows([(_setting_columns(each), {}) for each in sweep.tuning.settings])
    files = {name: to_csv(rows).encode() for name, rows in tables.items()}
    return {"aggregate.json": orjson.dumps(sweep.to_json()), **files}


def variation_rows(variations: Iterable[VariationResult]) -> list[list[Any]]:
    """The header comes first."""
    return _rows([(_variation_columns(each), _figures(each)) for each in variations])


def _variation_columns(variation: VariationResult) -> Json:
    return {
        "index": variation.index,
        "label": variation.label,
        **_values("values", variation),
        "trials": variation.trials,
        "failed_trials": variation.failed_trials,
        "feasible": variation.feasible,
        "misses": "; ".join(variation.misses),
        "undecided": "; ".join(variation.undecided),
        "validity": "; ".join(variation.validity),
        "skipped": variation.skipped,
    }


def _search_columns(search: SearchAnswer) -> Json:
    described = {
        "scenario": search.scenario,
        "tier": search.tier,
        "outcome": search.outcome,
        "probes": search.probes,
        "interval.low": search.interval and search.interval.low,
        "interval.high": search.interval and search.interval.high,
        "binding": search.binding,
    }
    return described | _values("passing", search.passing) | _values("failing", search.failing)


def _setting_columns(setting: SettingResult) -> Json:
    values = {f"settings.{name}": as_text(value) for name, value in setting.settings.items()}
    return setting.model_dump(mode="json", exclude={"settings"}) | values


def _values(prefix: str, variation: VariationResult | None) -> Json:
    return {f"{prefix}.{path}": value for path, value in variation.values.items()} if variation else {}


def _figures(variation: VariationResult | None) -> Json:
    return {
        f"{metric}.{stat}.{column}": value
        for metric, estimates in (variation.metrics.items() if variation else ())
        for stat, found in estimates.stats.items()
        for column, value in found.model_dump(exclude={"n"}, exclude_none=True).items()
    }


def _rows(halves: list[tuple[Json, Json]]) -> list[list[Any]]:
    """Each row comes as its description and its figures, so that all figures end up on the right."""
    columns = list(dict.fromkeys(name for half in (0, 1) for row in halves for name in row[half]))
    return [columns, *(list(map((described | figures).get, columns)) for described, figures in halves)]
