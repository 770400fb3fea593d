"""Which Services a job's URLs name."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from aiperf_operator.api.server import ServerSpec
from controller_runtime import Key, Object

# As model/endpoint.py spells it. What follows .svc is a cluster's own domain.
_SERVICE = re.compile(r"([a-z][a-z0-9-]*)\.([a-z0-9-]+)(?:\.svc\.[^:]+)?:(\d+)(?:/.*)?")


class ServicePort(NamedTuple):
    service: Key
    port: int | None

    def target_port(self, service: Object) -> int | str | None:
        ports = service["spec"].get("ports") or []
        if service["spec"].get("clusterIP") == "None" and self.port:  # clients dial the pods themselves
            return self.port
        named = (each["targetPort"] for each in ports if self.port in (None, each["port"]))
        return next(named, None)


def services_named(spec: ServerSpec, endpoints: Sequence[str], namespace: str) -> list[ServicePort]:
    """None unless each endpoint could be one: a part of a server must not pass for the whole."""
    if spec.service:
        name, _, elsewhere = spec.service.partition(".")
        return [ServicePort(Key(elsewhere or namespace, name), None)]
    matches = [found for each in endpoints if (found := _SERVICE.fullmatch(each))]
    named = (ServicePort(Key(found[2], found[1]), int(found[3])) for found in matches)
    return list(dict.fromkeys(named)) if len(matches) == len(endpoints) else []
