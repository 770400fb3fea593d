"""Runs AIPerfSweeps. `children`, `copy_news`, `decide`, `state` and `status` do no I/O."""

from aiperf_operator.controllers.options import OperatorOptions
from aiperf_operator.controllers.stores import Stores, slim_resource
from aiperf_operator.controllers.sweep.children import phase_of
from aiperf_operator.controllers.sweep.copies import Copies, sweep_of
from aiperf_operator.controllers.sweep.reaper import reaper
from aiperf_operator.controllers.sweep.reconciler import SweepReconciler
from aiperf_operator.controllers.sweep.results import ResultsWork
from aiperf_operator.controllers.sweep.status import is_terminal
from aiperf_operator.controllers.sweep.threads import WORKERS
from aiperf_operator.kinds import AIPERF_SWEEP
from controller_runtime import Manager
from controller_runtime.predicates import any_of, changed, generation_changed


def setup(manager: Manager, stores: Stores, options: OperatorOptions) -> None:
    sweeps = manager.cache.store(AIPERF_SWEEP, transform=slim_resource)
    work = ResultsWork(manager, options.results)
    copies = Copies(manager, stores.warnings)
    reconciler = SweepReconciler(manager, sweeps, stores.jobs, work, copies)
    controller = (
        manager.controller("aiperfsweep", reconciler.reconcile, workers=WORKERS)
        .for_(sweeps, any_of(generation_changed, changed(is_terminal)))
        .owns(stores.jobs, AIPERF_SWEEP, changed(phase_of))
        .watches_channel(work.wake)
        .watches(copies.jobs, sweep_of)
        .watches(copies.pods, sweep_of)
    )
    for warnings in stores.warnings:
        controller.watches(warnings, copies.sweeps_warned_by)
    manager.controller("aiperfsweep-reaper", reaper(manager, sweeps, has_store=bool(work.client))).for_(
        sweeps
    )
