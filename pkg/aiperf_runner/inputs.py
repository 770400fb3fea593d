"""Gets the files that `run` uploaded for a job, and puts its dataset into the engine's format."""

import hashlib
import json
import os
import re
import shutil
import tarfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from aiperf_runner.dataset.convert import UNIT_KEY, Use, open_dataset
from aiperf_runner.dataset.rows import BadDataset
from aiperf_runner.outcome import Failure, Reason
from aiperf_runner.plan import UPLOAD_SCHEME, Plan
from aiperf_runner.upload import Service, UploadError

# A name that ends in a slash is a folder's, which travels as a tar file.
REFERENCE = re.compile(rf"{UPLOAD_SCHEME}(?P<sha256>[0-9a-f]{{64}})/(?P<name>\w[\w.-]{{0,99}})(?P<slash>/?)")
RETRY_SECONDS = 2.0


class Inputs:
    def __init__(self, plan: Plan, scratch: Path, check: Callable[[], None]) -> None:
        """`check` raises a Failure to give up."""
        self._plan, self._scratch, self._check = plan, scratch, check

    def prepare(self, benchmark: dict[str, Any], *, leads: bool) -> None:
        """Changes `benchmark` to name the files in this pod. Only the leader reads the dataset."""
        use, dataset = Use.of(benchmark), benchmark["datasets"][0]
        written = dataset.get("path")
        self._scratch.mkdir(parents=True, exist_ok=True)
        dataset.pop(UNIT_KEY, None)
        if written and not leads:
            dataset["path"] = "the-leaders-dataset"
        self._fetch_all(benchmark)
        if not leads or dataset.get("type") != "file":
            return
        try:
            self._convert(dataset, use)
        except BadDataset as error:
            name = f"the dataset {Path(written).name}" if written else "dataset.records"
            raise Failure(Reason.CONFIG_REJECTED, f"{name}: {error}") from None

    def _convert(self, dataset: dict[str, Any], use: Use) -> None:
        records, path = dataset.get("records"), Path(dataset.get("path", ""))
        # The engine names a missing file itself, and it alone can fill in a variable.
        if isinstance(records, list) and "${" not in json.dumps(records):
            if rows := open_dataset(records, use):
                dataset.update(records=list(rows), format=rows.format)
        elif records is None and os.path.exists(path) and (rows := open_dataset(path, use, self._check)):
            target = self._scratch / "dataset.jsonl"
            with target.open("w") as file:
                file.writelines(json.dumps(row) + "\n" for row in rows)
            dataset.update(path=str(target), format=rows.format)

    def _fetch_all(self, node: Any) -> None:
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(value, dict | list):
                self._fetch_all(value)
            elif isinstance(value, str) and (reference := REFERENCE.fullmatch(value)):
                node[key] = str(self._fetch(reference))

    def _fetch(self, reference: re.Match[str]) -> Path:
        # The same path in every pod of a run, whose scratch volume may be one that they share.
        target = self._scratch.parent / "uploads" / reference["sha256"] / reference["name"]
        if target.exists():
            return target
        arrived = self._scratch / "download"
        with arrived.open("w+b") as file:
            self._download(reference, file)
            if reference["slash"]:
                _unpack(file, self._scratch / reference["sha256"])
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):  # another pod was first
            (self._scratch / reference["sha256"] if reference["slash"] else arrived).rename(target)
        return target

    def _download(self, reference: re.Match[str], file: IO[bytes]) -> None:
        results, name = self._plan.results, reference["name"]
        if results is None:
            raise Failure(Reason.CONFIG_REJECTED, f"{name} is an upload, and there is no results service")
        service, digest = Service(self._plan, results), hashlib.sha256()
        deadline = time.monotonic() + results.wait_before
        while True:
            self._check()
            try:
                part = service.request("GET", f"inputs/{reference['sha256']}/{file.tell()}")
            except UploadError as error:
                if error.status == 404:
                    advice = "run the manifest that names the file again"
                    raise Failure(
                        Reason.CONFIG_REJECTED, f"the upload {name} is not stored; {advice}"
                    ) from None
                if time.monotonic() > deadline:
                    raise Failure(Reason.RESULTS_UNAVAILABLE, f"cannot fetch {name}: {error}") from None
                time.sleep(RETRY_SECONDS)
                continue
            if not part:
                break
            digest.update(part)
            file.write(part)
            deadline = time.monotonic() + results.wait_before
        if digest.hexdigest() != reference["sha256"]:
            raise Failure(Reason.RESULTS_UNAVAILABLE, f"the stored {name} does not match its hash")


def _unpack(file: IO[bytes], folder: Path) -> None:
    file.seek(0)
    try:
        with tarfile.open(fileobj=file, mode="r:") as archive:
            # By hand, since the Python of some images has no filter for what `extractall` may write.
            for member in archive:
                target = (folder / member.name).resolve()
                content = archive.extractfile(member) if member.isfile() else None
                if content is None or not target.is_relative_to(folder.resolve()):
                    raise tarfile.TarError("it holds something other than files of its own")
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as unpacked:
                    shutil.copyfileobj(content, unpacked)
    except tarfile.TarError as error:
        raise Failure(Reason.CONFIG_REJECTED, f"an uploaded folder cannot be unpacked: {error}") from None
