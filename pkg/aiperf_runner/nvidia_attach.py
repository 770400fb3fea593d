"""Tells `aiperf kube attach` how a one-pod run is going, without the engine's own API process.

It listens on the pod's loopback, which takes a port-forward to reach, and it acts on nothing that it is sent.
"""

import base64
import hashlib
import json
import select
import socket
import struct
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from aiperf_runner.measure.figures import Figures
from aiperf_runner.outcome import Reason

_WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455
_TEXT, _CLOSE = 0x81, 0x88
MAX_CLIENTS = 16
POLL_SECONDS = 0.1  # the most that stopping the listener adds to a run
UPDATE_SECONDS = 2.0
FAREWELL_SECONDS = 2.0

Message = dict[str, Any]


def has_the_port(config: Message, environment: Mapping[str, str]) -> bool:
    """Not if the user turned on the engine's own API, and not outside a pod, where loopback is not ours."""
    runtime = config["benchmark"].get("runtime") or {}
    engine_serves = runtime.get("apiPort") or environment.get("AIPERF_API_SERVER_PORT")
    return "KUBERNETES_SERVICE_HOST" in environment and not engine_serves


class AttachServer:
    """Set `progress` to what the runner reports. Until it listens, it costs nothing."""

    def __init__(self) -> None:
        self.progress: Message = {}
        self._reason = ""
        self._ended = threading.Event()
        self._listener: ThreadingHTTPServer | None = None
        self._clients: set[threading.Thread] = set()

    def listen(self, port: int) -> None:
        try:
            self._listener = ThreadingHTTPServer(("127.0.0.1", port), self._handler())
        except OSError:
            return  # a sidecar has the port; the run matters more
        threading.Thread(target=self._listener.serve_forever, args=[POLL_SECONDS], daemon=True).start()

    def end(self, reason: str) -> None:
        """Returns once the clients have been told."""
        self._reason = reason
        self._ended.set()
        deadline = time.monotonic() + FAREWELL_SECONDS
        for client in list(self._clients):
            client.join(max(deadline - time.monotonic(), 0))
        if self._listener:
            self._listener.shutdown()
            self._listener.server_close()

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        server = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            timeout = 30

            def do_GET(self) -> None:
                self.close_connection = True
                key = self.headers.get("Sec-WebSocket-Key")
                # Only a browser sends Origin, and no page has any business with a forwarded port.
                if (
                    self.path != "/ws"
                    or not key
                    or "Origin" in self.headers
                    or len(server._clients) >= MAX_CLIENTS
                ):
                    self.send_response(200 if self.path == "/health" else 404)
                    self.send_header("Content-Length", "0")
                    self.send_header("Connection", "close")
                    self.end_headers()
                    return
                digest = hashlib.sha1((key + _WEBSOCKET_GUID).encode(), usedforsecurity=False).digest()
                self.send_response(101)
                self.send_header("Upgrade", "websocket")
                self.send_header("Connection", "Upgrade")
                self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest).decode())
                self.end_headers()
                server._stream(self.connection)

            def log_message(self, format: str, *args: Any) -> None:
                pass

        return Handler

    def _stream(self, connection: socket.socket) -> None:
        self._clients.add(threading.current_thread())
        with suppress(OSError):
            for message in self._messages():
                connection.sendall(_frame(_TEXT, json.dumps(message).encode()))
                if select.select([connection], [], [], 0)[0] and not connection.recv(65536):
                    break
            connection.sendall(_frame(_CLOSE, struct.pack("!H", 1000)))
            while connection.recv(65536):  # closing with bytes unread would reset what is on its way
                pass
        self._clients.discard(threading.current_thread())

    def _messages(self) -> Iterator[Message]:
        yield {"message_type": "subscribed"}
        phase = ""
        while True:
            progress = self.progress
            if (current := progress.get("currentPhase", "")) != phase:
                yield from [_phase("complete", phase)] if phase else []
                yield _phase("start", phase := current)
            if seen := progress.get("phases", {}).get(phase):
                yield _phase(
                    "progress",
                    phase,
                    requests_completed=seen["completed"],
                    total_expected_requests=seen["total"] or 0,
                )
            # Also when there are none: the client drops a connection that stays silent.
            live = Figures.from_json(progress.get("summary", {}))
            metrics = [{"tag": tag, **metric.to_json()} for tag, metric in live.metrics.items()]
            yield {"message_type": "realtime_metrics", "metrics": metrics}
            if self._ended.wait(UPDATE_SECONDS):
                break
        # The client leaves only on the last message, and shows no text of ours but a phase's name.
        early = "" if self._reason == Reason.FINISHED else f" (cut short: {self._reason})"
        yield _phase("complete", f"{self.progress.get('currentPhase') or 'no'}{early}")
        yield {"message_type": "all_records_received"}


def _phase(event: str, phase: str, **stats: int) -> Message:
    return {"message_type": f"credit_phase_{event}", "stats": {"phase": phase, **stats}}


def _frame(first_byte: int, payload: bytes) -> bytes:
    size = len(payload)
    if size < 126:
        return struct.pack("!BB", first_byte, size) + payload
    if size < 2**16:
        return struct.pack("!BBH", first_byte, 126, size) + payload
    return struct.pack("!BBQ", first_byte, 127, size) + payload
