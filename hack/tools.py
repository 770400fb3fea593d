"""Downloads, without root, the programs that tests and the local cluster need.

`python -m hack.tools` fetches what `make test` needs; `python -m hack.tools NAME...` prints programs' paths.
"""

import argparse
import asyncio
import fcntl
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

KUBERNETES_VERSION = "1.34.3"
ENGINE_VERSION = "0.13.0"
LLAMA_CPP_BUILD = "9222"
_GITHUB = "https://github.com"
_SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Bundle:
    """Programs that are installed together, into `<cache>/tools/<name>/bin`."""

    name: str
    programs: tuple[str, ...]
    conda: tuple[str, ...] = ()
    """conda-forge packages, used on x86-64 Linux."""
    release: str = ""
    """The makers' own download, used on other platforms. Without one, conda-forge serves them too."""
    pypi: str = ""


BUNDLES = (
    Bundle(
        f"kubernetes-{KUBERNETES_VERSION}",
        ("etcd", "kube-apiserver", "kubectl"),
        conda=(
            *(f"kubernetes-{part} =={KUBERNETES_VERSION}" for part in ("server", "client", "node")),
            "etcd ==3.4.16",
        ),
        release=_GITHUB + "/kubernetes-sigs/controller-tools/releases/download/envtest-v1.34.1/"
        "envtest-v1.34.1-{os}-{arch}.tar.gz",
    ),
    Bundle(
        "kustomize-5.8.1",
        ("kustomize",),
        conda=("kustomize ==5.8.1",),
        release=_GITHUB + "/kubernetes-sigs/kustomize/releases/download/kustomize%2Fv5.8.1/"
        "kustomize_v5.8.1_{os}_{arch}.tar.gz",
    ),
    Bundle(
        "minio-2025.01.20",
        ("minio",),
        conda=("minio-server ==2025.01.20.14.49.07",),
    ),
    Bundle(
        "prometheus-2.34.0",
        ("prometheus",),
        conda=("prometheus ==2.34.0",),
        release=_GITHUB + "/prometheus/prometheus/releases/download/v2.34.0/"
        "prometheus-2.34.0.{os}-{arch}.tar.gz",
    ),
    Bundle(
        "promtool-2.34.0",  # conda-forge's build of Prometheus leaves it out
        ("promtool",),
        release=_GITHUB + "/prometheus/prometheus/releases/download/v2.34.0/"
        "prometheus-2.34.0.{os}-{arch}.tar.gz",
    ),
    Bundle(
        "coredns-1.8.4",
        ("coredns",),
        conda=("coredns ==1.8.4",),
        release=_GITHUB + "/coredns/coredns/releases/download/v1.8.4/coredns_1.8.4_{os}_{arch}.tgz",
    ),
    Bundle("go-1.26.3", ("go",), conda=("go-nocgo ==1.26.3",)),
    Bundle(f"llama.cpp-{LLAMA_CPP_BUILD}", ("llama-server",), conda=(f"llama.cpp =={LLAMA_CPP_BUILD} cpu*",)),
    # The engine pins libraries that clash with the operator's, so it gets an environment of its own.
    Bundle(f"aiperf-{ENGINE_VERSION}", ("aiperf",), pypi=f"aiperf=={ENGINE_VERSION}"),
)
PROGRAMS = {program: bundle for bundle in BUNDLES for program in bundle.programs}


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def cache_dir() -> Path:
    return user_cache() / "aiperf-operator"


def tool(name: str) -> Path:
    """The path of a program, downloaded on first use. Any number of processes may ask at once."""
    if name not in PROGRAMS:
        raise ValueError(f"unknown tool {name!r}; choose from {', '.join(sorted(PROGRAMS))}")
    bundle = PROGRAMS[name]
    prefix = cache_dir() / "tools" / bundle.name
    with built_once(prefix) as missing:
        if missing:
            _install(bundle, prefix)
    return prefix / "bin" / name


def envtest_assets() -> Path:
    """The folder with etcd, kube-apiserver and kubectl: the value for KUBEBUILDER_ASSETS."""
    return tool("kube-apiserver").parent


