from pathlib import Path
from typing import Annotated

import typer

from aiperf_operator_cli import server_flags as flags

LOOPBACK = ("127.0.0.1", "::1", "localhost")


def command(
    store: Annotated[
        str,
        typer.Option(envvar="AIPERF_RESULTS_STORE", help="A folder, or s3://, gs:// or az://BUCKET/PREFIX."),
    ],
    bind_address: Annotated[
        str, typer.Option(help="Serve the API here.", callback=flags.address_or_off)
    ] = ":9443",
    tls: Annotated[
        bool | None, typer.Option(help="Serve it over HTTPS. By default, on any address but loopback.")
    ] = None,
    operator_namespace: flags.OwnNamespace = None,
    plain_upload_address: Annotated[
        str | None,
        typer.Option(
            help="Take uploads over HTTP here, from jobs that 0.1.0 started. 0 is off.",
            callback=flags.address_or_off,
        ),
    ] = "0",
    admin_port: Annotated[
        int,
        typer.Option(
            min=0, max=65535, help="A loopback port on which reading needs no credentials. 0 is off."
        ),
    ] = 0,
    retention_days: Annotated[
        int, typer.Option(min=0, help="Days to keep runs that set no resultsTtlDays. 0 is for ever.")
    ] = 0,
    index_folder: Annotated[
        Path | None,
        typer.Option(
            envvar="AIPERF_RESULTS_INDEX",
            help="Where the index of runs is kept. By default on the volume; for a bucket, it is temporary.",
        ),
    ] = None,
    max_run_gib: Annotated[float, typer.Option(min=0, help="The most that one run may upload.")] = 100,
    namespace: flags.Namespaces = None,
    metrics_bind_address: flags.MetricsAddress = "0",
    metrics_secure: flags.MetricsSecure = True,
    metrics_cert_path: flags.MetricsCertPath = None,
    health_probe_bind_address: flags.ProbeAddress = "0",
    kubeconfig: flags.Kubeconfig = None,
    log_level: flags.Level = "info",
) -> None:
    """Run the results service."""
    flags.import_lean_logging()
    from aiperf_operator.compat.nvidia import routes as nvidia
    from aiperf_operator.service import server
    from aiperf_operator.store.bucket import StoreError
    from controller_runtime import Manager, ManagerOptions
    from controller_runtime.serving import parse_address

    admin_address = f"127.0.0.1:{admin_port}" if admin_port else None
    if not bind_address:
        raise typer.BadParameter("the API cannot be turned off", param_hint="--bind-address")
    is_secure = parse_address(bind_address)[0] not in LOOPBACK if tls is None else tls

    def setup(manager: Manager) -> None:
        settings = server.ServiceOptions(
            store,
            bind_address,
            admin_address,
            retention_days,
            int(max_run_gib * 2**30),
            nvidia.routes,
            index_folder,
            (operator_namespace or manager.client.config.namespace) if is_secure else None,
            plain_upload_address,
        )
        server.setup(manager, settings)

    options = ManagerOptions(
        "aiperf-results",
        namespace or (),
        probe_address=health_probe_bind_address,
        metrics_address=metrics_bind_address,
        metrics_secure=metrics_secure,
        metrics_cert_folder=metrics_cert_path,
    )
    try:
        flags.run_manager(kubeconfig, options, log_level, setup)
    except StoreError as error:
        raise typer.BadParameter(str(error), param_hint="--store") from error
