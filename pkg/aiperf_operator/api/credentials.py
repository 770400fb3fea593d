"""Keeps credentials out of specs, which everyone who can list jobs may read, and out of all we store."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote_plus

from aiperf_operator.api.errors import Problem, join_path
from aiperf_operator.api.templates.syntax import is_jinja
from aiperf_operator.api.tree import MAX_DEPTH, leaves

REDACTED = "<redacted>"
INJECTED_API_KEY = "AIPERF_INJECTED_API_KEY"
INJECTED_HEADERS = "AIPERF_INJECTED_HEADERS"
INJECTED_URLS = "AIPERF_INJECTED_ENDPOINT_URLS"
_INJECTED = (INJECTED_API_KEY, INJECTED_HEADERS, INJECTED_URLS)

_SECTIONS_WITH_URLS = ("serverMetrics", "gpuTelemetry", "mlflow", "otel", "wandb")

_LONGEST = 2048  # characters of one value that are examined, which keeps the work linear

ENV_REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*+)(?::((?:(?!\$\{)[^}])*+))?\}", re.ASCII)
_CONTAINER_REFERENCE = re.compile(r"\$\(\w++\)")
_JINJA_TAG = re.compile(r"\{[{%]((?:(?!\{[{%]|[}%]\}).)*+)[}%]\}", re.DOTALL)
_JINJA_WORD = re.compile(r"""'([^']*+)'|"([^"]*+)"|(\w++)""")
# What may stand beside a reference without being the secret: "Bearer ", "session=", "sk-", punctuation.
_FRAMING = re.compile(r"^[A-Za-z][A-Za-z-]{0,15} |(?<![\w.-])[\w.-]{1,32}=(?=\"?\0)|^[a-z]{1,5}[-_](?=\0)")
_USERINFO = re.compile(r"^((?:[A-Za-z][\w+.-]*+://)?)([^/?#]+)@")
_URL = re.compile(r"""(?<![\w+.-])[A-Za-z][\w+.-]*+://[^\s'"]++""")
_QUERY_PARAMETER = re.compile(r"([?&])([^=&#?]*+)=([^&#]*+)")
_SECRET_HEADER = re.compile(
    "auth|token|secret|passw|credential|cookie|session|signature|(api|sas|access|private|subscription|functions)[-_]?key"
)
_SECRET_NAME = re.compile(
    "^(token|key|sig)$|^(apikey|secret|passw|credential)|(apikey|authorization|secret|password|passwd|credentials?"
    "|signature|(access|secret|private|subscription)key(id)?|(api|auth|access|bearer|id|refresh|security|hf)token)$"
)
_SECRET_VARIABLE = re.compile("(key|token|pass|pwd|auth)(_|$)|secret|passw|credential|aiperf_injected_")

_SECRET_FORM = (
    "Write ${{{0}}} in its place and fill it from a Secret, with spec.podTemplate.env: "
    "[{{name: {0}, valueFrom: {{secretKeyRef: {{name: my-secret, key: my-key}}}}}}]."
)


def is_sensitive_header(name: str) -> bool:
    return bool(_SECRET_HEADER.search(name.lower()))


def is_credential_variable(name: str) -> bool:
    names_a_place = re.search("^(old)?pwd$|_(file|path|dir|url|name)$", name.lower())
    return bool(_SECRET_VARIABLE.search(name.lower())) and not names_a_place


def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(re.sub("[^a-z0-9]", "", name.lower())))


def is_credential_path(path: str) -> bool:
    """Whether a dotted path, such as a sweep's, leads to a credential or into the endpoint's headers."""
    steps = re.split(r"[.\[\]]+", path)
    return ".endpoint.headers." in f".{'.'.join(steps)}." or any(map(_is_secret_name, steps))


