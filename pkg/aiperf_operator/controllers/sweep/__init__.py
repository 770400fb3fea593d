"""Runs AIPerfSweeps. `children`, `decide`, `state` and `status` do no I/O; the others observe and act."""

from aiperf_operator.controllers.options import OperatorOptions
from aiperf_operator.controllers.stores import Stores, slim_resource
from aiperf_operator.controllers.sweep.children import phase_of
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
    reconciler = SweepReconciler(manager, sweeps, stores.jobs, work)
    (
        manager.controller("aiperfsweep", reconciler.reconcile, workers=WORKERS)
        .for_(sweeps, any_of(generation_changed, changed(is_terminal)))
        .owns(stores.jobs, AIPERF_SWEEP, changed(phase_of))
        .watches_channel(work.wake)
    )
    manager.controller("aiperfsweep-reaper", reaper(manager, sweeps, has_store=bool(work.client))).for_(
        sweeps
    )
