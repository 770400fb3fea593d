"""Keeps what a user or a server wrote from being read as anything but text."""

import re

# C0 and C1 controls but tab and newline, and the marks that reorder a line.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|~&$#@!]|:(?=//|\w+:)|(?<=www)\.")


def for_terminal(text: object) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def for_markdown(text: object) -> str:
    """For use inside a line or a table's cell."""
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(for_terminal(text).split()))
