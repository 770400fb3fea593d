"""Keeps the worker processes: started when needed, shared by all threads, gone again when idle."""

import atexit
import contextlib
import json
import os
import pickle
import signal
import subprocess
import sys
from queue import LifoQueue
from typing import Any

from aiperf_operator.api.templates.syntax import CPU_SECONDS

_INHERITED = ("LD_LIBRARY_PATH", "SYSTEMROOT")
MOST_WORKERS = 4  # a namespace keeps two busy at most: one for its sweeps, and one for its jobs


class Sandbox:
    def __init__(self) -> None:
        self._workers = [_Worker() for _ in range(MOST_WORKERS)]
        self._idle = LifoQueue[_Worker]()  # the one that was used last, so that no more start than are needed
        for worker in self._workers:
            self._idle.put(worker)

    def evaluate(self, templates: list[str], context: dict[str, Any]) -> list[dict[str, Any]]:
        """An outcome for each template, or fewer if the last is an error. See `worker`.

        Raises OSError if no worker can run: that says nothing about the spec, and is worth retrying.
        """
        request, worker = pickle.dumps((templates, context)), self._idle.get()
        try:
            return worker.evaluate(request)
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


class _Worker:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def evaluate(self, request: bytes) -> list[dict[str, Any]]:
        for _ in range(2):  # the process may have just left
            if reply := self._ask(request):
                outcomes: list[dict[str, Any]] = json.loads(reply)
                return outcomes
            if (code := self.close()) and sys.platform != "win32" and code == -signal.SIGPROF:
                return [{"error": f"this or a later template takes more than {CPU_SECONDS} s to evaluate"}]
        raise OSError(f"the process that evaluates templates ended with status {code}")

    def _ask(self, request: bytes) -> bytes:
        if self._process is None:
            environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "aiperf_operator.api.templates.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=environment | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "0"},
            )
        assert self._process.stdin
        assert self._process.stdout
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(request)
            self._process.stdin.flush()
        reply = self._process.stdout.readline()
        return reply if reply.endswith(b"\n") else b""

    def close(self) -> int | None:
        worker, self._process = self._process, None
        if worker is None:
            return None
        with contextlib.suppress(BrokenPipeError), worker:
            pass
        return worker.wait()


SANDBOX = Sandbox()
atexit.register(SANDBOX.close)
