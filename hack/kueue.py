"""Real Kueue for tests: builds its manager, and runs it with its webhooks against envtest's apiserver.

Kueue publishes its manager only as a container image, so it is built from the tagged source, which vendors
its dependencies. `python -m hack.kueue` does that ahead of the tests. $KUEUE_SOURCE names a checkout to use.
"""

import base64
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from controller_runtime.envtest import ControlPlane, ManagedProcess, free_port, port_is_open
from hack.tools import built_once, cache_dir, download, tool

VERSION = "0.15.8"
SOURCE_URL = f"https://github.com/kubernetes-sigs/kueue/archive/refs/tags/v{VERSION}.tar.gz"
NAMESPACE, SERVICE, SECRET = "kueue-system", "kueue-webhook-service", "kueue-webhook-server-cert"
WEBHOOK_KINDS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
# Unoptimized, which compiles much sooner.
BUILD_FLAGS = ("-mod=vendor", "-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w")


class NoSource(Exception):
    pass


def built() -> Path:
    """The folder with the program `kueue` and its `manifests.yaml`."""
    folder = cache_dir() / "tools" / f"kueue-{VERSION}"
    with built_once(folder) as missing:
        if missing:
            with TemporaryDirectory() as scratch:
                source = _source(Path(scratch))
                command = [str(tool("go")), "build", *BUILD_FLAGS, f"-o={folder / 'kueue'}", "./cmd/kueue"]
                offline = {"CGO_ENABLED": "0", "GOTOOLCHAIN": "local", "GOPROXY": "off"}
                subprocess.run(command, cwd=source, env=os.environ | offline, check=True)
                manifests = subprocess.check_output([tool("kustomize"), "build", source / "config/default"])
                (folder / "manifests.yaml").write_bytes(manifests)
    return folder


def _source(scratch: Path) -> Path:
    if checkout := os.environ.get("KUEUE_SOURCE"):
        return Path(checkout)
    try:
        shutil.unpack_archive(download(SOURCE_URL, scratch / "kueue.tar.gz"), scratch, filter="data")
    except RuntimeError as error:
        raise NoSource(f"{error}; set KUEUE_SOURCE to a checkout of Kueue v{VERSION}") from error
    return scratch / f"kueue-{VERSION}"


def install(plane: ControlPlane) -> int:
    """Applies Kueue's CRDs and webhooks. Returns the loopback port at which the apiserver calls them."""
    port, objects = free_port(), []
    for obj in yaml.load_all((built() / "manifests.yaml").read_text(), yaml.CSafeLoader):
        if obj["kind"] in ("Namespace", "Secret", "CustomResourceDefinition", *WEBHOOK_KINDS):
            conversion = obj.get("spec", {}).get("conversion", {}).get("webhook")
            for webhook in [conversion] if conversion else obj.get("webhooks", ()):
                webhook["clientConfig"]["service"]["port"] = port
            objects.append(obj)
    # Under its usual name, so that the certificate which Kueue makes for itself fits.
    alias = {"type": "ExternalName", "externalName": "localhost"}
    metadata = {"namespace": NAMESPACE, "name": SERVICE}
    objects.append({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": alias})
    (plane.folder / "kueue.json").write_text("\n".join(map(json.dumps, objects)))
    plane.install_crds("-f", plane.folder / "kueue.json")
    return port


@contextmanager
def running(plane: ControlPlane, port: int, log: Path, **settings: Any) -> Iterator[ManagedProcess]:
    """`settings` are fields of Kueue's Configuration."""
    certificates, config = plane.folder / "kueue-certificates", plane.folder / "kueue-config.json"
    certificates.mkdir(exist_ok=True)
    fixed = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "namespace": NAMESPACE,
        "health": {"healthProbeBindAddress": f"127.0.0.1:{free_port()}"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": str(certificates)},
        "leaderElection": {"leaderElect": False},
        "integrations": {"frameworks": ["batch/job"]},
        "featureGates": {"VisibilityOnDemand": False},
    }
    config.write_text(json.dumps(fixed | settings))

    def serves() -> bool:
        if not (certificates / "tls.key").exists():  # mount its Secret, as a kubelet would
            secret = json.loads(plane.kubectl("get", "secret", SECRET, f"-n={NAMESPACE}", "-o=json").stdout)
            for name, content in secret.get("data", {}).items():
                (certificates / name).write_bytes(base64.b64decode(content))
        return port_is_open(port)

    env = os.environ | {"KUBECONFIG": str(plane.kubeconfig)}
    with ManagedProcess([built() / "kueue", f"--config={config}"], log=log, env=env, ready=serves) as kueue:
        yield kueue


if __name__ == "__main__":
    try:
        print(built() / "kueue")
    except NoSource as error:
        sys.exit(str(error))
