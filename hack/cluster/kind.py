"""The local cluster on kind and Docker."""

import re
import shutil
from pathlib import Path

from hack.cluster.images import Image
from hack.cluster.shell import kubeconfig, run, state, step, succeeds

NAME = "aiperf"
NODE_IMAGE = "kindest/node:v1.34.0"
OLDEST = (0, 27)  # an older kind cannot load images into that node's containerd 2
LABEL = "aiperf-operator.fingerprint"


class Kind:
    name = "kind"
    base: Image | None = None

    def missing(self) -> str:
        if not succeeds("docker", "info"):
            return "a running Docker engine"
        found = re.search(r"(\d+)\.(\d+)", run("kind", "--version")) if shutil.which("kind") else None
        is_recent = found is not None and (int(found[1]), int(found[2])) >= OLDEST
        return "" if is_recent else f"kind {OLDEST[0]}.{OLDEST[1]} or later on PATH"

    def is_up(self) -> bool:
        return NAME in run("kind", "get", "clusters").split()

    def up(self) -> None:
        own = ("--name", NAME, "--kubeconfig", kubeconfig())
        if self.is_up():
            run("docker", "start", f"{NAME}-control-plane")  # it stops with Docker
            run("kind", "export", "kubeconfig", *own)
            return
        shutil.rmtree(state(), ignore_errors=True)
        state().mkdir()
        with step("Starting kind"):
            run("kind", "create", "cluster", *own, "--image", NODE_IMAGE, "--wait", "180s")

    def down(self) -> None:
        run("kind", "delete", "cluster", "--name", NAME, "--kubeconfig", kubeconfig())
        shutil.rmtree(state(), ignore_errors=True)

    def remove_images(self) -> None:
        if ours := set(run("docker", "images", "--quiet", f"--filter=label={LABEL}").split()):
            run("docker", "rmi", "--force", *ours)

    def build(self, image: Image) -> None:
        if run("docker", "images", "--quiet", f"--filter=label={LABEL}={image.fingerprint}", image.reference):
            return
        if image.base:
            self.build(image.base)
        with step(f"Building {image.reference}"), image.build_arguments() as arguments:
            run("docker", "build", f"--label={LABEL}={image.fingerprint}", *arguments)

    def load(self, image: Image) -> None:
        run("kind", "load", "docker-image", "--name", NAME, image.reference)  # skips what the node has

    def node_command(self) -> list[str | Path]:
        return ["docker", "exec", "--interactive", f"{NAME}-control-plane"]
