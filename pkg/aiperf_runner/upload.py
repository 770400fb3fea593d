"""Sends a run's files to the results service, in checksummed parts that can be repeated at will."""

import hashlib
import http.client
import json
import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from aiperf_runner.plan import Plan, Results
from aiperf_runner.scrub import Scrubber

PART_BYTES = 8 * 2**20
TIMEOUT = 60.0
COMMIT_TIMEOUT = 1800.0  # the service joins and verifies every part before it answers


class UploadError(Exception):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status
        self.permanent = status in (400, 409, 413)


@lru_cache(maxsize=4)
def trusting(authority: str) -> ssl.SSLContext:
    """For every client of the service: its own CA, and the system's, in case a gateway stands before it."""
    tls = ssl.create_default_context()
    with suppress(ssl.SSLError, TypeError, ValueError):  # with none, or a damaged one, the handshake says so
        tls.load_verify_locations(cadata=authority)
    return tls


@dataclass
class _Sent:
    size: int = 0
    digest: "hashlib._Hash" = field(default_factory=hashlib.sha256)
    # The size of a part whose fate is unknown. It is repeated exactly, so that parts never overlap.
    unconfirmed: int | None = None
    started: bool = False


def connection_to(results: Results) -> http.client.HTTPConnection:
    url = urlsplit(results.url)
    if url.scheme == "https":
        return http.client.HTTPSConnection(url.netloc, timeout=5, context=trusting(results.authority))
    return http.client.HTTPConnection(url.netloc, timeout=5)


class Service:
    """The results service's routes for the pods of one job."""

    def __init__(self, plan: Plan, results: Results) -> None:
        self._results = results
        prefix = urlsplit(results.url).path.rstrip("/")
        self._base = f"{prefix}/upload/v1/{plan.namespace}/aiperfjobs/{plan.name}/{plan.uid}"

    def request(
        self,
        method: str,
        action: str,
        body: bytes | None = None,
        headers: Mapping[str, str] = {},
        timeout: float = TIMEOUT,
    ) -> bytes:
        connection = connection_to(self._results)
        try:
            token = Path(self._results.token_file).read_text().strip()  # the kubelet renews it
            connection.connect()
            connection.sock.settimeout(timeout)
            connection.request(
                method, f"{self._base}/{action}", body, {"Authorization": f"Bearer {token}", **headers}
            )
            reply = connection.getresponse()
            answer = reply.read() if reply.status < 300 else reply.read(500)
        except (OSError, http.client.HTTPException) as error:
            raise UploadError(f"cannot reach the results service at {self._results.url}: {error}") from error
        finally:
            connection.close()
        if reply.status >= 300:
            text = answer.decode(errors="replace")
            raise UploadError(f"the results service answered {reply.status}: {text}", reply.status)
        return answer


class Uploader:
    """Each call tries once. After an UploadError, call it again: it goes on where it stopped."""

    def __init__(self, plan: Plan, results: Results, folder: Path, scrubber: Scrubber) -> None:
        self._results = results
        self._service = Service(plan, results)
        self._folder = folder
        self._scrubber = scrubber
        self._sent: dict[str, _Sent] = {}

    def open(self) -> None:
        self._post("open", {"expectedBytes": self._results.expected_bytes})

    def report(self, progress: dict[str, Any]) -> None:
        self._post("progress", progress)

    def send(self, name: str, *, growing: bool = False) -> None:
        """Sends what is new in a file. Of one that is `growing`, only whole lines."""
        path = self._folder / name
        if not path.is_file():
            return
        sent = self._sent.setdefault(name, _Sent())
        size = path.stat().st_size
        while sent.size < size or not sent.started:
            part = self._read(path, sent.size, PART_BYTES if sent.unconfirmed is None else sent.unconfirmed)
            if growing and sent.unconfirmed is None:
                part = part[: part.rfind(b"\n") + 1]
                if not part:
                    return
            sent.unconfirmed = len(part)
            checksum = {"X-Content-SHA256": hashlib.sha256(part).hexdigest()}
            self._service.request("PUT", f"parts/{sent.size}/{quote(name, errors='replace')}", part, checksum)
            sent.digest.update(part)
            sent.size, sent.unconfirmed, sent.started = sent.size + len(part), None, True

    def commit(self, outcome: str, records_file: str) -> None:
        files = [
            {"name": name, "size": sent.size, "sha256": sent.digest.hexdigest()}
            for name, sent in self._sent.items()
            if sent.started
        ]
        self._post(
            "commit", {"files": files, "outcome": outcome, "recordsFile": records_file}, COMMIT_TIMEOUT
        )

    def _read(self, path: Path, offset: int, length: int) -> bytes:
        margin = self._scrubber.margin
        before = min(offset, margin)
        with path.open("rb") as file:
            file.seek(offset - before)
            data = file.read(before + length + margin)
        scrub = self._scrubber.prose if path.suffix in (".log", ".txt") else self._scrubber.data
        return scrub(data)[before : before + length]

    def _post(self, action: str, body: dict[str, Any], timeout: float = TIMEOUT) -> None:
        headers = {"Content-Type": "application/json"}
        self._service.request("POST", action, json.dumps(body).encode(), headers, timeout)
