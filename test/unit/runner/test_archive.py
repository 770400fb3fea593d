import ast
import base64
import io
import zipfile
from pathlib import Path

import pytest

import aiperf_runner
from aiperf_operator.workload.runner_archive import runner_archive

pytestmark = [pytest.mark.gpu_0, pytest.mark.unit, pytest.mark.pre_merge]


def code_and_line_numbers(source):
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = node.body[ast.get_docstring(node) is not None :]
    return ast.dump(tree), [node.lineno for node in ast.walk(tree) if isinstance(node, ast.stmt)]


def test_the_archive_holds_the_same_code_on_the_same_lines():
    outer = zipfile.ZipFile(io.BytesIO(base64.b64decode(runner_archive(with_inputs=True))))
    sources = zipfile.ZipFile(io.BytesIO(outer.read("sources.zip")))
    package = Path(aiperf_runner.__file__).parent
    for path in package.rglob("*.py"):
        shipped = sources.read(str(path.relative_to(package.parent)))
        assert code_and_line_numbers(shipped) == code_and_line_numbers(path.read_bytes()), path
