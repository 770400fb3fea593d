"""Masks the values of Secrets in all that leaves the pod. Lengths never change, so offsets in files hold."""

import base64
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

# A shorter value cannot be told from ordinary text.
MIN_LENGTH = 4
# Below this, a value is masked only where it stands as a word of its own, so that figures stay intact.
WORD_LENGTH = 8
# Tables and validation errors wrap or shorten what they print. Any piece this long is masked in prose.
FRAGMENT_LENGTH = 10
# A value like `benchmark` is part of the engine's own keys, without which no record could be read again.
_PLAIN_WORD = re.compile(rb"[a-z_]+")
MAX_KEY_LENGTH = 64
_NOT_IN_A_KEY = rb'(?![a-z0-9_]{0,%d}":)' % MAX_KEY_LENGTH
_NEVER_SECRET = (b"true", b"false", b"null", b"warmup")
_NUMBER = re.compile(rb"\d+(\.\d+)?")
# Each line of a file is looked for in all that is uploaded. A larger one is data, such as prompts.
MAX_FILE_BYTES = 32 * 2**10
_SECRET_BYTES = 2**20  # the most that Kubernetes lets a Secret hold
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")  # public, and long
_SETTING = re.compile(
    r"""^[ \t]*(?:export )?[\w.-]+[ \t]*(?:=|: )[ \t]*["']?(.*?)["']?[ \t]*$""", re.MULTILINE
)


def secrets_in(paths: Iterable[str]) -> Iterator[str]:
    """What the files at or under `paths` hold, and the value of each `NAME=VALUE` or `NAME: VALUE`."""
    for file in (file for path in paths for file in _files(Path(path))):
        with suppress(OSError), file.open(encoding="utf-8-sig", errors="surrogateescape") as opened:
            text = _CERTIFICATE.sub("", opened.read(_SECRET_BYTES))
            if len(text) > MAX_FILE_BYTES:
                print(
                    f"{file} is over {MAX_FILE_BYTES // 1024} KiB, so what it holds is not masked", flush=True
                )
            else:
                yield from (text, *_SETTING.findall(text))


def _files(path: Path) -> set[Path]:
    """Each once, though the kubelet also links to them."""
    found = [path, *(Path(folder, name) for folder, _, names in os.walk(path) for name in names)]
    return {each.resolve() for each in found if os.path.isfile(each)}


class Scrubber:
    def __init__(self, secrets: Iterable[str]) -> None:
        parts = {part for secret in secrets for part in _parts(secret.strip()) if len(part) >= MIN_LENGTH}
        forms = {form.encode(errors="surrogateescape") for part in parts for form in _encodings(part)}
        self._long = sorted(
            (f for f in forms if len(f) >= WORD_LENGTH and not _NUMBER.fullmatch(f)), key=len, reverse=True
        )
        self._words = {form: _as_word(form) for form in forms.difference(self._long, _NEVER_SECRET)}
        self._fragments = {
            form[start : start + FRAGMENT_LENGTH]
            for form in self._long
            for start in range(len(form) - FRAGMENT_LENGTH + 1)
        }
        # How much of its surroundings a piece of a file needs, for a secret across its edge to be found.
        self.margin = max(map(len, forms), default=0) + MAX_KEY_LENGTH + 2

    def data(self, data: bytes) -> bytes:
        """Masks whole values. Fast enough for gigabytes."""
        for form in self._long:
            if _PLAIN_WORD.fullmatch(form):
                data = re.sub(form + _NOT_IN_A_KEY, _mask(len(form)), data)
            else:
                data = data.replace(form, _mask(len(form)))
        for form, word in self._words.items():
            if form in data:  # digits for a number, so that JSON stays JSON
                data = word.sub(b"9" * len(form) if _NUMBER.fullmatch(form) else _mask(len(form)), data)
        return data

    def prose(self, data: bytes) -> bytes:
        """Masks pieces of values too."""
        data = self.data(data)
        if not self._fragments:
            return data
        masked = bytearray(data)
        for start in range(len(data) - FRAGMENT_LENGTH + 1):
            if data[start : start + FRAGMENT_LENGTH] in self._fragments:
                masked[start : start + FRAGMENT_LENGTH] = b"*" * FRAGMENT_LENGTH
        return bytes(masked)

    def text(self, text: str) -> str:
        return self.prose(text.encode(errors="replace")).decode(errors="replace")


def _as_word(form: bytes) -> re.Pattern[bytes]:
    escaped = re.escape(form)
    # A short number between separators is far likelier a figure, such as a length, than the secret.
    short_number = len(form) < WORD_LENGTH and _NUMBER.fullmatch(form)
    not_a_figure = rb"(?!(?<=[:,\[\s])" + escaped + rb"[,\]}\r\n])" if short_number else b""
    not_a_key = _NOT_IN_A_KEY if _PLAIN_WORD.fullmatch(form) else b""
    return re.compile(rb"(?<![\w.])" + not_a_figure + escaped + rb"(?!\w|\.\d)" + not_a_key)


def _mask(length: int) -> bytes:
    return b"<redacted>".ljust(length, b"*") if length >= len("<redacted>") else b"*" * length


def _parts(secret: str) -> Iterator[str]:
    """The pieces of a Secret's value that may turn up alone."""
    with suppress(ValueError):
        if isinstance(parsed := json.loads(secret), dict | list):  # such as the injected headers and URLs
            for item in parsed.values() if isinstance(parsed, dict) else parsed:
                yield from _parts(item if isinstance(item, str) else json.dumps(item))
            return
    yield secret
    yield from secret.splitlines()
    if scheme := re.fullmatch(r"(?i:bearer|basic|token) +(\S+)", secret):
        yield scheme[1]
    with suppress(ValueError):
        url = urlsplit(secret)
        if url.netloc:
            yield from (value for _, value in parse_qsl(url.query))
            user_info = unquote(url.netloc.rpartition("@")[0])
            yield from (user_info, user_info.rpartition(":")[2])


def _encodings(secret: str) -> set[str]:
    raw = secret.encode(errors="surrogateescape")
    in_json = {json.dumps(secret, ensure_ascii=escape)[1:-1] for escape in (True, False)}
    # A server's JSON error, kept as a string in a JSON record, is escaped twice.
    twice = {json.dumps(once)[1:-1] for once in in_json}
    in_url = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    return {secret, repr(secret)[1:-1], base64.b64encode(raw).decode().rstrip("="), *in_json, *twice, *in_url}
