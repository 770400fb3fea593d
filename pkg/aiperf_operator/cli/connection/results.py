"""A user's client of the results service, through the apiserver's service proxy or at a given URL."""

import hashlib
import io
import ssl
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, NamedTuple, Self, cast
from urllib.parse import quote

import aiohttp
import orjson
from yarl import URL

from aiperf_operator.api.names import RESULTS_SERVICE
from aiperf_operator.cli.connection.cluster import (
    Cluster,
    Denied,
    ambiguous,
    checked_name,
    of_each_kind,
    parse_reference,
)
from aiperf_operator.cli.connection.credentials import (
    NO_CREDENTIAL,
    Credentials,
    as_service_account,
    read_public,
)
from aiperf_operator.cli.errors import CommandError, ExitCode
from aiperf_operator.service import certificate_proof
from aiperf_operator.service.access import CREDENTIAL_HEADER
from aiperf_operator.service.trust import published_authority
from aiperf_operator.store.record import Plural, RunEntry, RunRecord, StoredFile
from aiperf_runner.upload import trusting
from controller_runtime import Kind
from controller_runtime.errors import Forbidden
from controller_runtime.transport import cause_of

SERVICE = f"https:{RESULTS_SERVICE}:https"
SWEEP_READS = 5
TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=300)


class NotStored(CommandError): ...


class Mismatch(CommandError):
    """A file is not the one that its record describes."""


class Broken(CommandError):
    """The service is installed, and does not work."""


class _Request(NamedTuple):
    method: str
    path: str
    namespace: str
    body: bytes | None = None
    headers: Mapping[str, str] = {}


