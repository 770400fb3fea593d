import asyncio
import base64
import json
import os
import ssl
import sys
import tempfile
import time
import traceback
from contextlib import nullcontext
from ipaddress import ip_address

import pytest
from cryptography import x509

from controller_runtime import Client, load_config
from controller_runtime.envtest import ControlPlane
from controller_runtime.errors import ConfigError, TransportError, Unauthorized
from controller_runtime.kinds import NAMESPACE
from controller_runtime.meta import format_time
from hack.tools import envtest_assets
from test.integration.runtime.conftest import write_kubeconfig
from test.utils.certificates import PEM, Authority, key_pem, new_key
from test.utils.command import Command

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(180)]

SECRET = "hunter2"


def encoded(data):
    return base64.b64encode(data).decode()


def printing_plugin(tmp_path, status):
    """Hands out `status`, and adds a line to the file `runs`."""
    script = 'echo >> "$1"; printf %s "$2"'
    arguments = ["-c", script, "plugin", str(tmp_path / "runs"), json.dumps({"status": status})]
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": arguments}}


async def reaches_the_apiserver(kubeconfig=None):
    async with Client(await load_config(kubeconfig)) as client:
        return bool(await client.list(NAMESPACE))


@pytest.mark.parametrize("source", ["file", "plugin"])
async def test_a_rotated_token_is_picked_up(apiserver, tmp_path, source):
    token = tmp_path / "token"

    def write_token(value):
        credential = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
        token.write_text(
            value
            if source == "file"
            else json.dumps(
                credential | {"status": {"token": value, "expirationTimestamp": "2999-01-01T00:00:00Z"}}
            )
        )

    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", f"print(open({str(token)!r}).read())"],
    }
    user = {"tokenFile": str(token)} if source == "file" else {"exec": plugin}
    write_token("expired")
    async with Client(
        await load_config(apiserver.write_kubeconfig(tmp_path / "config", user=user))
    ) as client:
        with pytest.raises(Unauthorized):
            await client.list(NAMESPACE)
        write_token(apiserver.token)
        assert await client.list(NAMESPACE)


@pytest.mark.parametrize(
    ("text", "cause"), [(None, "no kubeconfig at"), ("a: [", "cannot use"), ("a: b", "cannot use")]
)
async def test_a_bad_kubeconfig_is_named(tmp_path, text, cause):
    if text:
        (tmp_path / "config").write_text(text)
    with pytest.raises(ConfigError, match=cause):
        await load_config(tmp_path / "config")


async def test_several_kubeconfigs_merge_as_with_kubectl(apiserver, tmp_path, monkeypatch):
    whole = json.loads(apiserver.kubeconfig.read_text())
    (tmp_path / "token").write_text(apiserver.token + "\n")
    context = {"name": "mine", "context": {"cluster": "envtest", "user": "envtest", "namespace": "team"}}
    first = {"contexts": [context], "users": [{"name": "envtest", "user": {"tokenFile": "token"}}]}
    (tmp_path / "first").write_text(json.dumps(first))
    (tmp_path / "second").write_text(
        json.dumps(whole | {"users": [{"name": "envtest", "user": {"token": "wrong"}}]})
    )
    monkeypatch.setenv(
        "KUBECONFIG", os.pathsep.join(str(tmp_path / name) for name in ("absent", "first", "second"))
    )
    assert [(await load_config(context=name)).namespace for name in (None, "mine")] == ["default", "team"]
    async with Client(await load_config()) as client:
        assert await client.list(NAMESPACE)
    with pytest.raises(ConfigError, match="no context theirs"):
        await load_config(context="theirs")


async def test_an_exec_plugin_is_run_as_kubectl_runs_it(apiserver, tmp_path, capfd):
    (plugin := tmp_path / "login").write_text(
        '#!/bin/sh\necho "open this page: $KUBERNETES_EXEC_INFO" >&2\n'
        """echo '{"status": {"token": "'$TOKEN'"}}'\n"""
    )
    plugin.chmod(0o755)
    settings = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "./login",
        "env": [{"name": "TOKEN", "value": apiserver.token}],
        "provideClusterInfo": True,
    }
    kubeconfig = apiserver.write_kubeconfig(tmp_path / "config", user={"exec": settings})
    (tmp_path / "empty").touch()
    async with Client(await load_config(f"{tmp_path / 'empty'}:{kubeconfig}")) as client:
        assert await client.list(NAMESPACE)
    [prompt] = capfd.readouterr().err.splitlines()
    assert json.loads(prompt.partition("page: ")[2])["spec"]["cluster"]["server"] == client.config.url

    for script, cause in (("exit 3", "exited with 3"), ("echo a-token", "gave no ExecCredential")):
        plugin.write_text(f"#!/bin/sh\n{script}")
        with pytest.raises(ConfigError, match=cause):
            await load_config(kubeconfig)


