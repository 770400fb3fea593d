import json
from dataclasses import asdict
from typing import Annotated

import typer

from aiperf_operator_cli import client_flags as flags


def command(
    files: Annotated[list[str], typer.Argument(help="Files, folders, or - for standard input.")],
    output: flags.TextOrJson = "text",
) -> None:
    """Check manifests offline, as the apiserver and the operator would. Exits 1 if any is invalid."""
    from aiperf_operator.validate.check import check_sources

    report = check_sources(files)
    report.warnings += report.to_upload
    if output == "json":
        found = {name: value for name, value in asdict(report).items() if name != "to_upload"}
        typer.echo(json.dumps({"valid": not report.errors, **found}, indent=2))
    else:
        for severity, findings in (("error", report.errors), ("warning", report.warnings)):
            for finding in findings:
                typer.echo(finding.describe(severity))
        counts = (
            f"resources: {report.checked}, errors: {len(report.errors)}, warnings: {len(report.warnings)}"
        )
        typer.echo(f"{'Invalid' if report.errors else 'Valid'} ({counts})")
    raise typer.Exit(1 if report.errors else 0)
