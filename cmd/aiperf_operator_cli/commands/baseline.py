from aiperf_operator_cli import client_flags as flags


@flags.with_target
def command(name: flags.StoredRun, *, target: flags.Target) -> None:
    """Print a stored run as a file for thresholds.baseline.file."""
    from aiperf_operator.cli.download import print_baseline

    flags.on_cluster(lambda cluster: print_baseline(cluster, name), target)
