"""The images of the local cluster, and what each is made from."""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from hack.cluster.shell import HERE, REPOSITORY, home
from hack.tools import ENGINE_VERSION, gpt2_tokenizer, smol_model, smol_tokenizer

ENGINE_IMAGE = f"localhost/aiperf:{ENGINE_VERSION}"
DEMO_ENGINE_IMAGE = f"{ENGINE_IMAGE}-demo"
DOCKERFILES = HERE / "dockerfiles"


@dataclass(frozen=True)
class Image:
    name: str
    """Without a tag, the image is tagged with its fingerprint, so that a redeploy rolls its pods."""
    dockerfile: Path
    inputs: Mapping[str, Path] = field(default_factory=dict)
    """Files and folders, by their place in the build context."""
    base: "Image | None" = None
    """Passed as BASE. Without it, the Dockerfile's default holds."""
    stage: str = ""
    generate: Callable[[Path], None] = lambda context: None
    """Adds files to the context that are too slow to make just for the fingerprint."""

    @cached_property
    def fingerprint(self) -> str:
        """Changes when anything that the image is made from changes."""
        digest = hashlib.sha256((self.base.fingerprint if self.base else "").encode())
        for place, file in self._files():
            digest.update(place.encode() + hashlib.sha256(file.read_bytes()).digest())
        return digest.hexdigest()[:12]

    @property
    def reference(self) -> str:
        return self.name if ":" in self.name else f"{self.name}:{self.fingerprint}"

    @contextmanager
    def build_arguments(self) -> Iterator[list[str]]:
        """What `docker build` and `buildah build` both take, with a context of exactly the inputs."""
        with TemporaryDirectory(dir=home()) as folder:
            for place, file in self._files():
                copy = Path(folder, place)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, copy)
            self.generate(Path(folder))
            for path in Path(folder).rglob("*"):  # whatever the umask, any UID in a pod can read them
                path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
            yield [
                f"--tag={self.reference}",
                *([f"--build-arg=BASE={self.base.reference}"] if self.base else []),
                *([f"--target={self.stage}"] if self.stage else []),
                folder,
            ]

    def _files(self) -> Iterator[tuple[str, Path]]:
        for place, source in {"Dockerfile": self.dockerfile, **self.inputs}.items():
            for file in sorted(source.rglob("*")) if source.is_dir() else [source]:
                inside = file.relative_to(source)
                if file.is_file() and not any(part.startswith((".", "__pycache__")) for part in inside.parts):
                    yield str(place / inside), file


def operator(base: Image | None) -> Image:
    inputs = _from_repository("requirements/runtime.txt", "pyproject.toml", "cmd", "pkg")
    return Image("localhost/aiperf-operator", REPOSITORY / "Dockerfile", inputs, base)


def mock(base: Image | None) -> Image:
    dependencies = Image(
        "localhost/aiperf-operator-dependencies",
        REPOSITORY / "Dockerfile",
        _from_repository("requirements/runtime.txt"),
        base,
        stage="dependencies",
    )
    inputs = _from_repository("hack/mock_server", "hack/tools.py") | {"gpt2": gpt2_tokenizer()}
    return Image("localhost/aiperf-mock", DOCKERFILES / "mock.Dockerfile", inputs, dependencies)


def llama(base: Image | None) -> Image:
    inputs = _from_repository("hack/tools.py") | {"smol.gguf": smol_model()}
    return Image("localhost/llama.cpp", DOCKERFILES / "llama.Dockerfile", inputs, base)


def engine(base: Image | None) -> Image:
    return Image(ENGINE_IMAGE, REPOSITORY / "Dockerfile.engine", base=base)


def demo_engine(base: Image | None) -> Image:
    inputs = {"gpt2": gpt2_tokenizer(), "smol": smol_tokenizer()}
    return Image(DEMO_ENGINE_IMAGE, DOCKERFILES / "demo-engine.Dockerfile", inputs, engine(base))


def _from_repository(*paths: str) -> dict[str, Path]:
    return {path: REPOSITORY / path for path in paths}
