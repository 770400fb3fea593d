"""`spec.server`, which says where to find the server's pods, and `status.server`, what was found."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar

from pydantic import Field

from aiperf_operator.api.base import Model, Rule, StatusModel, optional
from aiperf_operator.api.errors import Problem

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_LABEL_WORD = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = re.compile(rf"([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_LABEL_WORD}", re.ASCII)
_LABEL_VALUE = re.compile(f"({_LABEL_WORD})?", re.ASCII)


class ServerSpec(Model):
    selector: dict[str, str] | None = optional(
        "Labels of the server's pods in this namespace, when the URL is a gateway's.", min_length=1
    )
    service: str | None = optional(
        "The server's own Service, as NAME or NAME.NAMESPACE, when the URL is a gateway's.",
        pattern=rf"^{_DNS_LABEL}(\.{_DNS_LABEL})?$",
    )
    port: int | None = optional("The port on which the pods serve, if it cannot be told.", ge=1, le=65535)
    wait_for_rollout: bool = Field(False, description="Start only once the server's rollout is over.")
    rollout_timeout_seconds: float = Field(1800, gt=0, description="Seconds to wait for the rollout.")

    rules: ClassVar[tuple[Rule, ...]] = (
        Rule(
            "!has(self.selector) || !has(self.service)",
            "server.selector and server.service both name the server's pods; keep one",
            lambda server: not {"selector", "service"} <= server.keys(),
        ),
    )

    def problems(self) -> Iterator[Problem]:
        for key, value in (self.selector or {}).items():
            if not (_LABEL_KEY.fullmatch(key) and _LABEL_VALUE.fullmatch(value)):
                yield Problem("selector", f"{key}={value} is not a label", "Copy it from the server's pods.")


class ServerWorkload(StatusModel):
    kind: str = Field(description="Such as Deployment or StatefulSet.")
    name: str = Field(description="Its name.")

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class ServerPod(StatusModel):
    name: str = Field(description="Its name.")
    uid: str = Field(description="Its UID.")
    restarts: int = Field(0, description="How often its containers had restarted when it was looked up.")


class ServerStatus(StatusModel):
    """What was behind the URL. A field that is not known is left out."""

    namespace: str | None = optional("Where its pods are.")
    workload: ServerWorkload | None = optional("What owns its pods.")
    revision: str | None = optional("Kubernetes' hash of their template.")
    replicas: int | None = optional("Replicas that were ready.")
    image: str | None = optional("The image of the serving container.")
    image_digest: str | None = optional("What the node resolved that image to.")
    command: list[str] | None = optional("The container's command, without credentials.")
    args: list[str] | None = optional("Its args, without credentials. Of a shell line, the server's words.")
    env: dict[str, str] | None = optional("Its variables that set up an engine, without credentials.")
    gpus: int | None = optional("GPUs of all the replicas together.")
    gpu_product: str | None = optional("Their model.")
    engine: str | None = optional("Such as vllm, sglang, tensorrt-llm, llama.cpp or ollama.")
    version: str | None = optional("The engine's version, as its API tells it.")
    restarts: int | None = optional("Restarts of its containers during the run. Set when the run ends.")
    pods: list[ServerPod] | None = optional("The ready pods, up to 100.")
    notes: list[str] | None = optional("What could not be learnt, and why.")

    def workload_is(self, kind: str, name: str) -> bool:
        return self.workload is not None and (self.workload.kind, self.workload.name) == (kind, name)

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_none=True)
