"""Uploads the files on this machine that a spec names, once each, and points the spec at them."""

import asyncio
import hashlib
import re
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import orjson
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from aiperf_operator.cli.connection.cluster import Cluster
from aiperf_operator.cli.connection.results import Results
from aiperf_operator.cli.errors import CommandError
from aiperf_operator.cli.output.display import cell_text, say
from aiperf_operator.store.inputs import StoredInput
from aiperf_operator.validate.local_files import LocalFile
from aiperf_runner.plan import UPLOAD_SCHEME
from aiperf_runner.upload import PART_BYTES


async def upload(cluster: Cluster, files: Sequence[LocalFile]) -> None:
    references: dict[Path | None, str] = {}
    async with Results(cluster) as results:
        for file in files:
            if file.path not in references:
                try:
                    references[file.path] = await _upload_one(results, cluster.namespace, file)
                except CommandError as error:
                    raise CommandError(f"cannot upload {file.written}: {error}", error.code) from error
            file.holder[file.key] = references[file.path]


async def _upload_one(results: Results, namespace: str, file: LocalFile) -> str:
    """Goes on where an earlier upload of the same bytes stopped."""
    assert file.path is not None
    with _as_one_file(file) as content:
        sha256 = (await asyncio.to_thread(_digest, content)).hex()
        size, url = content.tell(), f"/api/v1/namespaces/{namespace}/inputs/{sha256}"
        stored = StoredInput.model_validate(
            await results.send("POST", f"{url}/open", orjson.dumps({"size": size}))
        )
        if not stored.whole:
            columns = (
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                DownloadColumn(binary_units=True),
            )
            console = Console(stderr=True)
            bar = Progress(
                *columns, TimeRemainingColumn(), console=console, disable=not console.is_interactive
            )
            with bar:
                task = bar.add_task(cell_text(file.written), total=size, completed=stored.size)
                content.seek(offset := stored.size - stored.size % PART_BYTES)
                while part := content.read(PART_BYTES):
                    await results.send("PUT", f"{url}/parts/{offset}", part)
                    bar.update(task, completed=(offset := offset + len(part)))
            await results.send("POST", f"{url}/commit")
    say(f"{file.written} {'was uploaded before' if stored.whole else 'is uploaded'} (sha256 {sha256[:12]})")
    # The end of the name is kept, since its suffix tells the format.
    name = re.sub(r"[^\w.-]|^[.-]", "_", file.path.absolute().name[-100:], flags=re.ASCII) or "_"
    return f"{UPLOAD_SCHEME}{sha256}/{name}{'/' if file.path.is_dir() else ''}"


def _digest(content: IO[bytes]) -> bytes:
    digest = hashlib.sha256()
    while chunk := content.read(PART_BYTES):
        digest.update(chunk)
    return digest.digest()


@contextmanager
def _as_one_file(file: LocalFile) -> Iterator[IO[bytes]]:
    """A folder becomes a tar file without dates or owners, so that the same files give the same hash."""
    assert file.path is not None
    if not file.path.is_dir():
        with file.path.open("rb") as content:
            yield content
        return
    with TemporaryFile() as packed:
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for member in file.members():
                entry = tarfile.TarInfo(member.relative_to(file.path).as_posix())
                entry.size = member.stat().st_size
                with member.open("rb") as content:
                    archive.addfile(entry, content)
        packed.seek(0)
        yield packed
