"""Reads the body of a request. Until all of it is here it waits on disk, so a slow sender holds up nobody."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO, TypeVar

from aiohttp import web
from pydantic import BaseModel

from aiperf_operator.store.bucket import StoreError

MAX_JSON_BYTES = 4 * 2**20
IN_MEMORY_BYTES = 64 * 2**10
BODY_SECONDS = 120

Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Body:
    file: IO[bytes]  # at its start
    size: int
    sha256: str


@asynccontextmanager
async def receive(request: web.Request, limit: int) -> AsyncIterator[Body]:
    length = request.content_length
    if length is None:
        raise web.HTTPLengthRequired(text="send a Content-Length")
    if length > limit:
        raise web.HTTPRequestEntityTooLarge(limit, length)
    with SpooledTemporaryFile(IN_MEMORY_BYTES) as file:
        digest, size = hashlib.sha256(), 0
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.content.iter_any():
                    if (size := size + len(chunk)) > limit:  # it was compressed
                        raise web.HTTPRequestEntityTooLarge(limit, size)
                    digest.update(chunk)
                    file.write(chunk)
            file.seek(0)
        except (web.RequestPayloadError, ConnectionError, TimeoutError) as error:
            raise web.HTTPRequestTimeout(text="the body did not arrive whole") from error
        except OSError as error:
            raise StoreError(f"cannot keep a request in the temporary folder: {error}") from error
        yield Body(file, size, digest.hexdigest())


async def read_json(request: web.Request, model: type[Model], limit: int = MAX_JSON_BYTES) -> Model:
    async with receive(request, limit) as body:
        return model.model_validate_json(body.file.read())
