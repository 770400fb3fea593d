"""Who may do what in the results service. Kubernetes decides."""

import math
import time

from aiohttp import web
from cryptography import x509

from aiperf_operator.api import names
from aiperf_operator.service import certificate_proof
from aiperf_operator.store.record import RunKey
from controller_runtime import Key, Object
from controller_runtime.auth import Reviewer
from controller_runtime.kinds import CONFIG_MAP

# A namespace, a name or a UID in a route. It cannot be `..` or hold a slash.
NAME = "[a-z0-9][a-z0-9.-]{0,252}"
# Takes the place of Authorization, which the apiserver's service proxy does not pass on.
CREDENTIAL_HEADER = "X-AIPerf-Authorization"
# Where the apiserver publishes its client CA. config/results/proxy_access.yaml lets us read it.
CLIENT_CA = Key("kube-system", "extension-apiserver-authentication")
CLIENT_CA_SECONDS = 60
_POD = "authentication.kubernetes.io/pod-"


class Access:
    """With no reviewer, everyone may read: that is for the pod's loopback, which takes a port-forward."""

    def __init__(self, reviewer: Reviewer | None) -> None:
        self._reviewer = reviewer
        self._authorities: list[x509.Certificate] = []
        self._authorities_read_at = -math.inf

    async def uploader(self, request: web.Request) -> tuple[RunKey, str]:
        """The run that the calling pod means, and the pod's name."""
        assert self._reviewer is not None
        user = await self._reviewer.authenticate(request.headers, names.UPLOAD_AUDIENCE)
        namespace, name, uid = (request.match_info[part] for part in ("namespace", "name", "uid"))
        extra = user.get("extra") or {}
        if (
            not user["username"].startswith(f"system:serviceaccount:{namespace}:")
            or f"{_POD}uid" not in extra
        ):
            raise web.HTTPForbidden(text=f"the token is not bound to a pod in the namespace {namespace}")
        return RunKey(namespace, "aiperfjobs", name, uid, extra[f"{_POD}uid"][0]), extra[f"{_POD}name"][0]

    async def require(
        self,
        request: web.Request,
        verb: str,
        plural: str,
        namespace: str,
        name: str = "",
        *,
        subresource: str = "",
    ) -> None:
        if self._reviewer is None:
            return
        user = await self._reader(self._reviewer, request)
        wanted = {
            "group": names.GROUP,
            "resource": plural,
            "subresource": subresource,
            "verb": verb,
            "namespace": namespace,
            "name": name,
        }
        if not await self._reviewer.may(user, resourceAttributes=wanted):
            raise web.HTTPForbidden(
                text=f"{user['username']} may not {verb} {plural} in the namespace {namespace}"
            )

    async def _reader(self, reviewer: Reviewer, request: web.Request) -> Object:
        credential = request.headers.get(CREDENTIAL_HEADER) or request.headers.get("Authorization", "")
        if credential.startswith(certificate_proof.SCHEME):
            try:
                return certificate_proof.verify(credential, await self._client_ca(reviewer), time.time())
            except certificate_proof.BadProof as error:
                raise web.HTTPUnauthorized(text=str(error)) from error
        headers = {"Authorization": credential}
        try:
            return await reviewer.authenticate(headers, names.RESULTS_AUDIENCE)
        except web.HTTPUnauthorized:
            return await reviewer.authenticate(headers)

    async def _client_ca(self, reviewer: Reviewer) -> list[x509.Certificate]:
        if time.monotonic() > self._authorities_read_at + CLIENT_CA_SECONDS:
            published = await reviewer.client.find(CONFIG_MAP, CLIENT_CA) or {}
            bundle = published.get("data", {}).get("client-ca-file")
            self._authorities = x509.load_pem_x509_certificates(bundle.encode()) if bundle else []
            self._authorities_read_at = time.monotonic()
        return self._authorities
