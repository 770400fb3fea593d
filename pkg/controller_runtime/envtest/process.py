"""Starts, health-checks, logs and stops the servers that tests need."""

import errno
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Self


def free_port() -> int:
    """A loopback port that no other caller gets for the next minute.

    A closed connection leaves the port in TIME_WAIT. The kernel then does not hand it out again, yet a
    server that sets SO_REUSEADDR, as Go's and asyncio's do, can bind it.
    """
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return int(server.getsockname()[1])


def port_is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) in (0, errno.EISCONN)


@dataclass(eq=False, repr=False)
class ManagedProcess:
    """A child process whose output goes to `log`. As a context manager it is ready inside the block."""

    command: Sequence[str | Path]
    _: KW_ONLY
    log: Path
    ready: Callable[[], bool] = lambda: True
    env: Mapping[str, str] | None = None
    start_timeout: float = 120

    def start(self) -> Self:
        with self.log.open("ab") as output:
            self._child = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=self.env
            )
        deadline = time.monotonic() + self.start_timeout
        while not self.ready():
            if self._child.poll() is not None or time.monotonic() > deadline:
                self.kill()
                tail = self.log.read_text(errors="replace")[-3000:]
                raise RuntimeError(f"{self.command[0]} did not become ready; {self.log} ends:\n{tail}")
            time.sleep(0.05)
        return self

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def returncode(self) -> int | None:
        """None while it runs."""
        return self._child.poll()

    def wait(self, timeout: float) -> int:
        return self._child.wait(timeout)

    def stop(self, grace: float = 10) -> int:
        """SIGTERM, then SIGKILL after `grace` seconds. Returns the exit code."""
        self._child.terminate()
        try:
            return self._child.wait(grace)
        except subprocess.TimeoutExpired:
            return self.kill()

    def kill(self) -> int:
        self._child.kill()
        return self._child.wait()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