def gpt2_tokenizer() -> Path:
    """A folder that the engine takes as `tokenizer.name`, with no network."""
    return _tokenizer("gpt2", "openai-community/gpt2")


def smol_tokenizer() -> Path:
    """The same for the model that llama.cpp serves."""
    return _tokenizer("smol", _SMOL)


def smol_model() -> Path:
    """SmolLM2-135M-Instruct, as a file for `llama-server --model`."""
    model = cache_dir() / "models" / "smol" / "smol.gguf"
    with built_once(model.parent) as missing:
        if missing:
            from hack import to_gguf

            with TemporaryDirectory(dir=model.parent) as source:
                _download_from_hub(_SMOL, to_gguf.SOURCE_FILES, Path(source))
                to_gguf.convert(Path(source), model)
    return model


def _tokenizer(name: str, repository: str) -> Path:
    folder = cache_dir() / "tokenizers" / name
    with built_once(folder) as missing:
        if missing:
            _download_from_hub(repository, ("config.json", "tokenizer.json", "tokenizer_config.json"), folder)
    return folder


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Holds a lock between processes, which the kernel frees if the holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def built_once(folder: Path) -> Iterator[bool]:
    """Yields True, with `folder` empty, until one block has run to its end.

    Environments hold their own absolute path, so they are built in place and marked, not renamed.
    """
    complete = folder / ".complete"
    with locked(folder.with_name(f"{folder.name}.lock")):
        if complete.exists():
            yield False
            return
        print(f"Fetching {folder.name} into {folder.parent}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        yield True
        complete.touch()


def _install(bundle: Bundle, prefix: Path) -> None:
    if bundle.pypi:
        _install_from_pypi(bundle.pypi, prefix)
    elif bundle.conda and (not bundle.release or (sys.platform, platform.machine()) == ("linux", "x86_64")):
        with ThreadPoolExecutor(1) as thread:  # the caller may be inside an event loop
            thread.submit(asyncio.run, _install_from_conda(bundle.conda, prefix)).result()
    else:
        _install_release(bundle, prefix / "bin")


async def _install_from_conda(specs: tuple[str, ...], prefix: Path) -> None:
    import rattler

    downloads = cache_dir() / "conda"
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


def _install_from_pypi(requirement: str, prefix: Path) -> None:
    python = prefix / "bin" / "python"
    subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
    uv = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
    installer: list[str | Path] = (
        [uv, "pip", "install", "--compile-bytecode", "--python", python]
        if uv
        else [python, "-m", "pip", "install"]
    )
    subprocess.run([*installer, "--quiet", requirement], check=True, stdout=sys.stderr)


def _install_release(bundle: Bundle, folder: Path) -> None:
    arch = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    url = bundle.release.format(os=sys.platform, arch=arch)
    folder.mkdir()
    if url.endswith("gz"):
        archive_file = download(url, folder.parent / "release.tar.gz")
        with tarfile.open(archive_file) as archive:
            for member in archive:
                name = Path(member.name).name
                if name in bundle.programs and (content := archive.extractfile(member)):
                    (folder / name).write_bytes(content.read())
        archive_file.unlink()
    else:
        download(url, folder / bundle.programs[0])
    for program in bundle.programs:
        (folder / program).chmod(0o755)


def _download_from_hub(repository: str, files: tuple[str, ...], folder: Path) -> None:
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    for file in files:
        download(f"{hub}/{repository}/resolve/main/{file}", folder / file)


def download(url: str, target: Path) -> Path:
    try:
        with urllib.request.urlopen(url, timeout=180) as response, target.open("wb") as file:
            shutil.copyfileobj(response, file)
    except OSError as error:
        raise RuntimeError(f"could not download {url}: {error}") from error
    return target


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hack.tools", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(sorted(PROGRAMS)))
    names = parser.parse_args().names
    try:
        for name in names or ("etcd", "kube-apiserver", "kubectl", "kustomize", "aiperf"):
            print(tool(name))
        if not names:
            print(gpt2_tokenizer())
    except (ValueError, RuntimeError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
