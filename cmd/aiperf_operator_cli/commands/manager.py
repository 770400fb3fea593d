from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from aiperf_operator.api.names import DEFAULT_ENGINE_IMAGE, MANAGER_NAME
from aiperf_operator_cli import server_flags as flags


def command(
    namespace: flags.Namespaces = None,
    default_image: Annotated[
        str,
        typer.Option(envvar="AIPERF_OPERATOR_DEFAULT_IMAGE", help="Engine image for specs that name none."),
    ] = DEFAULT_ENGINE_IMAGE,
    results_url: Annotated[
        str,
        typer.Option(
            envvar="AIPERF_OPERATOR_RESULTS_URL", help="The results service. Without it no files are kept."
        ),
    ] = "",
    results_token_file: Annotated[
        Path | None, typer.Option(help="Token for the results service, in place of the apiserver's.")
    ] = None,
    operator_namespace: flags.OwnNamespace = None,
    results_wait_seconds: Annotated[
        float, typer.Option(min=0, help="How long a job waits for a full or unreachable store.")
    ] = 300,
    startup_grace_seconds: Annotated[
        float,
        typer.Option(
            min=0,
            envvar="AIPERF_OPERATOR_STARTUP_GRACE_SECONDS",
            help="How long a pod may be blocked, by a missing Secret say.",
        ),
    ] = 90,
    pod_uid: Annotated[
        int, typer.Option(min=0, help="UID of benchmark pods. 0 leaves it to the cluster.")
    ] = 1000,
    jobset: Annotated[bool, typer.Option(help="Run pods as a JobSet rather than a Job.")] = False,
    leader_elect: Annotated[bool, typer.Option(help="Act only while holding a Lease.")] = False,
    leader_election_namespace: Annotated[
        str | None, typer.Option(help="By default the manager's own.")
    ] = None,
    metrics_bind_address: flags.MetricsAddress = "0",
    metrics_secure: flags.MetricsSecure = True,
    metrics_cert_path: flags.MetricsCertPath = None,
    health_probe_bind_address: flags.ProbeAddress = "0",
    kubeconfig: flags.Kubeconfig = None,
    log_level: flags.Level = "info",
) -> None:
    """Run the controllers."""
    flags.import_lean_logging()
    from aiperf_operator.controllers import operator
    from aiperf_operator.controllers.options import OperatorOptions
    from aiperf_operator.service.client import ResultsClient
    from aiperf_operator.service.trust import published_authority
    from aiperf_operator.workload.options import WorkloadOptions
    from controller_runtime import LeaderElection, Manager, ManagerOptions

    if results_url and not results_url.startswith(("http://", "https://")):
        raise typer.BadParameter("it must start with http:// or https://", param_hint="--results-url")
    workload = WorkloadOptions(
        default_image, results_url or None, results_wait_seconds, pod_uid or None, jobset
    )

    def setup(manager: Manager) -> None:
        async def authorization() -> str | None:
            if results_token_file:
                return f"Bearer {results_token_file.read_text().strip()}"
            return await manager.client.config.authorization()

        authority = partial(
            published_authority, manager.client, operator_namespace or manager.client.config.namespace
        )
        results = ResultsClient(results_url, authorization, authority) if results_url else None
        operator.setup(manager, OperatorOptions(workload, results, startup_grace_seconds))

    options = ManagerOptions(
        MANAGER_NAME,
        namespace or (),
        LeaderElection(f"{MANAGER_NAME}-leader", leader_election_namespace) if leader_elect else None,
        probe_address=health_probe_bind_address,
        metrics_address=metrics_bind_address,
        metrics_secure=metrics_secure,
        metrics_cert_folder=metrics_cert_path,
    )
    flags.run_manager(kubeconfig, options, log_level, setup)
