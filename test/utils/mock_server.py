"""Starts the mock inference server, and gives each test a tenant of its own."""

import json
import os
import secrets
import sys
import urllib.request
from collections import Counter
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from controller_runtime.envtest import ManagedProcess, free_port, port_is_open

ROOT = Path(__file__).parents[2]


@contextmanager
def running_mock(log, *flags):
    """Yields the server's address."""
    port = free_port()
    command = [sys.executable, "-m", "hack.mock_server", "--port", str(port), *flags]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    with ManagedProcess(command, log=log, env=env, ready=lambda: port_is_open(port)):
        yield f"http://127.0.0.1:{port}"


class MockTenant:
    """`url` is an endpoint for the engine. The keywords are those of `hack.mock_server.settings`."""

    def __init__(self, server, **settings):
        self.path = f"/t/{secrets.token_hex(6)}"
        self.url = server + self.path
        self.configure(**settings)

    def configure(self, **settings):
        self._call("PUT", "/settings", json.dumps(settings).encode())

    def stats(self):
        return self._call("GET", "/stats")

    def metrics(self):
        """Each sample's value by its name, summed over its labels."""
        with urllib.request.urlopen(self.url + "/metrics", timeout=30) as response:
            families = text_string_to_metric_families(response.read().decode())
        totals = Counter()
        for sample in chain.from_iterable(family.samples for family in families):
            totals[sample.name] += sample.value
        return dict(totals)

    def restart(self):
        self._call("POST", "/restart")

    def _call(self, method, path, body=None):
        request = urllib.request.Request(self.url + path, body, method=method)
        with urllib.request.urlopen(request, timeout=30) as response:
            return json.load(response)
