"""A user's client of the results service, through the apiserver's service proxy or at a given URL."""

import hashlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, Self, cast
from urllib.parse import quote

import aiohttp
import orjson
from yarl import URL

from aiperf_operator.cli.connection.cluster import (
    Cluster,
    Denied,
    ambiguous,
    checked_name,
    of_each_kind,
    parse_reference,
)
from aiperf_operator.cli.connection.credentials import Credentials
from aiperf_operator.cli.errors import CommandError, ExitCode
from aiperf_operator.service import certificate_proof
from aiperf_operator.service.access import CREDENTIAL_HEADER
from aiperf_operator.store.record import Plural, RunEntry, RunRecord, StoredFile
from controller_runtime import Kind
from controller_runtime.transport import cause_of

SERVICE = "aiperf-operator-results:http"
SWEEP_READS = 5
TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=300)


class NotStored(CommandError): ...


class Mismatch(CommandError):
    """A file is not the one that its record describes."""


class Broken(CommandError):
    """The service is installed, and does not work."""


class Results:
    """Use with `async with`. Every failure is a CommandError."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._credentials = Credentials(cluster)
        config, target = cluster.client.config, cluster.target
        self._proxied = not target.results_url
        if target.results_url:
            self.url = _checked_url(target.results_url)
            self._session = aiohttp.ClientSession(timeout=TIMEOUT)
        else:
            namespace = checked_name(target.operator_namespace)
            self.url = f"{config.url.rstrip('/')}/api/v1/namespaces/{namespace}/services/{SERVICE}/proxy"
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=config.tls), proxy=config.proxy, timeout=TIMEOUT
            )

    async def __aenter__(self) -> Self:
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
            try:
                return orjson.loads(await reply.read())
            except orjson.JSONDecodeError as error:
                raise CommandError(f"{self.url} does not answer like the results service") from error

    @asynccontextmanager
    async def open(self, path: str, namespace: str | None = None) -> AsyncIterator[aiohttp.ClientResponse]:
        """The reply to a GET, whatever its status. `path` is percent-encoded, and is about `namespace`."""
        namespace = namespace or self._cluster.namespace
        try:
            credential = await self._credentials.header(namespace)
            reply = await self._send(path, credential)
            if reply.status == 401 and credential and credential.startswith(certificate_proof.SCHEME):
                others = Credentials(self._cluster)
                others.drop_certificate()
                if credential := await others.header(namespace):
                    reply.release()
                    self._credentials = others
                    reply = await self._send(path, credential)
            async with reply:
                yield reply
        except (aiohttp.ClientError, TimeoutError) as error:
            raise CommandError(
                f"cannot read from the results service at {self.url}: {cause_of(error)}"
            ) from error

    async def _send(self, path: str, credential: str | None) -> aiohttp.ClientResponse:
        config = self._cluster.client.config
        headers = {CREDENTIAL_HEADER: credential} if credential else {}
        if self._proxied and (own := await config.authorization()):
            headers["Authorization"] = own  # for the apiserver, which does not pass it on
        return await self._session.get(
            URL(self.url + path, encoded=True),
            headers=headers,
            allow_redirects=False,  # the credential goes nowhere else
            server_hostname=config.tls_server_name if self._proxied else None,
        )

    @asynccontextmanager
    async def _get(self, path: str) -> AsyncIterator[aiohttp.ClientResponse]:
        async with self.open(path) as reply:
            if reply.status != 200:
                raise await self._refusal(reply)
            yield reply

    async def _refusal(self, reply: aiohttp.ClientResponse) -> CommandError:
        body, error = await reply.read(), Broken if reply.status >= 500 else CommandError
        if self._proxied and reply.content_type == "application/json":  # the service's own errors are text
            return error(
                "cannot reach the results service through the apiserver: "
                f"{orjson.loads(body).get('message')}. "
                f"If it is not in the namespace {self._cluster.target.operator_namespace}, "
                "give --operator-namespace or --results-url"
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
