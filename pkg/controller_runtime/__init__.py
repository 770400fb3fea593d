"""An asyncio port of Go's controller-runtime. See docs/controller-runtime.md."""

from controller_runtime.client import Client, Selection, retry_on_conflict
from controller_runtime.clock import Clock
from controller_runtime.config import ClusterConfig, load_config
from controller_runtime.controller import Controller
from controller_runtime.errors import TerminalError
from controller_runtime.leader import LeaderElection
from controller_runtime.log import configure_logging
from controller_runtime.manager import Manager, ManagerOptions
from controller_runtime.meta import Key, Kind, Object
from controller_runtime.rbac import Rule
from controller_runtime.reconcile import Result, typed
from controller_runtime.store import Change, Store

__all__ = [
    "Change",
    "Client",
    "Clock",
    "ClusterConfig",
    "Controller",
    "Key",
    "Kind",
    "LeaderElection",
    "Manager",
    "ManagerOptions",
    "Object",
    "Result",
    "Rule",
    "Selection",
    "Store",
    "TerminalError",
    "configure_logging",
    "load_config",
    "retry_on_conflict",
    "typed",
]
