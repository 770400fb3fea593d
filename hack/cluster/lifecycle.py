"""What can be done with the local cluster, whichever kind it is."""

import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from string import Template

from hack.cluster import images
from hack.cluster.kind import Kind
from hack.cluster.native import Native
from hack.cluster.shell import HERE, CommandError, home, kubeconfig, kubectl, run
from hack.tools import locked

MOCK_NAMESPACE = "aiperf-demo"
MOCK_URL = f"http://mock.{MOCK_NAMESPACE}:8000"
LLAMA_URL = f"http://llama.{MOCK_NAMESPACE}:8080"
# All that we write in the home folder. The user may choose that folder, so nothing else in it is removed.
OWN_FILES = ("build", "containerd", "etcd", "etcd.lock", "images", "state", "provider", "lock")

Describe = Callable[[images.Image | None], images.Image]
"""An image, given the base that this kind of cluster builds on."""


def up() -> Path:
    """Starts the cluster unless it runs, and returns its kubeconfig."""
    chosen = _provider()
    with _one_at_a_time():
        (home() / "provider").write_text(chosen.name)
        chosen.up()
    return kubeconfig()


def load_images() -> str:
    """Loads the engine and the operator. Returns the operator's name: the checkout may change meanwhile."""
    _load(images.engine)
    _load(images.demo_engine)
    return _load(images.operator)


def operator_image() -> str:
    """The name that `load_images` gives to the operator as it is in this checkout."""
    return images.operator(_provider().base).reference


def deploy_mock() -> None:
    _deploy_server("mock", images.mock)


def deploy_llama() -> None:
    """Into the namespace that `deploy_mock` makes."""
    _deploy_server("llama", images.llama)


def _deploy_server(name: str, describe: Describe) -> None:
    manifest = Template((HERE / "manifests" / f"{name}.yaml").read_text())
    rendered = manifest.substitute(image=_load(describe))
    kubectl("apply", "--server-side", "--force-conflicts", "--filename=-", stdin=rendered)
    kubectl(f"--namespace={MOCK_NAMESPACE}", "rollout", "status", f"deployment/{name}", "--timeout=180s")


def _load(describe: Describe) -> str:
    """Builds the image if its inputs have changed, and loads it if the cluster lacks it."""
    chosen = _provider()
    if not chosen.is_up():
        raise CommandError("the local cluster is down; start it with `python -m hack.cluster up`")
    with _one_at_a_time():
        image = describe(chosen.base)
        chosen.build(image)
        chosen.load(image)
    return image.reference


def node_command() -> list[str | Path]:
    """What to put before a command to run it on the node, where pod and Service addresses work."""
    return _provider().node_command()


def on_node(*command: str | Path, stdin: str = "") -> str:
    return run(*node_command(), *command, stdin=stdin)


def down() -> None:
    """Stops all that `up` started. The images stay, so the next start is quick."""
    if (home() / "provider").exists():
        with _one_at_a_time():
            _provider().down()


def clean() -> None:
    """As `down`, and removes the images too."""
    if not (home() / "provider").exists():
        return
    down()
    _provider().remove_images()
    for path in (home() / name for name in OWN_FILES):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    if not any(home().iterdir()):
        home().rmdir()


def _provider() -> Kind | Native:
    """The first that can run here. Once `up` has chosen, the choice holds until `clean`."""
    record = home() / "provider"
    candidates: list[Kind | Native] = [Kind(), Native()]
    if record.exists():
        candidates = [candidate for candidate in candidates if candidate.name == record.read_text()]
    needs = []
    for candidate in candidates:
        if not (missing := candidate.missing()):
            return candidate
        needs.append(f"the {candidate.name} cluster needs {missing}")
    raise CommandError(f"no local cluster can run here: {'; '.join(needs)}")


def _one_at_a_time() -> AbstractContextManager[None]:
    return locked(home() / "lock")
