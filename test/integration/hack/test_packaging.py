"""The package works where there is no checkout, installed from its wheel or from a git URL."""

import os
import shutil
import subprocess
import sys

import pytest

from test.conftest import ROOT

# Each installs all dependencies from the package index, which can take minutes.
pytestmark = [pytest.mark.post_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(600)]

SOURCES = ("cmd", "pkg")


@pytest.fixture
def run(tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, env=env, check=True, stdout=subprocess.PIPE, text=True)

    return run


def wheel(run, folder):
    run("venv/bin/pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(run, folder):
    """A repository of today's files, so that uncommitted work is tested too."""
    for name in SOURCES:
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com")
    run(*git, "init", "--quiet")
    run(*git, "add", "--all")
    run(*git, "commit", "--quiet", "--no-gpg-sign", "--message=test")
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_install_outside_the_checkout(source, run, tmp_path):
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "--quiet", "--no-compile", source(run, tmp_path / "source"))

    [site] = tmp_path.glob("venv/lib/*/site-packages")
    expected = [
        file.relative_to(ROOT / name)
        for name in SOURCES
        for file in (ROOT / name).rglob("[!.]*")
        if file.is_file() and "__pycache__" not in file.parts
    ]
    assert [file for file in expected if not (site / file).exists()] == []
    # Importing every module shows a dependency that only the development environment has.
    modules = [".".join(file.with_suffix("").parts) for file in expected if file.match("[!_]*.py")]
    modules.remove("aiperf_runner.engine.plugin.transport")  # only the engine loads it
    run("venv/bin/python", "-c", f"import importlib; list(map(importlib.import_module, {modules}))")
    assert "Benchmark LLM inference" in run("venv/bin/aiperf-operator", "--help").stdout
