"""Runs AIPerfJobs. Only `reconciler`, `monitor`, `observer`, `launch`, `kueue` and `last_word` do I/O."""

from aiperf_operator.controllers.job.last_word import LastWords
from aiperf_operator.controllers.job.monitor import Monitor
from aiperf_operator.controllers.job.reconciler import JobReconciler
from aiperf_operator.controllers.job.state import Job
from aiperf_operator.controllers.options import OperatorOptions
from aiperf_operator.controllers.sharing import loaded_endpoints
from aiperf_operator.controllers.stores import Stores, job_key
from controller_runtime import Manager, typed
from controller_runtime.predicates import changed

WORKERS = 16


def setup(manager: Manager, stores: Stores, options: OperatorOptions) -> None:
    reconciler = JobReconciler(manager, stores, options)
    jobs = manager.controller("aiperfjob", typed(stores.jobs, Job, reconciler.reconcile), workers=WORKERS)
    keep_deadlines = typed(stores.jobs, Job, Monitor(manager, stores).reconcile)
    monitor = manager.controller("aiperfjob-monitor", keep_deadlines, workers=WORKERS)
    if options.results:
        LastWords(manager, stores.jobs, options.results)
    jobs.watches_channel(reconciler.wake)
    for controller in (jobs, monitor):
        controller.for_(stores.jobs)
        for children in (stores.pods, *stores.workloads.values()):
            controller.watches(children, job_key)
    for warnings in stores.warnings:
        jobs.watches(warnings, reconciler.observer.jobs_warned_by)
    jobs.watches(
        stores.jobs, lambda job: reconciler.observer.rivals_of(job).values(), changed(loaded_endpoints)
    )
