"""Fetches what a regression gate needs and has it judged, for jobs and sweeps alike."""

import asyncio
from dataclasses import dataclass

from aiperf_operator.analysis.gate import INCONCLUSIVE, PASS, Judgement, judge, objection, unfit_as_baseline
from aiperf_operator.analysis.samples import sweep_measurement
from aiperf_operator.api.base import parse
from aiperf_operator.api.baseline import Baseline, Measurement, Window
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
        return [Figure(metric.metric_tag, metric.stat) for metric in self.settings.metrics]

    async def refusal(self) -> Judgement | None:
        """Asked before any load is sent, so that no GPU time goes into a run that could not be judged."""
        if (baseline := await self._baseline()) is None:
            return None if self.settings.start_if_missing else _NO_BASELINE
        cause = objection(baseline, self.resource["spec"], self.settings)
        return Judgement(INCONCLUSIVE, f"no load was sent, as {cause}") if cause else None

    async def judge_job(self, run: Run) -> tuple[Judgement, Object]:
        """Returns `status.gate` too. The store gets a job's findings and server only with its verdict."""
        baseline, (namespace, name) = await self._baseline(), key_of(self.resource)
        path = f"{self.kind.plural}/{name}/runs/{uid_of(self.resource)}/measurement"
        found = await self.results.measurement(namespace, path, self._query(_window_of(baseline)))
        assert found is not None
        own = {"name": "this run", "findings": [each.reason for each in run.findings], "server": run.server}
        return await self._judge(baseline, found.model_copy(update=own))

    async def judge_sweep(self, sweep: Sweep) -> tuple[Judgement, Object]:
        baseline, sweep = await self._baseline(), sweep.model_copy(update={"spec": self.resource["spec"]})
        found = await asyncio.to_thread(
            sweep_measurement, "this sweep", sweep, self.figures, _window_of(baseline)
        )
        return await self._judge(baseline, found)

    async def _judge(self, baseline: Measurement | None, current: Measurement) -> tuple[Judgement, Object]:
        if baseline:
            judgement = await asyncio.to_thread(judge, baseline, current, self.settings)
            server = {"whatChanged": judgement.what_changed} if judgement.what_changed else {}
            return judgement, {"baseline": baseline.name, "changes": judgement.changes, **server}
        if not self.settings.start_if_missing:
            return _NO_BASELINE, {}
        if unfit := unfit_as_baseline(current, self.settings):
            return Judgement(INCONCLUSIVE, f"no series can start here: {unfit}"), {}
        return Judgement(PASS, "there was no baseline, so this run starts the series"), {"changes": []}

    async def _baseline(self) -> Measurement | None:
        settings = self.settings
        if settings.data:
            return parse(Measurement, settings.data, f"{PATH}.data")
        query = [
            ("except", uid_of(self.resource)),
            *self._query(self.resource["spec"]["thresholds"].get("window", "steady")),
        ]
        query += [("run", settings.run)] if settings.run else []
        query += [("label", f"{name}={value}") for name, value in (settings.labels or {}).items()]
        return await self.results.measurement(
            key_of(self.resource).namespace, f"{self.kind.plural}/_baseline", query
        )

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
