"""The workload that a sweep copies: its pod template, with and without a change of settings."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from aiperf_operator.api import names
from aiperf_operator.api.credentials import REDACTED
from aiperf_operator.api.tuning import CopyOf
from aiperf_operator.model.server import Engine, engine_named_in
from aiperf_operator.server.command import MAX_READ
from aiperf_operator.server.flags import CannotEdit, flag_value, spelt_out, with_flag, with_variable
from aiperf_operator.server.patches import PatchError, difference, merged
from aiperf_operator.server.pods import Pod
from aiperf_operator.server.secrets import Redactor
from controller_runtime import Kind, Object
from controller_runtime.meta import labels_of

MAX_PATCH_BYTES = 16 * 1024
_USUAL_PORTS = {Engine.SGLANG: 30000, Engine.LLAMA_CPP: 8080, Engine.OLLAMA: 11434}
_REFERENCE = re.compile(r"(?:^|(?<==))\$(\(\w+\)|\{\w+\}|\w+)$")


class CannotCopy(Exception):
    """Its text is shown to whoever can read the sweep."""


class Copyable(NamedTuple):
    kind: Kind
    template_of: Callable[[Object], Object]  # that stands alone, as a Job's must


def _of_stateful_set(workload: Object) -> Object:
    """Each claim template becomes a volume that is made for the copy's pod, and deleted with it."""
    template: Object = workload["spec"]["template"]
    claims = {each["metadata"]["name"]: each for each in workload["spec"].get("volumeClaimTemplates") or ()}
    volumes = [each for each in template["spec"].get("volumes") or () if each["name"] not in claims]
    for name, claim in claims.items():
        volumes.append({"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": claim["spec"]}}})
    return template | {"spec": template["spec"] | {"volumes": volumes}} if claims else template


# To copy another kind, add it here and to `CopyOf.kind`.
COPYABLE = {
    "Deployment": Copyable(Kind("apps/v1", "Deployment", "deployments"), lambda d: d["spec"]["template"]),
    "StatefulSet": Copyable(Kind("apps/v1", "StatefulSet", "statefulsets"), _of_stateful_set),
}


@dataclass(frozen=True)
class Change:
    args: dict[str, Any] = field(default_factory=dict)
    env: dict[str, Any] = field(default_factory=dict)
    image: str | None = None
    patches: tuple[Object, ...] = ()  # of the pod's spec

    def __or__(self, other: "Change") -> "Change":
        image, patches = other.image or self.image, self.patches + other.patches
        return Change(self.args | other.args, self.env | other.env, image, patches)


