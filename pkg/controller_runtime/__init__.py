"""An asyncio port of Go's controller-runtime. See docs/controller-runtime.md."""

from controller_runtime.client import Client as Client
from controller_runtime.client import Selection as Selection
from controller_runtime.client import retry_on_conflict as retry_on_conflict
from controller_runtime.clock import Clock as Clock
from controller_runtime.config import ClusterConfig as ClusterConfig
from controller_runtime.config import load_config as load_config
from controller_runtime.controller import Controller as Controller
from controller_runtime.errors import TerminalError as TerminalError
from controller_runtime.leader import LeaderElection as LeaderElection
from controller_runtime.log import configure_logging as configure_logging
from controller_runtime.manager import Manager as Manager
from controller_runtime.manager import ManagerOptions as ManagerOptions
from controller_runtime.meta import Key as Key
from controller_runtime.meta import Kind as Kind
from controller_runtime.meta import Object as Object
from controller_runtime.rbac import Rule as Rule
from controller_runtime.reconcile import Result as Result
from controller_runtime.reconcile import typed as typed
from controller_runtime.store import Change as Change
from controller_runtime.store import Store as Store
