"""Installs and removes the operator in the current kube context. No tracked file is changed."""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from aiperf_operator.api.names import RESULTS_TLS
from hack.cluster.shell import REPOSITORY, CommandError, run
from hack.tools import tool

Manifest = dict[str, Any]

PLACEHOLDER_IMAGE = "controller:latest"
ENGINE_IMAGE_VARIABLE = "AIPERF_OPERATOR_DEFAULT_IMAGE"
CRDS = REPOSITORY / "config" / "crd"
INSTALLER = REPOSITORY / "dist" / "install.yaml"
# Deleting any of these would delete users' resources or their results.
KEPT_BY_UNDEPLOY = {"CustomResourceDefinition", "Namespace", "PersistentVolumeClaim"}
DEFAULT_CLASS_ANNOTATION = "storageclass.kubernetes.io/is-default-class"


def render(overlay: Path, image: str = PLACEHOLDER_IMAGE, engine_image: str = "") -> list[Manifest]:
    manifests = list(yaml.safe_load_all(run(tool("kustomize"), "build", overlay)))
    set_images(manifests, image, engine_image)
    return manifests


def set_images(manifests: list[Manifest], image: str, engine_image: str) -> None:
    for container in _containers(manifests):
        if container["image"] == PLACEHOLDER_IMAGE:
            container["image"] = image
        if engine_image and container["name"] == "manager":
            others = [entry for entry in container.get("env", []) if entry["name"] != ENGINE_IMAGE_VARIABLE]
            container["env"] = [*others, {"name": ENGINE_IMAGE_VARIABLE, "value": engine_image}]


def deploy(manifests: list[Manifest]) -> None:
    _warn_of_unbindable_claims(manifests)
    _kubectl("apply", "--server-side", "--force-conflicts", manifests=manifests)
    if crds := _of_kind(manifests, "CustomResourceDefinition"):
        _kubectl("wait", "--for=condition=Established", "--timeout=60s", manifests=crds)
    for deployment in _of_kind(manifests, "Deployment"):
        try:
            _kubectl("rollout", "status", "--timeout=300s", manifests=[deployment])
        except CommandError:
            name, namespace = deployment["metadata"]["name"], deployment["metadata"].get("namespace")
            hint = f"kubectl --namespace {namespace} describe pods" if namespace else "kubectl describe pods"
            raise CommandError(f"{name} did not become ready; `{hint}` says why") from None


def is_kept(manifest: Manifest) -> bool:
    """Running benchmarks trust only the key in that Secret, so they could not upload after a redeploy."""
    is_key = (manifest["kind"], manifest["metadata"]["name"]) == ("Secret", RESULTS_TLS)
    return manifest["kind"] in KEPT_BY_UNDEPLOY or is_key


def undeploy(manifests: list[Manifest]) -> None:
    removable = [manifest for manifest in manifests if not is_kept(manifest)]
    _kubectl("delete", "--ignore-not-found", manifests=removable)


def _warn_of_unbindable_claims(manifests: list[Manifest]) -> None:
    claims = [
        claim["metadata"]["name"]
        for claim in _of_kind(manifests, "PersistentVolumeClaim")
        if not {"storageClassName", "volumeName"} & claim["spec"].keys()
    ]
    if not claims:
        return
    try:
        classes = json.loads(run(tool("kubectl"), "get", "storageclasses", "--output=json"))["items"]
    except CommandError:
        return  # the user may not list them; any other cause will fail the apply, which names it
    annotations = [item["metadata"].get("annotations", {}) for item in classes]
    if not any(entries.get(DEFAULT_CLASS_ANNOTATION) == "true" for entries in annotations):
        print(
            f"warning: the cluster has no default StorageClass, so the claim {', '.join(claims)} stays "
            "Pending, and the results service cannot start, until a volume fits it. Mark a StorageClass "
            "as the default, or deploy OVERLAY=config/overlays/object-storage or no-storage.",
            file=sys.stderr,
        )


def _of_kind(manifests: list[Manifest], kind: str) -> list[Manifest]:
    return [manifest for manifest in manifests if manifest["kind"] == kind]


def _containers(manifests: list[Manifest]) -> Iterator[Manifest]:
    for deployment in _of_kind(manifests, "Deployment"):
        pod = deployment["spec"]["template"]["spec"]
        yield from (*pod.get("initContainers", []), *pod["containers"])


def _kubectl(*arguments: str, manifests: list[Manifest]) -> None:
    # JSON, because Go's YAML reads some strings that PyYAML leaves unquoted, such as `y`, as other types.
    stream = "\n".join(map(json.dumps, manifests))
    command: list[str | Path] = [tool("kubectl"), *arguments, "--filename=-"]
    if subprocess.run(command, input=stream, text=True, check=False).returncode:
        raise CommandError(f"kubectl {arguments[0]} failed")


def write_installer(manifests: list[Manifest], target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    target.write_text(yaml.dump_all(manifests, Dumper=_QuotingDumper, sort_keys=False))


class _QuotingDumper(yaml.SafeDumper):
    """Also quotes what only Go's YAML would read as a boolean or a number."""


_QuotingDumper.add_implicit_resolver(
    "tag:yaml.org,2002:bool", re.compile(r"(?:[yYnN]|[-+.\d][\da-fA-FoxX_.+-]*)$"), list("yYnN-+.0123456789")
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hack.deploy", description=__doc__)
    parser.add_argument("action", choices=("install", "uninstall", "deploy", "undeploy", "installer"))
    parser.add_argument("--overlay", type=Path, default=REPOSITORY / "config" / "default")
    parser.add_argument("--image", default=PLACEHOLDER_IMAGE)
    parser.add_argument("--engine-image", default="")
    options = parser.parse_args()
    try:
        overlay = CRDS if options.action in ("install", "uninstall") else options.overlay
        manifests = render(overlay, options.image, options.engine_image)
        if options.action in ("deploy", "installer") and any(
            container["image"] in (PLACEHOLDER_IMAGE, "") for container in _containers(manifests)
        ):
            raise CommandError("name the operator's image, as in IMG=registry.example.com/aiperf-operator:v1")
        match options.action:
            case "install" | "deploy":
                deploy(manifests)
            case "uninstall":
                _kubectl("delete", "--ignore-not-found", manifests=manifests)
            case "undeploy":
                undeploy(manifests)
            case "installer":
                write_installer(manifests, INSTALLER)
    except CommandError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