class Original:
    """Every method may raise CannotCopy. It is kept for one step only, as a template can hold credentials."""

    def __init__(self, reference: CopyOf, workload: Object) -> None:
        self.reference, self.labels = reference, labels_of(workload)
        self.template = COPYABLE[reference.kind].template_of(workload)
        self.spec: Object = self.template["spec"]
        pod_labels = (self.template.get("metadata") or {}).get("labels") or {}
        if "false" in (each.get(names.READABLE_LABEL) for each in (self.labels, pod_labels)):
            raise CannotCopy(f"the {reference} has the label {names.READABLE_LABEL}=false")
        self.container = reference.container or Pod({"spec": self.spec}).container["name"]
        if sum(map(len, (self.serving(self.spec).get("args") or ()))) > MAX_READ:
            raise CannotCopy(f"the args of the {reference} are over {MAX_READ >> 10} KiB")

    @property
    def digest(self) -> str:
        """Leaves out the metadata, which `kubectl rollout restart` changes."""
        return hashlib.sha256(orjson.dumps(self.spec, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]

    def serving(self, spec: Object) -> Object:
        found: Object | None = next((c for c in spec["containers"] if c["name"] == self.container), None)
        if found is None:
            raise CannotCopy(f"the {self.reference} has no container {self.container}")
        return found

    def changed(self, change: Change) -> Object:
        """The pod's spec."""
        spec = self.spec
        try:
            for patch in change.patches:
                spec = merged(spec, patch)
            container = self.serving(spec)
            for flag, value in change.args.items():
                container = with_flag(container, flag, value)
            for name, value in change.env.items():
                container = with_variable(container, name, value)
            container = _with_gpu_counts_agreeing(container) | {"image": change.image or container["image"]}
        except (CannotEdit, PatchError) as error:
            raise CannotCopy(f"the {self.reference} cannot be changed: {error}") from None
        except (AttributeError, KeyError, TypeError):
            raise CannotCopy(f"the patch leaves the {self.reference} with a malformed container") from None
        if stray := next((each["name"] for each in spec["containers"] if "image" not in each), None):
            fix = f"the one that serves is {self.container}"
            raise CannotCopy(f"the patch names a container {stray}, which the {self.reference} lacks; {fix}")
        containers = [container if each["name"] == self.container else each for each in spec["containers"]]
        return spec | {"containers": containers}

    def value_of(self, flag: str | None, variable: str | None) -> str | None:
        """As it is now, fit to show. None if it is not set, or not known."""
        container, found = self.serving(self.spec), None
        if flag:
            with suppress(CannotEdit):
                found = flag_value(container, flag)
        else:
            found = next((e.get("value") for e in container.get("env") or () if e["name"] == variable), None)
        return Redactor().setting(flag or variable or "", found[:256]) if found else None

    def port(self, spec: Object) -> int:
        container, stated = self.serving(spec), None
        with suppress(CannotEdit):
            stated = flag_value(container, "--port")
        if stated and stated.isascii() and stated.isdecimal() and 0 < int(stated[:6]) < 2**16:
            return int(stated)
        ports = {each.get("name"): each["containerPort"] for each in reversed(container.get("ports") or ())}
        for probe in filter(None, map(container.get, ("readinessProbe", "startupProbe"))):
            if probed := (probe.get("httpGet") or probe.get("tcpSocket") or {}).get("port"):
                return int(ports.get(probed, probed if isinstance(probed, int) else 0)) or 8000
        if ports:
            return int(ports.get("http") or container["ports"][0]["containerPort"])
        programs = [*container.get("command", ()), *container.get("args", ())[:3], container["image"]]
        if engine := engine_named_in(programs):
            return _USUAL_PORTS.get(engine, 8000)
        raise CannotCopy(f"the port of the {self.reference} cannot be told; set spec.server.port")

    def patch_to(self, spec: Object) -> str | None:
        """For kubectl and kustomize. Empty if nothing differs, and None if it is not fit to show."""
        if not (patch := difference(self.spec, spec)):
            return ""
        kind = COPYABLE[self.reference.kind].kind
        heading = {
            "apiVersion": kind.api_version,
            "kind": kind.kind,
            "metadata": {"name": self.reference.name},
        }
        text = orjson.dumps(heading | {"spec": {"template": {"spec": patch}}})
        if len(text) > MAX_PATCH_BYTES or any(_hidden_words(patch)):
            return None
        return text.decode()


def _hidden_words(patch: Object) -> Iterator[str]:
    """A list of args is replaced whole, so a patch repeats whatever credential it holds."""
    for container in (*patch.get("containers", ()), *patch.get("initContainers", ())):
        try:
            words = spelt_out(container)
        except CannotEdit:
            yield REDACTED
            continue
        # A reference to a variable gives nothing away. A flag in its place ends the secret flag's values.
        literal = [w for word in words for w in (["--reference"] if _REFERENCE.search(word) else [word])]
        yield from (word for word in Redactor().words(literal) if REDACTED in word)


def _with_gpu_counts_agreeing(container: Object) -> Object:
    """Kubernetes refuses a request for GPUs that is not the limit, and a patch usually sets only that."""
    resources = container.get("resources") or {}
    limits = {name: str(amount) for name, amount in (resources.get("limits") or {}).items()}
    if not limits:
        return container
    resources = resources | {"limits": limits}
    if requests := resources.get("requests"):
        resources["requests"] = requests | {
            name: limits[name] for name in requests & limits.keys() if "/" in name
        }
    return container | {"resources": resources}
