"""Manages the local cluster."""

import argparse
import os
import sys
from collections.abc import Callable

from hack import cluster

ACTIONS: dict[str, tuple[Callable[[], object], str]] = {
    "up": (lambda: f"export KUBECONFIG={cluster.up()}", "start the cluster unless it runs"),
    "images": (cluster.load_images, "load the engine and the operator, and print the operator's image"),
    "mock": (cluster.deploy_mock, "deploy the mock inference server"),
    "llama": (cluster.deploy_llama, "deploy llama.cpp with a small model, beside the mock"),
    "kubeconfig": (cluster.kubeconfig, "print the path of the cluster's kubeconfig"),
    "operator-image": (cluster.operator_image, "print the operator's image for this checkout"),
    "engine-image": (
        lambda: cluster.DEMO_ENGINE_IMAGE,
        "print the engine's image with the servers' tokenizers",
    ),
    "down": (cluster.down, "stop the cluster, and keep its images"),
    "clean": (cluster.clean, "stop the cluster, and remove its images"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hack.cluster", description=__doc__)
    commands = parser.add_subparsers(dest="action", required=True)
    for name, (_, purpose) in ACTIONS.items():
        commands.add_parser(name, help=purpose)
    commands.add_parser("exec", help="run a command on the node").add_argument("command", nargs="...")
    arguments = parser.parse_args()
    try:
        if arguments.action == "exec":
            command = [*cluster.node_command(), *arguments.command]
            os.execvp(command[0], command)
        if result := ACTIONS[arguments.action][0]():
            print(result)
    except cluster.CommandError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
