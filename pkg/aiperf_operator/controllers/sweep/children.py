"""A sweep's child AIPerfJobs: what to create, and what an existing one says. No I/O."""

import re
from dataclasses import replace

import orjson

from aiperf_operator.api import names
from aiperf_operator.kinds import AIPERF_SWEEP
from aiperf_operator.model.run import Run
from aiperf_operator.server.copy import COPY_LABEL, copy_name
from aiperf_operator.sweep.aggregate import bounded_values
from aiperf_operator.sweep.child import aimed_at
from aiperf_operator.sweep.ledger import Chosen, Created, Finished
from aiperf_operator.sweep.plan import Plan
from aiperf_operator.sweep.progress import Progress
from controller_runtime.meta import Key, Object, controller_reference, key_of, status_of, uid_of

MAX_ERROR_LENGTH = 1024


def child_keys(sweep: Object, plan: Plan, run: Chosen) -> tuple[Key, Key]:
    """The child's usual name, and the one that it gets if something else holds that."""
    namespace, name = key_of(sweep)
    suffix = f"-v{run.variation:02d}" + (f"-t{run.trial}" if plan.trials > 1 else "")
    spare = names.derived_name(name, f"-{uid_of(sweep)[:8]}{suffix}")
    return Key(namespace, names.derived_name(name, suffix)), Key(namespace, spare)


def build_child(sweep: Object, progress: Progress, run: Chosen) -> Object:
    plan, variation = progress.plan, progress.variations[run.variation].variation
    given = sweep["spec"].get("childMetadata") or {}
    labels = (given.get("labels") or {}) | {
        names.SWEEP_LABEL: sweep["metadata"]["name"],
        names.SWEEP_UID_LABEL: uid_of(sweep),
        names.SWEEP_RUN_EPOCH_LABEL: str(names.run_epoch(sweep["metadata"])),
        names.VARIATION_INDEX_LABEL: f"{run.variation:02d}",
        names.VARIATION_LABEL: label_value(variation.label),
        names.TRIAL_INDEX_LABEL: str(run.trial),
    }
    annotations = dict(given.get("annotations") or {})
    asked = annotations.get(names.REPORT_METRICS_ANNOTATION, "").split(",")
    metrics = dict.fromkeys([*(metric for metric, _ in plan.watched), *filter(None, asked)])
    annotations[names.REPORT_METRICS_ANNOTATION] = ",".join(metrics)
    annotations[names.VARIATION_VALUES_ANNOTATION] = orjson.dumps(bounded_values(variation.values)).decode()
    spec = plan.child_spec(variation, run.trial, warmup=run.warmup)
    if progress.studies and (study := progress.study_of(run.variation)):
        assert study.created
        assert study.ready
        copy = {COPY_LABEL: copy_name(sweep, study.number)}
        spec = aimed_at(spec, study.ready.address, study.created.port, copy, progress.studies.cost(study))
    return {
        "metadata": {
            **child_keys(sweep, plan, run)[0]._asdict(),
            "labels": labels,
            "annotations": annotations,
            "ownerReferences": [controller_reference(AIPERF_SWEEP, sweep)],
        },
        "spec": spec,
    }


def label_value(text: str) -> str:
    return re.sub(r"[^a-z0-9._-]+", "-", text.lower()).strip("._-")[:63].rstrip("._-") or "v"


def phase_of(child: Object) -> str:
    return str(status_of(child).get("phase", "Pending"))


def created_entry(run: Chosen, child: Object) -> Created:
    metadata = child["metadata"]
    return Created(run.variation, run.trial, metadata["name"], metadata["uid"], names.run_epoch(metadata))


def finished_entry(run: Chosen, child: Object, now: float) -> Finished:
    status = status_of(child)
    ended = Run.from_status(status | {"liveSummary": None})  # the ledger keeps no figures of a run's middle
    ended = replace(ended, message=ended.message[:MAX_ERROR_LENGTH])
    attempts = max(1, len(status.get("attempts", ())))
    return Finished(
        run.variation, run.trial, now, ended, attempts, status.get("startTime"), status.get("completionTime")
    )
