"""Reads stored runs over HTTP, as a user would."""

import json
import urllib.error
import urllib.parse
import urllib.request


def call(url, token=None, method="GET", body=None, headers=None, tls=None):
    """Returns the status and the body."""
    headers = {**(headers or {}), **({"Authorization": f"Bearer {token}"} if token else {})}
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    try:
        with urllib.request.urlopen(
            urllib.request.Request(url, data, headers, method=method), timeout=60, context=tls
        ) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as refusal:
        with refusal:
            return refusal.code, refusal.read()


class StoredRuns:
    def __init__(self, url, namespace, token=None, tls=None):
        self.url, self.token, self.tls = url, token, tls
        self._base = f"{url}/api/v1/namespaces/{namespace}"

    def fetch(self, path):
        status, body = call(f"{self._base}/{path}", self.token, tls=self.tls)
        assert status == 200, body
        return body

    def runs(self, name="bench", plural="aiperfjobs"):
        return json.loads(self.fetch(f"{plural}/{name}/runs"))["runs"]

    def record(self, name="bench", run="latest", plural="aiperfjobs"):
        return json.loads(self.fetch(f"{plural}/{name}/runs/{run}"))

    def file(self, file, name="bench", run="latest", plural="aiperfjobs"):
        return self.fetch(f"{plural}/{name}/runs/{run}/files/{urllib.parse.quote(file)}")

    def files(self, name="bench", run="latest"):
        return {each["name"]: self.file(each["name"], name, run) for each in self.record(name, run)["files"]}
