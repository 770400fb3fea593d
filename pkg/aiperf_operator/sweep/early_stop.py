"""`sweep.earlyStop`: once a load brings errors or no more throughput, higher loads are skipped."""

import bisect
from collections import defaultdict
from collections.abc import Sequence

from aiperf_operator.api.sweep_block import GridSweep, ZipSweep
from aiperf_operator.model.run import ERROR_RATE_EXCEEDED
from aiperf_operator.sweep.expand import Variation
from aiperf_operator.sweep.variation import VariationState

# Throughput is compared across at least this rise in load; across less, noise would pass for saturation.
MIN_LOAD_RATIO = 1.5


class LoadSeries:
    """Groups the variations that differ only in load. A zip sweep is a single series."""

    def __init__(self, sweep: GridSweep | ZipSweep, load_path: str, variations: Sequence[Variation]) -> None:
        assert sweep.early_stop is not None
        self._rule = sweep.early_stop
        self._load_path = load_path
        groups: dict[str, list[tuple[float, int]]] = defaultdict(list)
        for variation in variations:
            others = [value for path, value in variation.values.items() if path != load_path]
            key = repr(others) if isinstance(sweep, GridSweep) else ""
            groups[key].append((variation.values[load_path], variation.index))
        for series in groups.values():
            series.sort()
        self._series = {index: series for series in groups.values() for _, index in series}

    def to_skip(self, states: Sequence[VariationState], state: VariationState) -> tuple[list[int], str]:
        """After a run of `state`: the variations with a higher load that it rules out, and why."""
        series, load = self._series[state.variation.index], state.variation.values[self._load_path]
        if state.runs[-1].reason == ERROR_RATE_EXCEEDED:
            why = f"too many requests failed at {self._load_path}={load}"
        elif self._is_saturated(states, state, series, load):
            why = f"{self._rule.metric} had stopped rising at {self._load_path}={load}"
        else:
            return [], ""
        higher = series[bisect.bisect_right(series, load, key=lambda entry: entry[0]) :]
        return [index for _, index in higher], why

    def _is_saturated(
        self,
        states: Sequence[VariationState],
        state: VariationState,
        series: list[tuple[float, int]],
        load: float,
    ) -> bool:
        throughput = state.value(self._rule.metric, "avg")
        if throughput is None or not self._rule.on_saturation:
            return False
        for position in reversed(range(bisect.bisect_right(series, (load / MIN_LOAD_RATIO, len(states))))):
            lower_load, index = series[position]
            if lower := states[index].value(self._rule.metric, "avg"):
                return throughput / lower - 1 < self._rule.min_scaling * (load / lower_load - 1)
        return False
