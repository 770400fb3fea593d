"""Finds the pods behind a job's URL, with live reads. docs/security.md says what may be read, and why."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import structlog

from aiperf_operator.api import names
from aiperf_operator.api.server import ServerSpec
from aiperf_operator.model.server import Server, with_notes
from aiperf_operator.server import rollout
from aiperf_operator.server.pods import GROUP_SET_LABEL, Pod, describe, gpu_product, serving
from aiperf_operator.server.review import Sighting
from aiperf_operator.server.rollout import Unfinished
from aiperf_operator.server.target import ServicePort, services_named
from controller_runtime import Key, Manager, Object, Rule, Selection
from controller_runtime.client import METADATA_ONLY
from controller_runtime.errors import Forbidden, KubernetesError, NotFound
from controller_runtime.kinds import NODE, POD, SERVICE
from controller_runtime.meta import key_of, labels_of, pick

RBAC = (
    Rule(SERVICE, "get list watch"),
    Rule(POD, "list"),
    Rule(NODE, "get"),
    *(Rule(kind, "get") for kind in rollout.RULES),
)

log = structlog.get_logger()

TRIES, SECONDS_A_TRY = 3, 5
MAX_PODS = 2000
MAX_NODES_READ = 8
_DEFAULTS = ServerSpec()


class Unseen(Exception):
    """Why the server's pods are not known. Its text is shown to whoever can read the job."""

    def __init__(self, note: str, *, may_pass: bool = False) -> None:
        super().__init__(note)
        self.may_pass = may_pass


