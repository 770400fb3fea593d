"""Objects on a volume, or in S3, GCS or Azure. A write that has returned survives a power cut."""

import asyncio
import os
import shutil
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import obstore
from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, from_url

CHUNK_BYTES = 4 * 2**20
UPLOAD_PART_BYTES = 12 * 2**20  # S3 takes 10,000 parts, so 117 GiB
_AZURE_ACCOUNT = ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_ACCOUNT_NAME", "AZURE_STORAGE_USE_EMULATOR")


class StoreError(Exception):
    """The volume or the bucket failed."""


class StoreFull(StoreError): ...


class Space(NamedTuple):
    used: int
    free: int


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except (BaseError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise (StoreFull if "No space left" in cause or "quota" in cause else StoreError)(cause) from error


class Bucket:
    """`location` is a folder, or a URL such as s3://bucket/prefix. Credentials come from the environment."""

    def __init__(self, location: str) -> None:
        self.location = location
        self._folder = None if urlsplit(location).scheme else Path(location).resolve()
        self._store: ObjectStore
        if location.startswith("az://") and not any(map(os.environ.get, _AZURE_ACCOUNT)):
            raise StoreError(f"{location} names a container and no account; set {_AZURE_ACCOUNT[0]}")
        with _failures():
            if self._folder:
                self._store = LocalStore(self._folder, mkdir=True)
            else:  # the runner retries for much longer, and status should show an outage soon
                self._store = from_url(
                    location, retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)}
                )

    @property
    def folder(self) -> Path | None:
        return self._folder

    def space(self) -> Space | None:
        """None for a bucket."""
        with _failures():
            return Space(*shutil.disk_usage(self._folder)[1:]) if self._folder else None

    def free_bytes(self) -> int | None:
        return space.free if (space := self.space()) else None

    async def put(self, path: str, data: bytes | AsyncIterator[bytes]) -> str:
        """Atomic: readers see all of it or none. Returns the object's version."""
        with _failures():
            written = await obstore.put_async(
                self._store,
                path,
                data,
                use_multipart=not isinstance(data, bytes),
                chunk_size=UPLOAD_PART_BYTES,
                max_concurrency=1,
            )
            if self._folder:
                await asyncio.to_thread(_flush, self._folder / path)
        return _version(written["e_tag"])

    async def get(self, path: str) -> bytes:
        """In one request, so it is one whole version even while the object is being replaced."""
        with _failures():
            return bytes(await (await obstore.get_async(self._store, path)).bytes_async())

    async def stream(self, path: str) -> AsyncIterator[bytes]:
        """Never mixes two versions. A bucket keeps no old one, so there a replaced object is a StoreError."""
        with _failures():
            if self._folder:  # an open file keeps its bytes when another takes its name
                async with aclosing(chunks_of(self._folder / path)) as chunks:
                    async for chunk in chunks:
                        yield chunk
                return
            # In ranges, each its own request: one long download would outlast the client's timeout.
            found = await obstore.head_async(self._store, path)
            for start in range(0, found["size"], CHUNK_BYTES):
                span = start, min(start + CHUNK_BYTES, found["size"])
                reply = await obstore.get_async(
                    self._store, path, options={"range": span, "if_match": found["e_tag"]}
                )
                yield bytes(await reply.bytes_async())

    async def sizes(self, prefix: str) -> dict[str, int]:
        """Of every object under `prefix`, by the rest of its path."""
        with _failures():
            found = await obstore.list(self._store, prefix, chunk_size=1000).collect_async()
        return {each["path"].removeprefix(f"{prefix}/"): each["size"] for each in found}

    async def versions(self, prefix: str) -> AsyncIterator[dict[str, str]]:
        """The same with their versions, a few hundred at a time."""
        with _failures():
            async for found in obstore.list(self._store, prefix, chunk_size=200):
                yield {each["path"].removeprefix(f"{prefix}/"): _version(each["e_tag"]) for each in found}

    async def delete(self, path: str) -> None:
        with _failures(), suppress(FileNotFoundError):
            await obstore.delete_async(self._store, path)

    async def delete_all(self, prefix: str) -> None:
        with _failures(), suppress(FileNotFoundError):
            if self._folder:  # also takes the folders, and what a crash left half written
                await asyncio.to_thread(shutil.rmtree, self._folder / prefix)
            elif paths := [f"{prefix}/{rest}" for rest in await self.sizes(prefix)]:
                await obstore.delete_async(self._store, paths)


async def chunks_of(path: Path) -> AsyncGenerator[bytes, None]:
    with await asyncio.to_thread(path.open, "rb") as file:
        while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
            yield chunk


def _version(e_tag: str | None) -> str:
    return (e_tag or "").strip('"')  # Azure quotes it in one reply and not in another


def _flush(file: Path) -> None:
    for path in (file, file.parent):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