async def test_calls_that_are_refused_together_log_in_again_once(apiserver, tmp_path):
    expired = printing_plugin(tmp_path, {"token": "expired"})
    async with Client(await load_config(write_kubeconfig(apiserver, tmp_path, expired))) as client:
        write_kubeconfig(apiserver, tmp_path, printing_plugin(tmp_path, {"token": apiserver.token}))
        assert all(await asyncio.gather(*(client.list(NAMESPACE) for _ in range(8))))
    assert (tmp_path / "runs").read_text().count("\n") == 2


async def test_the_first_file_with_a_current_context_decides(apiserver, tmp_path, monkeypatch):
    context = {"name": "mine", "context": {"cluster": "envtest", "user": "envtest", "namespace": "team"}}
    (tmp_path / "unset").write_text('current-context: ""')
    (tmp_path / "mine").write_text(json.dumps({"current-context": "mine", "contexts": [context]}))
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/unset:{tmp_path}/mine:{apiserver.kubeconfig}")
    assert (await load_config()).namespace == "team"


@pytest.mark.parametrize(("seconds_left", "runs"), [(None, 1), (3600, 1), (30, 3)])
async def test_a_plugin_runs_again_only_near_its_tokens_expiry(apiserver, tmp_path, seconds_left, runs):
    status = {"token": "t", "expirationTimestamp": seconds_left and format_time(time.time() + seconds_left)}
    config = await load_config(write_kubeconfig(apiserver, tmp_path, printing_plugin(tmp_path, status)))
    assert [await config.authorization() for _ in range(2)] == ["Bearer t"] * 2
    assert (tmp_path / "runs").read_text().count("\n") == runs


@pytest.mark.parametrize(
    ("server", "header"), [({}, "Bearer new"), ({"server": "https://127.0.0.1:1"}, "Bearer old")]
)
async def test_a_refusal_finds_a_new_login_but_never_another_clusters(apiserver, tmp_path, server, header):
    config = await load_config(write_kubeconfig(apiserver, tmp_path, {"token": "old"}))
    write_kubeconfig(apiserver, tmp_path, {"token": "new"}, server)
    assert await config.authorization(refused=True) == header


@pytest.mark.filterwarnings(
    "ignore:datetime.datetime.utc:DeprecationWarning"
)  # the library's, from Python 3.12
async def test_an_expired_oidc_token_is_left_for_kubectl_to_renew(apiserver, tmp_path):
    token = f"e30.{encoded(json.dumps({'exp': 1}).encode()).rstrip('=')}.x"
    provider = {"name": "oidc", "config": {"id-token": token, "refresh-token": SECRET}}
    with pytest.raises(ConfigError, match="any kubectl command renews it"):
        await reaches_the_apiserver(write_kubeconfig(apiserver, tmp_path, {"auth-provider": provider}))


@pytest.mark.parametrize(
    ("user", "cluster", "cause"),
    [
        ({"as": "admin"}, {}, "impersonation"),
        ({"exec": {"apiVersion": "v1", "command": "absent-plugin", "installHint": "Get it."}}, {}, "Get it."),
        ({"exec": {"apiVersion": "v1", "command": "echo", "args": [SECRET]}}, {}, "no ExecCredential"),
        ({"exec": {"apiVersion": "v1", "command": None}}, {}, "malformed"),
        ({"client-certificate-data": "a"}, {}, "client-certificate.*base64"),
        ({"client-certificate-data": None}, {}, "cannot use"),
        ({"tokenFile": "absent"}, {}, "No such file.*absent"),
        ({}, {"certificate-authority": "absent"}, "No such file.*absent"),
        ({}, {"server": None}, "malformed"),
        ({}, {"server": "https://127.0.0.1:port"}, "malformed"),
        ({}, {"proxy-url": f"socks5://me:{SECRET}@127.0.0.1:1"}, "SOCKS"),
    ],
)
async def test_a_fault_is_named_and_no_secret_is_quoted(apiserver, tmp_path, user, cluster, cause):
    with pytest.raises(ConfigError, match=cause) as raised:
        await load_config(write_kubeconfig(apiserver, tmp_path, user | {"token": SECRET}, cluster))
    assert SECRET not in "".join(traceback.format_exception(raised.value))