class ServerLookup:
    def __init__(self, manager: Manager) -> None:
        self._client, self._namespaces = manager.client, manager.options.namespaces
        # Names alone, so that a URL which is no Service costs no request.
        self._services = manager.cache.store(SERVICE, transform=_name_only, required=False)

    async def find(
        self, namespace: str, spec: ServerSpec | None, endpoints: Sequence[str], *, insist: bool = False
    ) -> Sighting:
        """Never raises. With `insist`, a Service may be so new that the watch has yet to show it."""
        spec = spec or _DEFAULTS
        services = [] if spec.selector else services_named(spec, endpoints, namespace)
        if not (services or spec.selector):
            outside = "the URL is not a Service's, so no rollout was waited for; set spec.server.service"
            return Sighting(with_notes(None, outside) if spec.wait_for_rollout else None)
        for tries_left in reversed(range(TRIES)):
            try:
                async with asyncio.timeout(SECONDS_A_TRY):
                    return await self._look(namespace, spec, services, insist)
            except Unseen as raised:
                unseen = raised
                break
            except Forbidden:
                unseen = Unseen("the operator's role does not let it read the server's Service and pods")
                break
            except (KubernetesError, TimeoutError):
                unseen = Unseen("the apiserver did not answer when the server was looked up", may_pass=True)
                await asyncio.sleep(0.2 if tries_left else 0)
            except Exception:  # an odd pod must not cost the run
                log.exception("Cannot describe a server")
                unseen = Unseen("the operator failed to make sense of the server's pods; see its log")
                break
        waits = Unfinished(str(unseen)) if unseen.may_pass else None
        skipped = ["no rollout was waited for"] if spec.wait_for_rollout and not waits else []
        return Sighting(with_notes(None, str(unseen), *skipped), unfinished=waits)

    async def _look(
        self, namespace: str, spec: ServerSpec, named: list[ServicePort], insist: bool
    ) -> Sighting:
        pods, unfinished = await self._pods(namespace, spec, named, insist), None
        if spec.wait_for_rollout and not (unfinished := await self._rollout(pods)):
            pods = await self._pods(namespace, spec, named, insist)  # it may have ended a moment ago
        if not serving(pods):
            unfinished = unfinished or Unfinished("no pod of the server is ready")
        if not pods:
            server = Server(replicas=0, notes=["the server's selector matches no pod"])
            return Sighting(server, was_read=True, unfinished=unfinished)
        server = await self._with_gpu_product(describe(pods), serving(pods))
        return Sighting(server, pods, was_read=True, unfinished=unfinished)

    async def _pods(
        self, namespace: str, spec: ServerSpec, named: list[ServicePort], insist: bool
    ) -> list[Pod]:
        selections = [(namespace, spec.selector, None)] if spec.selector else []
        found: dict[str, Pod] = {}
        for where, selector, port in [
            *selections,
            *[await self._behind(n, namespace, insist) for n in named],
        ]:
            pods = await self._list(where, selector)
            # A Service picks only the leaders of a LeaderWorkerSet, whose workers have GPUs too.
            for name in {pod.group[0] for pod in pods if pod.group}:
                members = await self._list(where, {GROUP_SET_LABEL: name})
                pods += [pod for pod in members if not pod.is_replica]
            found |= {pod.uid: replace(pod, target_port=spec.port or port) for pod in pods}
        return list(found.values())

    async def _behind(
        self, named: ServicePort, own_namespace: str, insist: bool
    ) -> tuple[str, dict[str, str], int | str | None]:
        """The namespace, labels and port of a Service's pods."""
        key = named.service
        is_watched = not self._namespaces or key.namespace in self._namespaces
        may_exist = insist or self._services.get(key) is not None
        service = await self._client.find(SERVICE, key) if is_watched and may_exist else None
        is_open = service is not None and labels_of(service).get(names.READABLE_LABEL) == "true"
        if key.namespace != own_namespace and not is_open:
            # One answer for all causes, so that it tells nothing about the other namespace.
            raise Unseen(
                f"{key.name}.{key.namespace} is not a Service that this job may read; one in another "
                f"namespace needs the label {names.READABLE_LABEL}=true, and an operator that watches it"
            )
        if service is None:
            raise Unseen(f"the operator sees no Service {key.name} in this namespace", may_pass=True)
        if not (selector := service["spec"].get("selector")) or service["spec"].get("externalName"):
            raise Unseen(f"the Service {key.name} selects no pods itself; set spec.server.selector")
        return key.namespace, selector, named.target_port(service)

    async def _list(self, namespace: str, labels: dict[str, str]) -> list[Pod]:
        pods: list[Pod] = []

        def take(pod: Object) -> None:
            if labels_of(pod).get(names.READABLE_LABEL) == "false":
                raise Unseen(f"the server's pods have the label {names.READABLE_LABEL}=false")
            if len(pods) == MAX_PODS:
                raise Unseen(f"the server's selector matches more than {MAX_PODS} pods")
            pod["metadata"].pop("managedFields", None)
            pods.append(Pod(pod))

        terms = [*(f"{name}={value}" for name, value in labels.items()), f"!{names.JOB_UID_LABEL}"]
        await self._client.each(POD, Selection(namespace, ",".join(terms)), take)
        return pods

    async def _rollout(self, pods: list[Pod]) -> Unfinished | None:
        by_workload: dict[tuple[str, str, str], list[Pod]] = defaultdict(list)
        for pod in pods:
            by_workload[key_of(pod.stored).namespace, *pod.workload].append(pod)
        for (namespace, kind_name, name), own in by_workload.items():
            unfinished = rollout.rollout_of_pods(own)
            if kind := next((each for each in rollout.RULES if each.kind == kind_name), None):
                try:
                    workload = await self._client.get(kind, Key(namespace, name))
                    unfinished = rollout.rollout_of_workload(kind, workload)
                except (Forbidden, NotFound):
                    pass  # its pods have to tell
            if unfinished:
                return unfinished
        return None

    async def _with_gpu_product(self, server: Server, pods: list[Pod]) -> Server:
        chosen = {
            pod.node: gpu_product(pod.stored["spec"].get("nodeSelector", {})) for pod in pods if pod.gpus
        }
        products = set(filter(None, chosen.values()))
        try:
            for node in [node for node, product in chosen.items() if node and not product][:MAX_NODES_READ]:
                found = await self._client.request("GET", NODE.path("", node), accept=METADATA_ONLY)
                products.update(filter(None, [gpu_product(labels_of(found))]))
        except (Forbidden, NotFound):
            return with_notes(server, "the GPU product is not known, as the operator cannot read the nodes")
        return server.model_copy(update={"gpu_product": ", ".join(sorted(products)) or None})


def _name_only(service: Object) -> Object:
    return {"metadata": pick(service["metadata"], "namespace", "name", "uid", "resourceVersion")}
