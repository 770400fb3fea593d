"""Stands between the engine's collector and the DCGM exporters, and passes on only the server's own GPUs."""

import math
import re
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from aiperf_runner.endpoint import Endpoint
from aiperf_runner.plan import Replica

TIMEOUT = 5.0
ENERGY_COUNTER = "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{"  # in millijoules
_LABEL = re.compile(r'[{,] ?(\w+)="((?:[^"\\]|\\.)*+)"')


class GpuFilter:
    def __init__(self, replicas: Sequence[Replica]) -> None:
        self.seen: set[str] = set()  # UUIDs, with the number of a MIG slice
        self._energy: dict[str, list[tuple[float, float]]] = defaultdict(list)  # when it moved, and to what
        self._nodes = {(each.namespace, each.name): each.node for each in replicas}

    def watts_between(self, start: float, end: float) -> float | None:
        """The mean of all GPUs together. None unless each one's counter moved twice in that time."""
        total = 0.0
        for gpu in self.seen:
            during = [(at, joules) for at, joules in self._energy[gpu] if start <= at <= end]
            if len(during) < 2 or during[-1][1] < during[0][1]:
                return None
            total += (during[-1][1] - during[0][1]) / (during[-1][0] - during[0][0])
        return total or None

    def own_lines(self, text: str, now: float) -> str:
        kept = []
        for line in text.split("\n"):
            labels = dict(_LABEL.findall(line))
            pod = labels.get("namespace", ""), labels.get("pod", "")
            if line.startswith("DCGM_") and pod in self._nodes:
                self.seen.add(gpu := labels.get("UUID", "") + labels.get("GPU_I_ID", ""))
                if line.startswith(ENERGY_COUNTER):
                    self._note_energy(gpu, line, now)
                # The engine hangs at the end of a run if a GPU has no host, and an exporter may leave it out.
                host = "" if "Hostname" in labels else f'Hostname="{self._nodes[pod]}",'
                kept.append(line.replace("{", "{" + host, 1))
            elif line.startswith("# TYPE DCGM_"):
                kept.append(line)
        return "".join(line + "\n" for line in kept)

    def _note_energy(self, gpu: str, line: str, now: float) -> None:
        """An exporter repeats a value until its next interval, so only a new one says when it was read."""
        with suppress(ValueError, IndexError):
            joules, readings = float(line.rpartition("}")[2].split()[0]) / 1000, self._energy[gpu]
            if math.isfinite(joules) and (
                not readings or (now > readings[-1][0] and joules != readings[-1][1])
            ):
                readings.append((now, joules))

    def serve(self, endpoint: Endpoint, exporters: Sequence[str]) -> list[str]:
        """Returns an address on loopback for each exporter."""
        routes = {f"/{number}/metrics": url for number, url in enumerate(exporters)}
        own_lines = self.own_lines

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                status, text = 404, ""
                if url := routes.get(self.path):
                    path = urlsplit(url).path.rstrip("/").removesuffix("/metrics") + "/metrics"
                    status, text = endpoint.call(url, path, timeout=TIMEOUT, signed=False)
                body = own_lines(text, time.time()).encode() if status == 200 else b""
                with suppress(OSError):  # the engine did not wait
                    self.send_response(200 if status == 200 else 502)
                    self.send_header("Content-Type", "text/plain")
                    self.end_headers()
                    self.wfile.write(body)

            def log_message(self, *_: object) -> None:
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return [f"http://127.0.0.1:{server.server_port}{route}" for route in routes]
