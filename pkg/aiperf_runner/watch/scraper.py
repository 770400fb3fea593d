"""Scrapes the server's replicas on threads that nothing ever waits for."""

import random
import threading
import time
from collections.abc import Sequence
from urllib.parse import urlsplit

from aiperf_runner.endpoint import Endpoint, root_of
from aiperf_runner.measure.activity import Reading
from aiperf_runner.plan import Replica
from aiperf_runner.watch.vocabulary import read_metrics

TIMEOUT = 5.0
MOST_SCRAPES_A_SECOND = 10
MOST_READINGS = 20_000  # of all replicas; a longer run keeps every other one, and scrapes half as often
MAX_RETRY_SECONDS = 30
ROUTES = ("/metrics", "/prometheus/metrics")  # TensorRT-LLM has JSON at the first


class Source:
    """One replica, and the paths at which its metrics may be."""

    def __init__(self, name: str, url: str, paths: Sequence[str], *, may_sign_in: bool) -> None:
        self.name, self.engine, self.status = name, "", 0
        self.readings: list[Reading] = []
        self._url, self._paths = url, list(dict.fromkeys(paths))
        self._may_sign_in, self._signs_in = may_sign_in, False

    def scrape(self, endpoint: Endpoint) -> None:
        statuses = []
        for path in self._paths:
            status, text = endpoint.call(self._url, path, timeout=TIMEOUT, signed=self._signs_in)
            if status in (401, 403) and self._may_sign_in and not self._signs_in:
                self._signs_in = True
                status, text = endpoint.call(self._url, path, timeout=TIMEOUT)
            if status == 200 and (found := read_metrics(text, time.time())):
                self.engine, self._paths = found[0], [path]
                self.readings.append(found[1])
                return
            statuses.append(status)
            if not status:
                if self.readings and "refused" in text:  # the pod is gone, and another may get its address
                    self._may_sign_in = self._signs_in = False
                break
        self.status = statuses[0]


def candidates(endpoint: Endpoint, replicas: Sequence[Replica], named: Sequence[str]) -> list[list[Source]]:
    """The ways to see the whole server, best first: its pods, the user's `serverMetrics.urls`, its URLs."""
    first = endpoint.urls[0]
    paths = [root + route for root in (root_of(first), "") for route in ROUTES]
    # A lone replica that wants the key is read through the URL. What travels under TLS never goes without.
    may_sign_in = len(replicas) > 1 and all(url.startswith("http://") for url in endpoint.urls)
    pods = []
    for each in replicas:
        host = f"[{each.ip}]" if ":" in each.ip else each.ip
        port = each.port or urlsplit(first).port or 80
        pods.append(Source(each.name, f"http://{host}:{port}", paths, may_sign_in=may_sign_in))
    own = {urlsplit(url)[:2] for url in endpoint.urls}

    def at(urls: Sequence[str]) -> list[Source]:
        sources = {}
        for url in urls:
            name, root = urlsplit(url).netloc.rpartition("@")[2], root_of(url).removesuffix(ROUTES[0])
            paths = [root + route for route in ROUTES]
            sources[name, root] = Source(name, url, paths, may_sign_in=urlsplit(url)[:2] in own)
        return list(sources.values())

    return [group for group in (pods, at(named), at(endpoint.urls)) if group]


class Scraper:
    def __init__(self) -> None:
        self.sources: list[Source] = []  # the first group of which any gave metrics
        self.status = 0  # until then, the latest answer
        self._stopped = threading.Event()

    def start(self, endpoint: Endpoint, groups: list[list[Source]]) -> None:
        threading.Thread(target=self._choose, args=(endpoint, groups), daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _choose(self, endpoint: Endpoint, groups: list[list[Source]]) -> None:
        delay = 0.0  # some engines have no metrics before their first request
        while not self._stopped.wait(delay):
            for group in groups:
                probes = [threading.Thread(target=s.scrape, args=(endpoint,), daemon=True) for s in group]
                for probe in probes:
                    probe.start()
                for probe in probes:
                    probe.join()
                if any(source.readings for source in group):
                    self.sources = group
                    for source in group:
                        threading.Thread(target=self._follow, args=(endpoint, source), daemon=True).start()
                    return
                self.status = group[0].status
            delay = min(delay + 1, MAX_RETRY_SECONDS)

    def _follow(self, endpoint: Endpoint, source: Source) -> None:
        interval = max(len(self.sources) / MOST_SCRAPES_A_SECOND, 1)
        # At uneven times, or a load with a period of its own would always be seen at the same point of it.
        while not self._stopped.wait(interval * random.uniform(0.7, 1.3)):
            source.scrape(endpoint)
            if len(source.readings) * len(self.sources) > MOST_READINGS:
                source.readings, interval = source.readings[::2], interval * 2
