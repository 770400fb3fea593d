"""The runner's own calls to the inference server: is it ready, what does it tell, and the cache reset."""

import base64
import difflib
import functools
import http.client
import json
import re
import ssl
import urllib.error
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from aiperf_runner.causes import NO_SUCH_MODEL

TIMEOUT = 10.0
MAX_REPLY_BYTES = 4 * 2**20
ROUTES = {"chat": "/chat/completions", "completions": "/completions"}


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would carry the credentials to wherever it points."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Endpoint:
    """`benchmark` is rendered. Proxies and TLS follow the engine's own switches."""

    def __init__(self, benchmark: dict[str, Any], variables: Mapping[str, str]) -> None:
        self._settings = benchmark["endpoint"]
        self._models = [str(model["name"]) for model in benchmark["models"]["items"]]
        self.urls = [with_scheme(url) for url in self._settings["urls"]]
        self._unready = list(self.urls)
        self._variables = variables
        self._opener = functools.cache(self._new_opener)  # loading the certificates takes long

    def why_not_ready(self) -> str | None:
        while self._unready:
            if cause := self._check(self._unready[0]):
                return f"{urlsplit(self._unready[0]).netloc.rpartition('@')[2]} {cause}"
            self._unready.pop(0)
        return None

    def reset_cache(self) -> str | None:
        """Does what `resetKvCache` asks. Returns what went wrong."""
        hook = self._settings.get("resetKvCache")
        if hook is None or hook is False:
            return None
        options = hook if isinstance(hook, dict) else {}
        for url in {urlsplit(url).netloc: url for url in self.urls}.values():
            path = options.get("path") or "/reset_prefix_cache"
            status, reply = self.call(url, path, {}, float(options.get("timeoutSeconds") or 30))
            if not 200 <= status < 300:
                return f"resetKvCache failed: {_describe(status, reply)}"
        return None

    def read(self, route: str) -> Any:
        """The JSON at a route beside the first URL's /v1, or None."""
        status, reply = self.call(self.urls[0], root_of(self.urls[0]) + route)
        try:
            return json.loads(reply) if status == 200 else None
        except (ValueError, RecursionError):
            return None

    def _check(self, url: str) -> str | None:
        api = f"{root_of(url)}/v1"
        status, reply = self.call(url, f"{api}/models")
        if status == 0 or (status >= 500 and status != 501):
            return _describe(status, reply)
        try:
            listed = [str(model["id"]) for model in json.loads(reply)["data"] or []]  # Ollama's none is null
        except (ValueError, LookupError, TypeError):
            return None  # it answers, and has no list of models to hold it to
        kind = self._settings.get("type", "chat")
        for model in self._models:
            # Ollama lists each name with its tag, and may take minutes to load a model for one token.
            if model in listed or f"{model}:latest".lower() in map(str.lower, listed):
                continue
            if listed and (kind not in ROUTES or "path" in self._settings):
                continue
            # Many servers answer to names that they do not list. One token tells.
            if listed:
                prompt = (
                    {"messages": [{"role": "user", "content": "Hi"}]} if kind == "chat" else {"prompt": "Hi"}
                )
                status, reply = self.call(
                    url, api + ROUTES[kind], {"model": model, "max_tokens": 1, **prompt}
                )
            refused = status in (0, 404, 502, 503, 504) or (status >= 400 and NO_SUCH_MODEL.search(reply))
            if refused or not listed:
                return _not_served(model, listed)
        return None

    def call(
        self, url: str, path: str, body: Any = None, timeout: float = TIMEOUT, *, signed: bool = True
    ) -> tuple[int, str]:
        """The status, or 0 if there was no answer; and the reply or the cause.

        Only a `signed` call carries the endpoint's key and headers.
        """
        settings = self._settings if signed else {}
        parts = urlsplit(url)
        user_info, _, host = parts.netloc.rpartition("@")
        headers = {"Content-Type": "application/json", **settings.get("headers", {})}
        if user_info:
            headers["Authorization"] = "Basic " + base64.b64encode(unquote(user_info).encode()).decode()
        if key := settings.get("apiKey"):
            anthropic = self._settings.get("type") == "messages"
            headers |= {"x-api-key": str(key)} if anthropic else {"Authorization": f"Bearer {key}"}
        target = parts._replace(netloc=host, path=path).geturl()
        try:
            # http.client writes Latin-1, and the engine UTF-8.
            raw = {name: str(value).encode().decode("latin-1") for name, value in headers.items()}
            request = urllib.request.Request(target, None if body is None else json.dumps(body).encode(), raw)
            with self._opener(parts.scheme).open(request, timeout=timeout) as reply:
                return reply.status, reply.read(MAX_REPLY_BYTES).decode(errors="replace")
        except urllib.error.HTTPError as refusal:
            with refusal, suppress(OSError, http.client.HTTPException):
                return refusal.code, refusal.read(MAX_REPLY_BYTES).decode(errors="replace")
            return refusal.code, ""
        except (OSError, ValueError, http.client.HTTPException) as error:
            return 0, str(getattr(error, "reason", error))

    def _new_opener(self, scheme: str) -> urllib.request.OpenerDirector:
        def switch(name: str, default: str) -> bool:
            return self._variables.get(f"AIPERF_HTTP_{name}", default).lower() in ("1", "true", "yes", "on")

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if not switch("SSL_VERIFY", "true"):
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        elif scheme == "https":
            tls.load_default_certs()
        proxies = urllib.request.ProxyHandler(None if switch("TRUST_ENV", "false") else {})
        return urllib.request.build_opener(proxies, _NoRedirects, urllib.request.HTTPSHandler(context=tls))


def with_scheme(url: str) -> str:
    return url if "://" in url else f"http://{url}"


def root_of(url: str) -> str:
    return re.sub(r"/v1(/.*)?$", "", urlsplit(url).path.rstrip("/"))


def _not_served(model: str, listed: list[str]) -> str:
    nearest = difflib.get_close_matches(model, listed, n=10, cutoff=0)
    fix = "set benchmark.model to one of these" if listed else "load it there, as with `ollama pull`"
    return f"does not serve the model {model!r}; it lists {nearest}; {fix}"


def _describe(status: int, reply: str) -> str:
    return f"answers HTTP {status}" if status else f"does not answer: {reply}"