class _Sources:
    """Follows a credential's text back to the variables and environment that it is made from."""

    def __init__(self, spec: dict[str, Any], variables: object) -> None:
        self._variables = variables if isinstance(variables, dict) else {}
        self._spelled: dict[str, str] = {}
        self.env = {item["name"]: item for item in env_items(spec)}
        self.env_used: set[str] = set()

    @property
    def variables_used(self) -> set[str]:
        return set(self._spelled)

    def from_secret(self, name: str) -> bool:
        source = self.env.get(name, {}).get("valueFrom")
        return isinstance(source, dict) and bool(source.get("secretKeyRef"))

    def is_literal(self, value: object) -> bool:
        """Whether the spec itself holds the secret, or a part of it."""
        text = self._spell_out(str(value), 0)
        return bool(text) if "\0" not in text else bool(re.search(r"[^\W_]", _FRAMING.sub("", text)))

    def _spell_out(self, text: str, depth: int) -> str:
        """The characters that the spec contributes, with a NUL for each value that comes from elsewhere."""
        text = ENV_REFERENCE.sub(self._environment, text[:_LONGEST].replace("\0", "x"))
        return _JINJA_TAG.sub(lambda tag: self._expression(tag[1], depth), text)[:_LONGEST]

    def _environment(self, reference: re.Match[str]) -> str:
        self.env_used.add(reference[1])
        value = str(self.env.get(reference[1], {}).get("value") or "")[:_LONGEST]
        return (_CONTAINER_REFERENCE.sub("\0", value) or "\0") + (reference[2] or "")

    def _expression(self, source: str, depth: int) -> str:
        pieces = ["\0"] if "\0" in source else []
        for single, double, word in _JINJA_WORD.findall(source):
            if word in self._variables and word not in self._spelled and depth < MAX_DEPTH:
                self._spelled[word] = ""
                parts = (self._spell_out(str(leaf), depth + 1) for leaf in leaves(self._variables[word]))
                self._spelled[word] = "".join(parts)[:_LONGEST]
            pieces.append(self._spelled.get(word, single + double))
        return "".join(pieces)

    def redact(self, value: Any) -> Any:
        return REDACTED if value is not None and self.is_literal(value) else value

    def redact_url(self, url: str) -> str:
        def userinfo(match: re.Match[str]) -> str:
            # A user name may be written out beside a password that is not.
            user, _, password = ENV_REFERENCE.sub(lambda m: m[0].replace(":", ";"), match[2]).partition(":")
            secret = match[2][len(user) + 1 :] if password else match[2]
            return f"{match[1]}{REDACTED}@" if self.is_literal(secret) else match[0]

        def parameter(match: re.Match[str]) -> str:
            secret = _is_secret_name(unquote_plus(match[2])) and self.is_literal(match[3])
            return f"{match[1]}{match[2]}={REDACTED}" if secret else match[0]

        def default(match: re.Match[str]) -> str:
            return f"${{{match[1]}:{plain(match[2])}}}" if match[2] else match[0]

        def plain(text: str) -> str:
            return _QUERY_PARAMETER.sub(parameter, _USERINFO.sub(userinfo, text))

        return plain(ENV_REFERENCE.sub(default, url))

    @functools.cached_property
    def _without_env(self) -> "_Sources":
        return _Sources({}, self._variables)

    def url_is_literal(self, url: str) -> bool:
        """Also looks into the variables of a URL that is left for the pod to render."""
        spelled = self._without_env._spell_out(url, 0).replace("\0", "${_}") if is_jinja(url) else url
        return any(REDACTED in text or self.redact_url(text) != text for text in {url, spelled})


def env_items(spec: dict[str, Any]) -> list[dict[str, Any]]:
    match spec:
        case {"podTemplate": {"env": list(items)}}:
            return [item for item in items if isinstance(item, dict) and isinstance(item.get("name"), str)]
    return []


def literal_credentials(spec: dict[str, Any], envelope: dict[str, Any]) -> Iterator[Problem]:
    """Each credential that a rendered, normalized envelope spells out, unless a Secret overrides it."""
    sources = _Sources(spec, envelope.get("variables"))
    cause = "holds a literal credential (written here, or in a variable, an env value or a ${VAR:default})"
    path = "spec.benchmark.endpoint"
    endpoint = envelope["benchmark"].get("endpoint")
    endpoint = endpoint if isinstance(endpoint, dict) else {}
    overridden = sources.from_secret(INJECTED_API_KEY) or sources.from_secret("OPENAI_API_KEY")
    if sources.is_literal(endpoint.get("apiKey") or "") and not overridden:
        yield Problem(f"{path}.apiKey", cause, _SECRET_FORM.format("API_KEY"))
    if isinstance(endpoint.get("headers"), dict) and not sources.from_secret(INJECTED_HEADERS):
        for name, value in endpoint["headers"].items():
            if is_sensitive_header(name) and sources.is_literal(value or ""):
                # A whole header line mistaken for a name must not be echoed.
                shown = name if re.fullmatch(r"[\w-]+", name) else ""
                yield Problem(join_path(path, "headers", shown), cause, _SECRET_FORM.format("TOKEN"))
    if isinstance(endpoint.get("urls"), list) and not sources.from_secret(INJECTED_URLS):
        for index, url in enumerate(endpoint["urls"]):
            if isinstance(url, str) and sources.url_is_literal(url):
                yield Problem(f"{path}.urls[{index}]", cause, _SECRET_FORM.format("TOKEN"))
    for where in _other_literals(sources, envelope["benchmark"], endpoint):
        yield Problem(f"spec.benchmark.{where}", cause, _SECRET_FORM.format("TOKEN"))
    for index, item in enumerate(env_items(spec)):
        if item["name"] in _INJECTED and item.get("value") and "$(" not in str(item["value"]):
            fix = "Replace value with valueFrom: {secretKeyRef: {name: my-secret, key: my-key}}."
            yield Problem(f"spec.podTemplate.env[{index}].value", "holds a literal credential", fix)


