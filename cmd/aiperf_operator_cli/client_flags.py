"""What the commands that a user runs against a cluster share: kubectl's flags, and how they are run."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

from aiperf_operator.cli.connection.target import Target as Target

if TYPE_CHECKING:
    from aiperf_operator.cli.connection.cluster import Cluster

T = TypeVar("T")


Format = Literal["table", "json", "yaml", "csv", "markdown"]
Namespace = Annotated[str | None, typer.Option("--namespace", "-n", help="By default the context's.")]
Context = Annotated[str | None, typer.Option(help="The kubeconfig's context to use.")]
Kubeconfig = Annotated[Path | None, typer.Option(help="By default $KUBECONFIG, or ~/.kube/config.")]
OUTPUT_FLAG = typer.Option("--output", "-o", help="How to print.")
Output = Annotated[Format, OUTPUT_FLAG]
TextOrJson = Annotated[Literal["text", "json"], OUTPUT_FLAG]
ResultsUrl = Annotated[
    str | None,
    typer.Option(envvar="AIPERF_RESULTS_URL", help="The results service, if not through the apiserver."),
]
OperatorNamespace = Annotated[
    str, typer.Option(envvar="AIPERF_OPERATOR_NAMESPACE", help="Where the results service runs.")
]
SendToken = Annotated[
    bool,
    typer.Option(
        "--send-token", envvar="AIPERF_SEND_TOKEN", help="Show the results service your own Kubernetes token."
    ),
]
Reference = Annotated[str, typer.Argument(metavar="NAME", help="NAME, job/NAME or sweep/NAME.")]
StoredRun = Annotated[
    str, typer.Argument(help="NAME for its latest run, or NAME@RUN as list --stored shows.")
]
Detach = Annotated[bool, typer.Option("--detach", help="Only create it, and print its name.")]


def _target(
    *,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
    results_url: ResultsUrl = None,
    operator_namespace: OperatorNamespace = Target.operator_namespace,
    send_token: SendToken = False,
) -> Target:
    return Target(namespace, context, kubeconfig, results_url, operator_namespace, send_token)


def with_target(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the flags of `_target` in place of the command's `target`."""
    shared = inspect.signature(_target).parameters
    parameters = {**inspect.signature(command).parameters, **shared}
    del parameters["target"]

    @functools.wraps(command)
    def call(**arguments: Any) -> None:
        target = _target(**{name: arguments.pop(name) for name in shared})
        command(**arguments, target=target)

    call.__dict__["__signature__"] = inspect.Signature(list(parameters.values()))
    call.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return call


def on_cluster(action: Callable[["Cluster"], Awaitable[T]], target: Target) -> T:
    """Connects and runs `action`. Let errors rise: `main` turns them into a message."""
    import asyncio

    from aiperf_operator.cli.connection.cluster import connect

    async def run() -> T:
        async with connect(target) as cluster:
            return await action(cluster)

    return asyncio.run(run())
