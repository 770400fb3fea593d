"""Runs AIPerfJobs. Only `reconciler`, `monitor`, `observer`, `launch`, `kueue` and `last_word` do I/O."""

from aiperf_operator.controllers.job.last_word import LastWords
from aiperf_operator.controllers.job.monitor import Monitor, may_have_chores
from aiperf_operator.controllers.job.reconciler import JobReconciler
from aiperf_operator.controllers.job.state import Job
from aiperf_operator.controllers.options import OperatorOptions
from aiperf_operator.controllers.sharing import loaded_endpoints
from aiperf_operator.controllers.stores import Stores, job_key
from controller_runtime import Manager, typed
from controller_runtime.predicates import changed

WORKERS = 16


def setup(manager: Manager, stores: Stores, options: OperatorOptions) -> None:
    _add_reconciler(manager, stores, options)
    _add_monitor(manager, stores)


def _add_reconciler(manager: Manager, stores: Stores, options: OperatorOptions) -> None:
    reconciler = JobReconciler(manager, stores, options)
    jobs = manager.controller("aiperfjob", typed(stores.jobs, Job, reconciler.reconcile), workers=WORKERS)
    if options.results:
        LastWords(manager, stores.jobs, options.results)
    jobs.for_(stores.jobs).watches_channel(reconciler.wake)
    for children in (stores.pods, *stores.workloads.values()):
        jobs.watches(children, job_key)
    for warnings in stores.warnings:
        jobs.watches(warnings, reconciler.observer.jobs_warned_by)
    jobs.watches(
        stores.jobs, lambda job: reconciler.observer.rivals_of(job).values(), changed(loaded_endpoints)
    )


def _add_monitor(manager: Manager, stores: Stores) -> None:
    monitor = Monitor(manager, stores)
    chores = manager.controller(
        "aiperfjob-monitor", typed(stores.jobs, Job, monitor.reconcile), workers=WORKERS
    )
    chores.for_(stores.jobs, lambda change: change.new is not None and may_have_chores(change.new))
    for children in (stores.pods, *stores.workloads.values()):
        chores.watches(children, monitor.jobs_to_check)
