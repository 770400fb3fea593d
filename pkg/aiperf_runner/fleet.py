"""The link between the runners of a distributed run: one TCP connection from each worker pod to the leader.

The leader sends the run's id once every worker pod is there, and hangs up when the run is over. A worker pod
sends its number, then what the leader should know. Its loss is noticed at once, where the engine takes 20 s.
"""

import json
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aiperf_runner.engine.plugin.notes import Note
from aiperf_runner.outcome import Failure, Reason
from aiperf_runner.plan import FLEET_PORT, Fleet

MAX_LINE_BYTES = 2**16
LAST_WORDS_SECONDS = 5.0  # the longest wait for a dismissed pod to hang up


def _notice_dead_peers(connection: socket.socket) -> None:
    """A node that vanishes closes nothing. This breaks the connection within 15 s."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in (
        ("TCP_KEEPIDLE", 5),
        ("TCP_KEEPINTVL", 2),
        ("TCP_KEEPCNT", 5),
        ("TCP_USER_TIMEOUT", 15_000),
    ):
        connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)


class Roster:
    """The leader's end."""

    def __init__(self, fleet: Fleet, on_change: Callable[[], None]) -> None:
        self.failure: Failure | None = None
        self.cpu_periods: dict[int, tuple[int, int]] = {}
        self.notes: deque[Note] = deque()
        self._fleet = fleet
        self._followers: list[threading.Thread] = []
        self._on_change = on_change
        self._members: dict[int, socket.socket] = {}
        both = socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both else socket.AF_INET
        self._server = socket.create_server(
            ("", FLEET_PORT), family=family, dualstack_ipv6=both, backlog=1024
        )
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def joined(self) -> int:
        return len(self._members)

    def start(self, run_id: str) -> None:
        for member in self._members.values():
            with suppress(OSError):  # its follower reports the loss
                member.sendall(f"{run_id}\n".encode())

    def dismiss(self) -> None:
        """Returns once the pods have sent their last notes."""
        with suppress(OSError):
            self._server.shutdown(socket.SHUT_RDWR)
        for member in list(self._members.values()):
            with suppress(OSError):
                member.shutdown(socket.SHUT_WR)
        deadline = time.monotonic() + LAST_WORDS_SECONDS
        for follower in self._followers:
            follower.join(max(deadline - time.monotonic(), 0))

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._follow, args=(self._server.accept()[0],), daemon=True).start()

    def _follow(self, connection: socket.socket) -> None:
        pod, reason, cause = 0, Reason.WORKER_LOST, "it was killed, or its node or network went away"
        with (
            connection,
            connection.makefile("rb") as lines,
            suppress(OSError, ValueError, LookupError, TypeError),
        ):
            _notice_dead_peers(connection)
            number = json.loads(lines.readline(MAX_LINE_BYTES))["pod"]
            if number not in range(1, self._fleet.pods + 1) or number in self._members:
                return
            pod, self._members[number] = number, connection
            self._followers.append(threading.current_thread())
            self._on_change()
            while "cause" not in (news := json.loads(lines.readline(MAX_LINE_BYTES))):
                if "note" in news:
                    self.notes.append(news["note"])
                else:
                    self.cpu_periods[pod] = int(news["cpuPeriods"][0]), int(news["cpuPeriods"][1])
            reason, cause = Reason(news["reason"]), str(news["cause"])
            self._lose(pod, reason, cause)
            lines.read()  # hanging up would dismiss it before the engine has written what it measured
        if pod:
            self._lose(pod, reason, cause)

    def _lose(self, pod: int, reason: Reason, cause: str) -> None:
        self.failure = self.failure or Failure(reason, f"worker pod {pod} was lost: {cause}")
        self._on_change()


class Membership:
    """A worker pod's end. Raises OSError if the leader cannot be reached yet."""

    def __init__(self, fleet: Fleet, pod: int, on_change: Callable[[], None]) -> None:
        self.run_id = ""
        self.dismissed = False
        self._on_change = on_change
        self._connection = socket.create_connection((fleet.leader_host, FLEET_PORT), timeout=3)
        self._connection.settimeout(None)
        _notice_dead_peers(self._connection)
        self.tell(pod=pod)
        threading.Thread(target=self._follow, daemon=True).start()

    def tell(self, **news: Any) -> None:
        with suppress(OSError):
            self._connection.sendall(json.dumps(news).encode() + b"\n")

    def leave(self, last_notes: list[Note]) -> None:
        for note in last_notes:
            self.tell(note=note)
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)

    def _follow(self) -> None:
        with self._connection.makefile("r") as lines, suppress(OSError):
            self.run_id = lines.readline(MAX_LINE_BYTES).strip()
            self._on_change()
            lines.read()
        self.dismissed = True
        self._on_change()
