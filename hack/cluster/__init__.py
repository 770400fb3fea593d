"""A one-node Kubernetes cluster on this machine, for the demo and the end-to-end tests."""

from hack.cluster.images import DEMO_ENGINE_IMAGE, ENGINE_IMAGE
from hack.cluster.lifecycle import (
    LLAMA_URL,
    MOCK_NAMESPACE,
    MOCK_URL,
    clean,
    deploy_llama,
    deploy_mock,
    down,
    load_images,
    node_command,
    on_node,
    operator_image,
    up,
)
from hack.cluster.shell import CommandError, kubeconfig, kubectl

__all__ = [
    "DEMO_ENGINE_IMAGE",
    "ENGINE_IMAGE",
    "LLAMA_URL",
    "MOCK_NAMESPACE",
    "MOCK_URL",
    "CommandError",
    "clean",
    "deploy_llama",
    "deploy_mock",
    "down",
    "kubeconfig",
    "kubectl",
    "load_images",
    "node_command",
    "on_node",
    "operator_image",
    "up",
]
