"""Fetches what a regression gate needs and has it judged, for jobs and sweeps alike."""

import asyncio
from dataclasses import dataclass

from aiperf_operator.analysis.gate.refusals import objection, unfit_as_baseline
from aiperf_operator.analysis.gate.samples import sweep_measurement
from aiperf_operator.analysis.gate.verdict import INCONCLUSIVE, PASS, Judgement, gated_figures, judge
from aiperf_operator.api.base import parse
from aiperf_operator.api.baseline import Baseline, GateStatus, Measurement, Window
from aiperf_operator.api.errors import Problem, SpecError
from aiperf_operator.model.aggregate import Sweep
from aiperf_operator.model.run import Run
from aiperf_operator.service.client import ResultsClient
from aiperf_runner.measure.figures import Figure
from controller_runtime import Kind, Object
from controller_runtime.meta import key_of, uid_of

PATH = "spec.thresholds.baseline"
BASELINE_MISSING = "BaselineMissing"


@dataclass(frozen=True)
class Gate:
    """Its methods raise SpecError and ResultsUnavailable."""

    kind: Kind
    resource: Object
    settings: Baseline
    results: ResultsClient

    @staticmethod
    def of(kind: Kind, resource: Object, results: ResultsClient | None) -> "Gate | None":
        if not (given := (resource["spec"].get("thresholds") or {}).get("baseline")):
            return None
        settings = parse(Baseline, given, PATH)
        if results is None:
            raise SpecError(
                [Problem(PATH, "a gate needs the results service", "Give the manager --results-url.")]
            )
        if settings.file and not settings.data:
            fix = "Submit this with `aiperf-operator run`, or paste the file's contents as data."
            raise SpecError([Problem(f"{PATH}.file", "the operator cannot read your files", fix)])
        return Gate(kind, resource, settings, results)

    @property
    def figures(self) -> list[Figure]:
        return gated_figures(self.settings)

    async def refusal(self) -> Judgement | None:
        """Asked before any load is sent, so that no GPU time goes into a run that could not be judged."""
        if (baseline := await self._baseline()) is None:
            return None if self.settings.start_if_missing else _NO_BASELINE
        cause = objection(baseline, self.resource["spec"], self.figures)
        return Judgement(INCONCLUSIVE, f"no load was sent, as {cause}") if cause else None

    async def judge_job(self, run: Run) -> tuple[Judgement, Object]:
        """Returns `status.gate` too. The store gets a job's findings and server only with its verdict."""
        baseline, (namespace, name) = await self._baseline(), key_of(self.resource)
        path = f"{self.kind.plural}/{name}/runs/{uid_of(self.resource)}/measurement"
        found = await self.results.measurement(namespace, path, self._query(_window_of(baseline)))
        assert found is not None
        own = {"name": name, "findings": [each.reason for each in run.findings], "server": run.server}
        return await self._judge(baseline, found.model_copy(update=own))

    async def judge_sweep(self, sweep: Sweep) -> tuple[Judgement, Object]:
        baseline, sweep = await self._baseline(), sweep.model_copy(update={"spec": self.resource["spec"]})
        found = await asyncio.to_thread(
            sweep_measurement, key_of(self.resource).name, sweep, self.figures, _window_of(baseline)
        )
        return await self._judge(baseline, found)

    async def _judge(self, baseline: Measurement | None, current: Measurement) -> tuple[Judgement, Object]:
        judgement = await self._compare(baseline, current) if baseline else self._start_series(current)
        status = judgement.status
        return judgement, status.model_dump(by_alias=True, exclude_none=True) if status else {}

    async def _compare(self, baseline: Measurement, current: Measurement) -> Judgement:
        settings, (namespace, name) = self.settings, key_of(self.resource)
        if settings.data:
            return await asyncio.to_thread(judge, baseline, current, settings)
        past = await self.results.series(namespace, self.kind.plural, self._selection())
        labels = self.resource["metadata"].get("labels") or {}
        joins = settings.run == name if settings.run else (settings.labels or {}).items() <= labels.items()
        return await asyncio.to_thread(judge, baseline, current, settings, past, joins_series=joins)

    def _start_series(self, current: Measurement) -> Judgement:
        if not self.settings.start_if_missing:
            return _NO_BASELINE
        if unfit := unfit_as_baseline(current, self.figures):
            return Judgement(INCONCLUSIVE, f"no series can start here: {unfit}")
        return Judgement(PASS, "there was no baseline, so this run starts the series", GateStatus(changes=[]))

    async def _baseline(self) -> Measurement | None:
        if self.settings.data:
            return parse(Measurement, self.settings.data, f"{PATH}.data")
        return await self.results.measurement(
            key_of(self.resource).namespace, f"{self.kind.plural}/_baseline", self._selection()
        )

    def _selection(self) -> list[tuple[str, str]]:
        settings = self.settings
        return [
            ("except", uid_of(self.resource)),
            *self._query(self.resource["spec"]["thresholds"].get("window", "steady")),
            *([("run", settings.run)] if settings.run else []),
            *(("label", f"{name}={value}") for name, value in (settings.labels or {}).items()),
        ]

    def _query(self, window: Window | None) -> list[tuple[str, str]]:
        return [
            *(("figure", str(figure)) for figure in self.figures),
            *([("window", window)] if window else []),
        ]


def _window_of(baseline: Measurement | None) -> Window | None:
    """A baseline from before there were steady windows includes the opening burst, so this run must too."""
    return baseline.window if baseline else None


_NO_BASELINE = Judgement(
    BASELINE_MISSING,
    f"no passing run in this namespace fits {PATH}; correct it, or set startIfMissing to begin a series",
)
