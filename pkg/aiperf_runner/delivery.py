"""Gets a run into the results service: its place before the load, its records during it, the rest after."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from aiperf_runner.outcome import STORED_BYTES, Failure, Outcome, Reason
from aiperf_runner.plan import Results
from aiperf_runner.pod import CONSOLE_FILE, Pod
from aiperf_runner.upload import Uploader, UploadError

REPORT_SECONDS = 2.0
MAX_RETRY_SECONDS = 5.0


class Delivery:
    def __init__(self, pod: Pod, results: Results) -> None:
        self.records_file = ""
        self.progress: dict[str, Any] = {}  # replaced whole by the main thread
        self._pod = pod
        self._results = results
        self._uploader = Uploader(pod.plan, results, pod.artifacts, pod.scrubber)
        self._finished = threading.Event()
        self._streamer = threading.Thread(target=self._stream, daemon=True)

    def open(self) -> None:
        """No load may start before this returns."""
        try:
            self._persist(self._uploader.open, self._results.wait_before, self._pod.check)
        except UploadError as error:
            cause = f"no load was sent, as its results could not be kept: {error}"
            raise Failure(Reason.RESULTS_UNAVAILABLE, cause) from error
        self._streamer.start()

    def commit(self, outcome: Outcome) -> str:
        """Returns why the results could not be stored, or nothing."""
        if not self._streamer.is_alive():
            return "the run was never opened in the results service"
        self._finished.set()
        self._streamer.join()
        folder = self._pod.artifacts
        paths = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
        # Smallest first: if time or room runs out, the summary is what matters most.
        names = [
            str(path.relative_to(folder)) for path in sorted(paths, key=lambda path: path.stat().st_size)
        ]
        refused: list[str] = []

        def send_everything() -> None:
            for name in filter(self._is_kept, names):
                try:
                    self._uploader.send(name)
                except UploadError as error:
                    if not error.permanent:
                        raise
                    refused.append(f"{name}: {error}")
            stored = replace(outcome, storage_error=next(iter(refused), ""))
            self._uploader.commit(stored.encode(STORED_BYTES), self.records_file)

        try:
            self._persist(send_everything, self._results.wait_after)
        except UploadError as error:
            return str(error)
        return next(iter(refused), "")

    def _is_kept(self, name: str) -> bool:
        wants_records = self._pod.plan.config["benchmark"].get("artifacts", {}).get("records") is not False
        return (wants_records or name != self.records_file) and not name.startswith(".aiperf")

    def _persist(
        self, attempt: Callable[[], None], patience: float, check: Callable[[], None] = lambda: None
    ) -> None:
        deadline, delay = time.monotonic() + patience, 0.25
        while True:
            check()
            try:
                return attempt()
            except UploadError as error:
                if self._pod.terminated_at is not None:  # leave time to write the termination message
                    deadline = min(deadline, self._pod.terminated_at + self._pod.plan.grace_seconds - 10)
                if error.permanent or time.monotonic() > deadline:
                    raise
                print(f"{self._pod.scrubber.text(str(error))}; trying again", flush=True)
            self._pod.pause(delay)
            delay = min(delay * 2, MAX_RETRY_SECONDS)

    def _stream(self) -> None:
        started, next_send, error = time.monotonic(), 0.0, ""
        reported: dict[str, Any] = {}
        finished = False
        while not finished:
            finished = self._finished.wait(REPORT_SECONDS)
            if not finished and (now := time.monotonic()) >= next_send:
                next_send = now + min((now - started) / 100, 30)  # fewer, larger parts as a run grows old
                error = self._send_growing_files()
            with suppress(UploadError):  # the next round catches up
                if (progress := self.progress | {"uploadError": error}) != reported and self.progress:
                    self._uploader.report(progress)
                    reported = progress

    def _send_growing_files(self) -> str:
        try:
            for name in filter(self._is_kept, (self.records_file, CONSOLE_FILE)):
                self._uploader.send(name, growing=True)
        except UploadError as error:
            return str(error)
        return ""