@pytest.fixture
def strict_python(monkeypatch):
    """Python 3.13's default, on any version."""
    create = ssl.create_default_context

    def create_strict(*args, **options):
        tls = create(*args, **options)
        tls.verify_flags |= ssl.VERIFY_X509_STRICT
        return tls

    monkeypatch.setattr(ssl, "create_default_context", create_strict)


@pytest.fixture(scope="module")
def old_cluster(tmp_path_factory):
    """Takes client certificates. Its own, from `authority`, has no key identifiers and no key usage."""
    folder, authority, key = tmp_path_factory.mktemp("old-cluster"), Authority(), new_key()
    names = x509.SubjectAlternativeName([x509.DNSName("old.test"), x509.IPAddress(ip_address("127.0.0.1"))])
    (folder / "old.crt").write_bytes(authority._sign("CN=apiserver", key, names, 1).public_bytes(PEM))
    (folder / "old.key").write_bytes(key_pem(key))
    (folder / "ca.crt").write_bytes(authority.certificate.public_bytes(PEM))
    flags = [
        f"--client-ca-file={folder}/ca.crt",
        f"--tls-sni-cert-key={folder}/old.crt,{folder}/old.key:old.test,127.0.0.1",
    ]
    with ControlPlane(folder, assets=envtest_assets(), apiserver_args=flags) as plane:
        yield plane, authority


@pytest.mark.usefixtures("strict_python")
@pytest.mark.parametrize(("trusted", "accepted"), [("ca.crt", True), ("old.crt", True), ("tls.crt", False)])
async def test_certificates_are_judged_as_kubectl_judges_them(old_cluster, tmp_path, trusted, accepted):
    plane, _ = old_cluster
    cluster = {"tls-server-name": "old.test", "certificate-authority": str(plane.folder / trusted)}
    kubeconfig = write_kubeconfig(plane, tmp_path, cluster=cluster)
    by_kubectl = plane.kubectl("--kubeconfig", kubeconfig, "get", "--raw=/version", check=False)
    assert (by_kubectl.returncode == 0) == accepted
    with nullcontext() if accepted else pytest.raises(TransportError, match="certificate verify failed"):
        assert await reaches_the_apiserver(kubeconfig)


@pytest.mark.parametrize("source", ["data", "files", "plugin"])
async def test_a_client_certificate_logs_in_and_leaves_no_key_on_disk(
    old_cluster, tmp_path, monkeypatch, source
):
    plane, authority = old_cluster
    certificate, key = authority.issue("CN=ada,O=system:masters")
    (home := tmp_path / "home").mkdir()  # paths are relative to the user's file, not to the cluster's
    (home / "crt").write_bytes(certificate)
    (home / "key").write_bytes(key)
    handed_out = {"clientCertificateData": certificate.decode(), "clientKeyData": key.decode()}
    user = {
        "data": {"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)},
        "files": {"client-certificate": "crt", "client-key": "key"},
        "plugin": printing_plugin(tmp_path, handed_out),
    }[source]
    (home / "config").write_text(json.dumps({"users": [{"name": "envtest", "user": user}]}))
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    assert await reaches_the_apiserver(f"{home}/config:{plane.kubeconfig}")
    assert not list(scratch.iterdir())


@pytest.mark.usefixtures("strict_python")
async def test_a_pod_uses_its_service_account_and_follows_its_rotation(old_cluster, tmp_path, monkeypatch):
    plane, authority = old_cluster
    monkeypatch.setattr("controller_runtime.credentials.SERVICE_ACCOUNT_FOLDER", tmp_path)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    with pytest.raises(ConfigError, match="service account: its token"):
        await load_config()
    (tmp_path / "ca.crt").write_bytes(authority.certificate.public_bytes(PEM))
    (tmp_path / "namespace").write_text("team")
    (tmp_path / "token").write_text("expired")
    async with Client(await load_config()) as client:
        assert client.config.namespace == "team"
        with pytest.raises(Unauthorized):
            await client.list(NAMESPACE)
        (tmp_path / "token").write_text(plane.token)
        assert await client.list(NAMESPACE)


async def test_offline_commands_do_not_load_the_library(tmp_path):
    program = [sys.executable, "-Ximporttime", "-c", "from aiperf_operator_cli.main import app; app()"]
    async with Command(tmp_path / "absent", None, tmp_path, program) as command:
        for arguments in ("--help", "init a.yaml --kind=sweep --model=m", "validate a.yaml", "plan a.yaml"):
            assert "kubernetes_asyncio" not in (await command(*arguments.split())).err
        assert "kubernetes_asyncio" in (await command("list", code=1)).err
