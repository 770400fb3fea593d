"""The runner as a zipapp, so that the stock engine image can run it from a ConfigMap.

Every job stores a copy, and its size is a large part of what a launch costs the apiserver. A zip compresses
each file alone, so the sources go in an inner one that is compressed whole: a quarter smaller.
"""

import ast
import base64
import functools
import io
import tokenize
import zipfile
from pathlib import Path

import aiperf_runner

_ONLY_FOR_INPUTS = ("inputs.py", "dataset")
_UNPACK_AND_RUN = b"""\
import runpy, sys, tempfile
with tempfile.NamedTemporaryFile(suffix=".zip") as sources:
    sources.write(__loader__.get_data("sources.zip"))
    sources.flush()
    sys.path.insert(0, sources.name)
    runpy.run_module("aiperf_runner", run_name="__main__")
"""


@functools.cache
def runner_archive(*, with_inputs: bool) -> str:
    """In base64. The same source always gives the same bytes."""
    package = Path(aiperf_runner.__file__).parent
    sources = {
        str(path.relative_to(package.parent)): _without_prose(path.read_text("utf-8")).encode()
        for path in sorted(package.rglob("*.py"))
        if with_inputs or path.relative_to(package).parts[0] not in _ONLY_FOR_INPUTS
    }
    files = {"__main__.py": _UNPACK_AND_RUN, "sources.zip": _zipped(sources, zipfile.ZIP_STORED)}
    return base64.b64encode(_zipped(files, zipfile.ZIP_DEFLATED)).decode()


def _without_prose(source: str) -> str:
    """Comments and docstrings are a fifth of the archive. Lines keep their numbers, for tracebacks."""
    lines = source.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.COMMENT:
            number, column = token.start
            lines[number - 1] = lines[number - 1][:column].rstrip()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            text = node.body[0]
            first, last = text.lineno - 1, text.end_lineno or text.lineno
            lines[first:last] = [" " * text.col_offset + '""', *[""] * (last - first - 1)]
    return "\n".join(lines)


def _zipped(files: dict[str, bytes], compression: int) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, content in files.items():
            zipped.writestr(zipfile.ZipInfo(name), content, compression, compresslevel=9)
    return archive.getvalue()