class Results:
    """Use with `async with`. Every failure is a CommandError."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._credentials = Credentials(cluster)
        config, target = cluster.client.config, cluster.target
        self._proxied = not target.results_url
        self._apiserver = config  # or else as a ServiceAccount, if the user may not pass its proxy
        self._tls: ssl.SSLContext | bool = True  # with a given URL
        namespace = checked_name(target.operator_namespace)
        if target.results_url:
            self.url = _checked_url(target.results_url)
        else:
            self.url = f"{config.url.rstrip('/')}/api/v1/namespaces/{namespace}/services/{SERVICE}/proxy"

    async def __aenter__(self) -> Self:
        if not self._proxied and self.url.startswith("https:"):
            namespace = self._cluster.target.operator_namespace
            with suppress(Forbidden):  # the system's authorities may do, as for a gateway
                self._tls = trusting(
                    await read_public(self._cluster, lambda client: published_authority(client, namespace))
                )
        proxy = self._apiserver.proxy if self._proxied else None
        self._session = aiohttp.ClientSession(proxy=proxy, timeout=TIMEOUT)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def runs(self, plural: Plural, name: str = "") -> list[RunEntry]:
        """Newest first: those of one name, or without one all in the namespace."""
        path = f"/api/v1/namespaces/{self._cluster.namespace}/{plural}"
        listing = await self.json(f"{path}/{checked_name(name)}/runs" if name else path)
        return [RunEntry.model_validate(run) for run in listing["runs"]]

    async def runs_of(self, kinds: Sequence[Kind], name: str = "") -> list[RunEntry]:
        found = await of_each_kind(kinds, lambda kind: self.runs(cast(Plural, kind.plural), name))
        return [run for runs in found.values() for run in runs]

    async def record(self, plural: Plural, name: str, run: str = "latest") -> RunRecord:
        """`run` is a run's id, a resource's UID for its last run, or `latest`."""
        path = f"/api/v1/namespaces/{self._cluster.namespace}/{plural}/{checked_name(name)}"
        return RunRecord.model_validate(await self.json(f"{path}/runs/{checked_name(run)}"))

    async def find(self, reference: str) -> RunRecord:
        """The run that `[job/|sweep/]NAME[@RUN]` means; RUN is the start of its id, or its epoch."""
        reference, _, wanted = reference.partition("@")
        kinds, name = parse_reference(reference)
        runs = await self.runs_of(kinds, name)
        if wanted:
            runs = [
                run for run in runs if run.run_id.startswith(wanted) or wanted in (run.uid, str(run.epoch))
            ]
        if not runs:
            raise NotStored(
                f"no run {wanted + ' ' if wanted else ''}of {name} is stored in the namespace "
                f"{self._cluster.namespace}; it may not have started, or may have expired"
            )
        if len({run.plural for run in runs}) > 1:
            raise ambiguous(name)
        if wanted and len({run.uid for run in runs}) > 1:
            raise CommandError(f"several runs of {name} start with {wanted}", ExitCode.INVALID)
        return await self.record(runs[0].plural, name, runs[0].run_id)

    async def stream(self, run: RunEntry, file: StoredFile) -> AsyncIterator[bytes]:
        """Raises after the last chunk if the bytes are not those that the record describes."""
        digest, size = hashlib.sha256(), 0
        async with self._get(f"{run.key.url}/files/{quote(file.name)}") as reply:
            async for chunk in reply.content.iter_any():
                digest.update(chunk)
                size += len(chunk)
                yield chunk
        # A file of a run that is under way has no checksum yet, and may have grown.
        if size < file.size or (file.sha256 and digest.hexdigest() != file.sha256):
            raise Mismatch(f"{file.name} of {run.name} does not match its stored size and checksum")

    async def sweep_files(self, record: RunRecord) -> tuple[RunRecord, dict[str, bytes]]:
        """With the record that describes them: a sweep that is under way replaces both now and then."""
        for _ in range(SWEEP_READS - 1):
            with suppress(Mismatch):
                return record, await self._read_files(record)
            record = await self.record(record.plural, record.name, record.run_id)
        return record, await self._read_files(record)

    async def _read_files(self, record: RunRecord) -> dict[str, bytes]:
        return {file.name: await self.read(record, file) for file in record.files}

    async def read(self, run: RunEntry, file: StoredFile) -> bytes:
        return b"".join([chunk async for chunk in self.stream(run, file)])

    async def json(self, path: str) -> Any:
        async with self._get(path) as reply:
            return await self._parsed(reply)

    async def send(self, method: str, path: str, body: bytes = b"", headers: Mapping[str, str] = {}) -> Any:
        """A POST or a PUT, with a credential that may create and patch. Returns the reply's JSON."""
        async with self._exchange(_Request(method, path, self._cluster.namespace, body, headers)) as reply:
            if reply.status != 200:
                raise await self._refusal(reply)
            return await self._parsed(reply)

    def open(
        self, path: str, namespace: str | None = None
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        """The reply to a GET, whatever its status. `path` is percent-encoded, and is about `namespace`."""
        return self._exchange(_Request("GET", path, namespace or self._cluster.namespace))

    @asynccontextmanager
    async def _exchange(self, request: _Request) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            reply = await self._send(request)
            is_stopped = reply.status == 403 and self._is_apiservers(reply)
            if is_stopped and (account := await as_service_account(self._cluster)):
                reply.release()
                self._apiserver = account
                reply = await self._send(request)
            shown = reply.request_info.headers.get(CREDENTIAL_HEADER, "")
            if reply.status == 401 and shown.startswith(certificate_proof.SCHEME):
                others = Credentials(self._cluster)
                others.drop_certificate()
                if await others.header(request.namespace, writes=request.method != "GET"):
                    reply.release()
                    self._credentials = others
                    reply = await self._send(request)
            async with reply:
                if reply.status == 401 and not shown and not self._is_apiservers(reply):
                    raise Denied(NO_CREDENTIAL)
                yield reply
        except (aiohttp.ClientError, TimeoutError) as error:
            raise CommandError(
                f"cannot read from the results service at {self.url}: {cause_of(error)}"
            ) from error

    async def _send(self, request: _Request) -> aiohttp.ClientResponse:
        headers, apiserver = dict(request.headers), self._apiserver
        if credential := await self._credentials.header(request.namespace, writes=request.method != "GET"):
            headers[CREDENTIAL_HEADER] = credential
        if self._proxied and (own := await apiserver.authorization()):
            headers["Authorization"] = own  # for the apiserver, which does not pass it on
        return await self._session.request(
            request.method,
            URL(self.url + request.path, encoded=True),
            data=None if request.body is None else io.BytesIO(request.body),
            headers=headers,
            allow_redirects=False,  # the credential goes nowhere else
            ssl=apiserver.tls if self._proxied else self._tls,
            server_hostname=apiserver.tls_server_name if self._proxied else None,
        )

    @asynccontextmanager
    async def _get(self, path: str) -> AsyncIterator[aiohttp.ClientResponse]:
        async with self.open(path) as reply:
            if reply.status != 200:
                raise await self._refusal(reply)
            yield reply

    async def _parsed(self, reply: aiohttp.ClientResponse) -> Any:
        try:
            return orjson.loads(await reply.read())
        except orjson.JSONDecodeError as error:
            raise CommandError(f"{self.url} does not answer like the results service") from error

    def _is_apiservers(self, refusal: aiohttp.ClientResponse) -> bool:
        return self._proxied and refusal.content_type == "application/json"  # the service's own are text

    async def _refusal(self, reply: aiohttp.ClientResponse) -> CommandError:
        body, error = await reply.read(), Broken if reply.status >= 500 else CommandError
        if self._is_apiservers(reply):
            namespace = self._cluster.target.operator_namespace
            binding = f"An administrator can bind you to the Role {RESULTS_SERVICE}-proxy. "
            return error(
                "cannot reach the results service through the apiserver: "
                f"{orjson.loads(body).get('message')}. {binding if reply.status == 403 else ''}"
                f"If it is not in the namespace {namespace}, give --operator-namespace or --results-url"
            )
        message = (
            f"the results service answered {reply.status}: {body[:500].decode(errors='replace').strip()}"
        )
        return {403: Denied, 404: NotStored}.get(reply.status, error)(message)


def _checked_url(given: str) -> str:
    with suppress(ValueError):
        url = URL(given)
        if (
            url.scheme in ("http", "https")
            and url.host
            and not (url.user or url.query_string or url.fragment)
        ):
            return str(url).rstrip("/")
    raise CommandError("--results-url must be like https://HOST[:PORT][/PATH]", ExitCode.INVALID)
