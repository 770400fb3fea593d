"""What a pod has from a Secret volume does not leave it."""

import json

import pytest

from aiperf_runner.scrub import MAX_FILE_BYTES, Scrubber, secrets_in
from test.unit.workload.test_render import rendered
from test.utils.certificates import PEM, Authority, key_pem, new_key
from test.utils.mock_server import MockTenant

pytestmark = [pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(240)]

KEY = "sk-canary-1234"


def mount(folder, **files):
    """As the kubelet lays a volume out."""
    (folder / "..2027_01_01").mkdir(parents=True)
    (folder / "..data").symlink_to("..2027_01_01")
    for name, data in files.items():
        (folder / "..data" / name).write_bytes(data)
        (folder / name).symlink_to(f"..data/{name}")
    return str(folder)


@pytest.mark.pre_merge
@pytest.mark.parametrize(
    "saved",
    [
        f"{KEY}\n",
        f"\ufeff{KEY}\r\n",
        f"# mine\r\nexport API_KEY='{KEY}'\r\n",
        f"[default]\naws_secret_access_key = {KEY}\n",
        f'server:\n  key: "{KEY}"\n',
        json.dumps({"auth": {"key": KEY}}, indent=2),
    ],
)
def test_a_key_is_masked_however_its_file_holds_it(tmp_path, saved):
    folder = mount(tmp_path, key=saved.encode(), binary=bytes(range(256)))
    for path in (folder, f"{folder}/key"):  # the second as with a subPath
        assert Scrubber(secrets_in([path, "/absent"])).data(f"is {KEY}.".encode()) == b"is <redacted>****."


@pytest.mark.pre_merge
def test_a_private_key_is_masked_beside_a_long_bundle_and_a_dataset_is_not(tmp_path, capsys):
    certificate, key = Authority().certificate.public_bytes(PEM), key_pem(new_key())
    prompts = b'{"text": "a long prompt"}\n' * (MAX_FILE_BYTES // 10)
    scrub = Scrubber(secrets_in([mount(tmp_path, pem=certificate * 200 + key, prompts=prompts)])).data
    assert key.splitlines()[1] not in scrub(key)
    assert scrub(prompts + certificate) == prompts + certificate
    assert "prompts is over 32 KiB" in capsys.readouterr().out


@pytest.mark.pre_merge
def test_the_plan_names_each_mount_that_holds_credentials():
    secret = {"secret": {"secretName": "s"}}
    volumes = {
        "plain": secret,
        "projected": {"projected": {"sources": [{"configMap": {"name": "c"}}, {"secret": {"name": "s"}}]}},
        "vault": {"csi": {"driver": "secrets-store.csi.k8s.io"}},
        "data": {"configMap": {"name": "c"}},
    }
    template = {
        "volumes": [{"name": name, **source} for name, source in volumes.items()],
        "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in volumes],
    }
    assert rendered(podTemplate=template).plan.secret_paths == ["/plain", "/projected", "/vault"]


@pytest.mark.post_merge
def test_a_key_that_the_server_echoes_is_in_neither_the_outcome_nor_the_log(
    runner, mock_server, tmp_path, logs
):
    mock = MockTenant(mock_server, error_rate=1, error_echoes_headers=True)
    template = {
        "volumes": [{"name": "key", "secret": {"secretName": "s"}}],
        "volumeMounts": [{"name": "key", "mountPath": mount(tmp_path / "key", key=KEY.encode())}],
    }
    with runner(
        mock.url, env={"AIPERF_INJECTED_HEADERS": json.dumps({"User-Agent": KEY})}, podTemplate=template
    ) as process:
        error = process.outcome().commonest_error
    printed = error + (logs / "runner.log").read_text()
    assert ("'User-Agent': '<redacted>" in printed, KEY in printed) == (True, False)
