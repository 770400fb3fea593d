import json
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from aiperf_operator_cli import client_flags as flags

if TYPE_CHECKING:
    from aiperf_operator.sweep.plan import Plan


def command(
    file: Annotated[str, typer.Argument(help="An AIPerfSweep or an AIPerf config; - for standard input.")],
    output: flags.TextOrJson = "text",
) -> None:
    """List a sweep's variations offline. Of a search, only the first is known. Exits 1 if it is invalid."""
    from aiperf_operator.sweep.preview import caveats, known_variations

    plan = _read_plan(file)
    variations: list[dict[str, Any]] = [
        {"index": each.index, "label": each.label, "values": each.values, "seed": plan.seed(each, 0)}
        for each in known_variations(plan)
    ]
    if output == "json":
        typer.echo(json.dumps(variations, indent=2))
    else:
        seeds = ["none" if each["seed"] is None else str(each["seed"]) for each in variations]
        width = max(map(len, ["SEED", *seeds]))
        rows = (
            f"{each['index']:<5}  {seed:<{width}}  {_describe(each)}"
            for each, seed in zip(variations, seeds, strict=True)
        )
        typer.echo("\n".join([f"INDEX  {'SEED':<{width}}  LABEL", *rows]))
        may_stop = plan.search or plan.spec.multi_run.convergence or plan.load_path
        counts = (
            f"variations: {plan.max_variations:,}, trials of each: {plan.trials}, runs: {plan.max_runs:,}"
        )
        typer.echo(f"{'At most' if may_stop else 'In all'} ({counts})")
    for caveat in caveats(plan):
        typer.echo(f"note: {caveat}", err=True)


def _describe(variation: dict[str, Any]) -> str:
    label, values = variation["label"], variation["values"]
    is_spelt_out = all(f"{path}=" in label for path in values)
    text = label if is_spelt_out else f"{label}  {json.dumps(values, ensure_ascii=False)}"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _read_plan(file: str) -> "Plan":
    from aiperf_operator.sweep.plan import resolve_sweep
    from aiperf_operator.validate.check import Report, check_document, is_ours
    from aiperf_operator.validate.manifests import ManifestError, read_manifests

    try:
        ours = [document for document in read_manifests([file]) if is_ours(document.data)]
    except ManifestError as error:
        _fail(f"error: {error}")
    sweeps = [document for document in ours if document.data.get("kind") != "AIPerfJob"]
    if len(sweeps) != 1:
        _fail(f"error: {file}: holds {len(sweeps)} AIPerfSweeps, and plan takes exactly one")
    stored = check_document(sweeps[0], report := Report())
    if stored is None:
        _fail("\n".join(finding.describe() for finding in report.errors))
    # A config without a sweep is one run, of one variation.
    return resolve_sweep({"sweep": {"type": "scenarios", "runs": [{"name": "base"}]}} | stored["spec"])


def _fail(message: str) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(1)
