"""What the two long-running commands share: kubebuilder's flags, and how a manager is run."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Literal, cast

import typer

if TYPE_CHECKING:
    from controller_runtime import Manager, ManagerOptions


def import_lean_logging() -> None:
    """Call before any other import. structlog loads Rich if it can: 5 MiB that a server never uses."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = cast(ModuleType, None)
        importlib.import_module("structlog")
        del sys.modules["rich"]


def address_or_off(address: str | None) -> str | None:
    """As in Go, `0` turns a server off."""
    if address in (None, "", "0"):
        return None
    import_lean_logging()
    from controller_runtime.serving import parse_address

    try:
        parse_address(str(address))
    except ValueError as error:
        raise typer.BadParameter(str(error)) from error
    return address


Namespaces = Annotated[
    list[str] | None, typer.Option("--namespace", help="Watch only this namespace. Repeatable.")
]
OwnNamespace = Annotated[
    str | None,
    typer.Option(envvar="POD_NAMESPACE", help="Where the results service keeps its CA. By default our own."),
]
Kubeconfig = Annotated[
    Path | None, typer.Option(help="By default $KUBECONFIG, or the pod's service account.")
]
MetricsAddress = Annotated[
    str | None, typer.Option(help="Serve /metrics here, such as :8443. 0 is off.", callback=address_or_off)
]
MetricsSecure = Annotated[
    bool, typer.Option(help="Serve metrics over HTTPS, to those whom Kubernetes allows.")
]
MetricsCertPath = Annotated[
    Path | None, typer.Option(help="Folder with tls.crt and tls.key. Self-signed if unset.")
]
ProbeAddress = Annotated[
    str | None, typer.Option(help="Serve /healthz and /readyz here. 0 is off.", callback=address_or_off)
]
Level = Annotated[
    Literal["debug", "info", "warning", "error"], typer.Option(help="The least severe messages to log.")
]


def run_manager(
    kubeconfig: Path | None, options: "ManagerOptions", level: str, setup: Callable[["Manager"], None]
) -> None:
    import gc

    import structlog
    import uvloop

    from controller_runtime import Manager, configure_logging, load_config
    from controller_runtime.errors import KubernetesError

    async def run() -> None:
        manager = Manager(await load_config(kubeconfig), options)
        manager.stop_on_signals()
        setup(manager)
        # Modules and cached JSON hold no garbage, so scanning them again and again is pure cost.
        gc.freeze()
        gc.set_threshold(20_000, 20, 100)
        await manager.run()

    configure_logging(level)
    try:
        uvloop.run(run())
    except (KubernetesError, OSError) as error:
        structlog.get_logger().error("Cannot go on", error=str(error))
        sys.exit(1)
