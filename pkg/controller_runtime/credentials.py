"""kubernetes-asyncio's two loaders, corrected where they differ from kubectl or are unsafe."""

import asyncio
import base64
import json
import math
import os
import ssl
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kubernetes_asyncio.config import ConfigException
from kubernetes_asyncio.config.exec_provider import ExecProvider
from kubernetes_asyncio.config.incluster_config import SERVICE_TOKEN_FILENAME, InClusterConfigLoader
from kubernetes_asyncio.config.kube_config import ConfigNode, FileOrData, KubeConfigLoader, KubeConfigMerger
from yaml import YAMLError
from yarl import URL

from controller_runtime.errors import ConfigError
from controller_runtime.meta import Object, parse_time, pick

SERVICE_ACCOUNT_FOLDER = Path(SERVICE_TOKEN_FILENAME).parent
EXPIRY_MARGIN_SECONDS = 60  # callers keep a token for up to a minute, so one that has less left is renewed


class ServiceAccount(InClusterConfigLoader):
    def __init__(self) -> None:
        super().__init__(str(SERVICE_ACCOUNT_FOLDER / "token"), str(SERVICE_ACCOUNT_FOLDER / "ca.crt"))
        with _explained("this pod's service account", "its token, CA or apiserver address is missing"):
            self._load_config()
            self.tls = _trusting(Path(self.ssl_ca_cert).read_bytes())
            self.namespace = (SERVICE_ACCOUNT_FOLDER / "namespace").read_text()

    async def authorization(self, *, refused: bool = False) -> str:
        with _explained("this pod's service account", "its token is empty"):
            self._read_token_file()  # the library's own refresh would wait out a minute after a refusal
        return self.token.strip()


