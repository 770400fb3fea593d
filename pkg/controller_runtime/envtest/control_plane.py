"""etcd and kube-apiserver on loopback. No controller runs: no pod starts and nothing is garbage-collected."""

import json
import os
import secrets
import ssl
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import KW_ONLY, dataclass, field
from http.client import HTTPSConnection
from pathlib import Path
from typing import Self

from controller_runtime.envtest.process import ManagedProcess, free_port, port_is_open
from controller_runtime.serving import write_self_signed


@dataclass(eq=False)
class ControlPlane:
    """A context manager. `assets` holds etcd, kube-apiserver and kubectl; by default $KUBEBUILDER_ASSETS."""

    folder: Path
    _: KW_ONLY
    assets: Path = field(default_factory=lambda: Path(os.environ["KUBEBUILDER_ASSETS"]))
    logs: Path | None = None  # by default `folder`
    apiserver_args: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.port, self.etcd_port = free_port(), free_port()
        self.token = secrets.token_hex()
        self.kubeconfig = self.folder / "kubeconfig"
        self._logs = self.logs or self.folder

    def __enter__(self) -> Self:
        write_self_signed(self.folder)
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.write_kubeconfig(self.kubeconfig)
        with ExitStack() as stack:
            stack.callback(self._etcd(self.etcd_port).start().kill)
            self.apiserver = self._apiserver().start()
            stack.callback(self.apiserver.kill)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def write_kubeconfig(self, path: Path, *, user: dict[str, object] | None = None, port: int = 0) -> Path:
        """By default for the administrator. Another `port` goes through a proxy."""
        cluster = {
            "server": f"https://127.0.0.1:{port or self.port}",
            "tls-server-name": "localhost",
            "certificate-authority": str(self.folder / "tls.crt"),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "envtest",
            "clusters": [{"name": "envtest", "cluster": cluster}],
            "users": [{"name": "envtest", "user": user or {"token": self.token}}],
            "contexts": [{"name": "envtest", "context": {"cluster": "envtest", "user": "envtest"}}],
        }
        path.write_text(json.dumps(config))
        return path

    def kubectl(
        self, *args: str | Path, stdin: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        command = [f"{self.assets}/kubectl", f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}"]
        done = subprocess.run([*command, *args], input=stdin, capture_output=True, text=True, check=False)
        if check and done.returncode:
            raise RuntimeError(f"kubectl {' '.join(map(str, args))} failed: {done.stderr}")
        return done

    def install_crds(self, *sources: str | Path) -> None:
        """`sources` are kubectl's arguments, such as `"-k", "config/crd"`."""
        self.kubectl("apply", "--server-side", *sources)
        self.kubectl("wait", "--for=condition=Established", "--timeout=60s", "crd", "--all")

    def _etcd(self, port: int) -> ManagedProcess:
        url = f"http://127.0.0.1:{port}"
        command = [
            str(self.assets / "etcd"),
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
        ]
        return ManagedProcess(command, log=self._logs / "etcd.log", ready=lambda: port_is_open(port))

    def _apiserver(self) -> ManagedProcess:
        etcd_version = subprocess.check_output([self.assets / "etcd", "--version"], text=True)
        certificate, key = self.folder / "tls.crt", self.folder / "tls.key"
        command = [
            str(self.assets / "kube-apiserver"),
            f"--etcd-servers=http://127.0.0.1:{self.etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={certificate}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--disable-admission-plugins=ServiceAccount",  # no controller makes the default account
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",  # as OpenShift does
            # Streaming lists need progress notifications that etcd 3.4 cannot give.
            *(["--feature-gates=WatchList=false"] if "Version: 3.4." in etcd_version else []),
            *self.apiserver_args,
        ]
        return ManagedProcess(command, log=self._logs / "kube-apiserver.log", ready=self._is_ready)

    def _is_ready(self) -> bool:
        tls = ssl.create_default_context(cafile=self.folder / "tls.crt")
        try:
            with closing(HTTPSConnection("localhost", self.port, timeout=5, context=tls)) as connection:
                connection.request("GET", "/readyz", headers={"Authorization": f"Bearer {self.token}"})
                return connection.getresponse().status == 200
        except OSError:
            return False