def _other_literals(sources: _Sources, benchmark: dict[str, Any], endpoint: dict[str, Any]) -> Iterator[str]:
    """The paths of the literal credentials for which no injected variable stands in."""
    for section in _SECTIONS_WITH_URLS:
        for value in leaves(benchmark.get(section)):
            is_url = isinstance(value, str) and ("://" in value or "@" in value.partition(":")[2])
            if is_url and sources.url_is_literal(value):
                yield section
    if isinstance(endpoint.get("path"), str) and sources.url_is_literal(endpoint["path"]):
        yield "endpoint.path"
    if isinstance(endpoint.get("extra"), dict):
        for name, value in endpoint["extra"].items():
            if isinstance(value, str) and _is_secret_name(name) and sources.is_literal(value):
                yield f"endpoint.extra.{name if name.isidentifier() else ''}"


def redact_envelope(spec: dict[str, Any], envelope: dict[str, Any]) -> None:
    """Blanks the literals that a Secret overrides, and the variables that `spec` made them from."""
    sources = _Sources(spec, envelope.get("variables"))
    endpoint = envelope["benchmark"]["endpoint"]
    in_urls = any(map(sources.url_is_literal, endpoint["urls"]))
    if "apiKey" in endpoint:
        endpoint["apiKey"] = sources.redact(endpoint["apiKey"])
    for name, value in endpoint.get("headers", {}).items():
        if is_sensitive_header(name):
            endpoint["headers"][name] = sources.redact(value)
    endpoint["urls"] = [sources.redact_url(url) for url in endpoint["urls"]]
    if "variables" in envelope and (in_urls or REDACTED in str(endpoint)):
        stored = redact_spec(spec).get("variables") or {}
        envelope["variables"] |= {name: value for name, value in stored.items() if REDACTED in str(value)}


def redact_spec(spec: dict[str, Any]) -> dict[str, Any]:
    """A copy fit to store. The spec need not be valid."""
    sources = _Sources(spec, spec.get("variables"))

    def in_config(key: str, parent: str, value: Any) -> Any:
        if (
            is_sensitive_header(key)
            if parent == "headers"
            else isinstance(value, str) and _is_secret_name(key)
        ):
            return sources.redact(value)
        if isinstance(value, str) and (key in ("url", "urls", "path") or "://" in value):
            return sources.redact_url(value)
        return value

    def in_pod(_key: str, _parent: str, value: Any) -> Any:
        if isinstance(value, str) and "://" in value:  # also inside an argument or a script
            return _URL.sub(lambda url: sources.redact_url(url[0]), value)
        return value

    result = {
        key: _map_leaves(value, key, "", in_pod if key == "podTemplate" else in_config, 0)
        for key, value in spec.items()
    }
    for name in sources.variables_used:
        result["variables"][name] = _map_leaves(
            result["variables"][name], "", "", lambda _k, _p, v: sources.redact(v), 0
        )
    for item in _all_env_items(result.get("podTemplate")):
        if item["name"] in sources.env_used or _SECRET_VARIABLE.search(item["name"].lower()):
            item["value"] = REDACTED
    return result


def _map_leaves(node: Any, key: str, parent: str, change: Callable[[str, str, Any], Any], depth: int) -> Any:
    if depth > MAX_DEPTH:
        return REDACTED
    if isinstance(node, dict):
        return {name: _map_leaves(child, name, key, change, depth + 1) for name, child in node.items()}
    if isinstance(node, list):
        return [_map_leaves(child, key, parent, change, depth + 1) for child in node]
    return change(key, parent, node)


def _all_env_items(node: Any) -> Iterator[dict[str, Any]]:
    """Every `{name, value}` of a pod template, those of init containers too."""
    if isinstance(node, dict) and isinstance(node.get("name"), str) and node.get("value"):
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _all_env_items(child)