class Kubeconfig(KubeConfigLoader):
    """One context of the files in `paths`, which is as in $KUBECONFIG."""

    key_pair: tuple[bytes, bytes] | None = None

    def __init__(self, paths: str, context: str | None) -> None:
        self._paths, self.token, self._plugin_expiry, self._refused = paths, "", -math.inf, False
        with _explained(f"the kubeconfig {paths}", "it is malformed, or lacks its context's cluster"):
            merged, self._context = _merge(paths, context)
            super().__init__(merged, self._context, config_base_path=None)
            assert self._cluster
            self.namespace: str = (self.current_context or {})["context"].get("namespace") or "default"
            self.cluster: Object = self._cluster.value
            self.host: str = str(URL(self.cluster["server"])).rstrip("/")
            user = self._user or ConfigNode("user", {})
            if user.safe_get("as"):  # acting with the user's own, wider rights would be a nasty surprise
                raise ConfigError(f"cannot use the kubeconfig {paths}: impersonation (`as`) is not supported")
            if user.safe_get("tokenFile"):
                user.value.pop("token", None)  # the file is the one that gets renewed
            self._authority: bytes = self._pem(self._cluster, "certificate-authority")
            self.tls: ssl.SSLContext = self.new_tls()
            if certificate := self._pem(user, "client-certificate"):
                self.key_pair = certificate, self._pem(user, "client-key") or certificate
                self._present(*self.key_pair)

    def new_tls(self) -> ssl.SSLContext:
        """Trusts the cluster, and shows no certificate."""
        tls = _trusting(self._authority)
        if self.cluster.get("insecure-skip-tls-verify"):
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        return tls

    async def authorization(self, *, refused: bool = False) -> str | None:
        self._refused = refused
        if refused and (reread := Kubeconfig(self._paths, self._context)).host == self.host:
            self._user = reread._user  # kubectl, or a login tool, may have written a new token
        with _explained(f"the credentials of the context {self._context}", "they are malformed"):
            await self._load_authentication()
        return self.token.strip() if self.token.startswith("Bearer ") else None  # never a password

    async def load_from_exec_plugin(self) -> bool:
        """The library's own hides a login prompt, ignores a refusal and gives the plugin no cluster."""
        if self._refused or time.time() > self._plugin_expiry - EXPIRY_MARGIN_SECONDS:
            assert self._user
            output = await self._run_plugin(self._user["exec"])
            with _explained(f"the exec plugin of the context {self._context}", "it gave no ExecCredential"):
                status = json.loads(output)["status"]
                if certificate := status.get("clientCertificateData"):
                    self._present(certificate.encode(), status["clientKeyData"].encode())
                self.token = f"Bearer {status['token']}" if status.get("token") else ""
                expiry = status.get("expirationTimestamp")
                self._plugin_expiry = parse_time(expiry) if expiry else math.inf
        return True

    async def _run_plugin(self, settings: ConfigNode) -> bytes:
        plugin = ExecProvider(settings)
        command, *arguments = map(str, plugin.args)
        has_terminal = sys.stdin is not None and sys.stdin.isatty()
        spec: Object = {"interactive": has_terminal and settings.safe_get("interactiveMode") != "Never"}
        if settings.safe_get("provideClusterInfo"):
            told = pick(self.cluster, "server", "proxy-url", "tls-server-name", "insecure-skip-tls-verify")
            authority = base64.b64encode(self._authority).decode()
            spec["cluster"] = told | {"certificate-authority-data": authority}
            for extension in self.cluster.get("extensions") or ():
                if extension["name"] == "client.authentication.k8s.io/exec":
                    spec["cluster"]["config"] = extension["extension"]
        request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
        try:
            process = await asyncio.create_subprocess_exec(
                Path(self._get_base_path(settings.path), command) if os.sep in command else command,
                *arguments,
                env=plugin.env | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
                stdin=None if spec["interactive"] else asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
            )
        except OSError as error:
            hint = settings.safe_get("installHint") or ""
            raise ConfigError(f"cannot get credentials from {command}: {error}. {hint}".strip()) from error
        output, _ = await process.communicate()
        if process.returncode:
            raise ConfigError(f"cannot get credentials: {command} exited with {process.returncode}")
        return output

    async def _refresh_oidc(self, provider: ConfigNode) -> None:
        """The library would send the refresh token without verifying the issuer's certificate."""
        if self._refused:
            raise ConfigError("the kubeconfig's oidc token has expired; any kubectl command renews it")

    def _pem(self, entry: ConfigNode, field: str) -> bytes:
        """Not by `load_and_set`, which leaves private keys in temporary files until a clean exit."""
        source = FileOrData(entry, field, file_base_path=self._get_base_path(entry.path))
        with _explained(f"the kubeconfig's {field}", "it is not PEM, or its data is not base64"):
            return base64.b64decode(source.as_data() or "")

    def _present(self, certificate: bytes, key: bytes) -> None:
        with tempfile.NamedTemporaryFile(buffering=0) as pair:  # OpenSSL takes them only from a file
            pair.write(certificate + b"\n" + key)
            self.tls.load_cert_chain(pair.name)


def _merge(paths: str, context: str | None) -> tuple[ConfigNode, str]:
    """The library fails on an empty file, and takes the last file's current context for the first's."""
    files = [Path(path).expanduser() for path in paths.split(os.pathsep)]
    usable = [str(file) for file in files if file.is_file() and file.read_bytes().strip()]
    if not usable:
        raise ConfigError(f"no kubeconfig at {paths}; set KUBECONFIG")
    merger = KubeConfigMerger(os.pathsep.join(usable))
    for file in merger.config_files.values():
        context = context or file.get("current-context")
    if not (context and merger.config and merger.config["contexts"].get_with_name(context, safe=True)):
        cause = f"it has no context {context}" if context else "it has no current context"
        raise ConfigError(f"cannot use the kubeconfig {paths}: {cause}")
    return merger.config, context


def _trusting(authority: bytes) -> ssl.SSLContext:
    """Accepts what kubectl accepts. With no `authority`, it trusts the system's."""
    tls = ssl.create_default_context(cadata=authority.decode("ascii", "ignore") or None)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # many clusters' CAs lack extensions that Python 3.13 demands
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # a cluster's CA need not be a root
    return tls


@contextmanager
def _explained(subject: str, fault: str) -> Iterator[None]:
    """Says `fault` in place of the library's and the parsers' messages, which quote the input's tokens."""
    try:
        yield
    except OSError as error:
        raise ConfigError(f"cannot use {subject}: {error}") from error
    except (ConfigException, YAMLError, AssertionError, AttributeError, KeyError, TypeError, ValueError):
        raise ConfigError(f"cannot use {subject}: {fault}") from None
