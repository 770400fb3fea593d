"""Who can read results, and what the service gets to see of them."""

from functools import partial

import pytest

from aiperf_operator.cli.connection.cluster import connect
from aiperf_operator.cli.connection.credentials import Credentials
from aiperf_operator.cli.connection.results import Results
from aiperf_operator.cli.connection.target import Target
from aiperf_operator.cli.errors import CommandError
from controller_runtime.kinds import TOKEN_REVIEW

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(180)]


async def read_all(kubeconfig, namespace, url, reference="bench", **flags):
    async with (
        connect(Target(namespace, None, kubeconfig, url, **flags)) as cluster,
        Results(cluster) as results,
    ):
        record = await results.find(reference)
        return {file.name: await results.read(record, file) for file in record.files}


async def test_the_runs_of_a_deleted_job_need_the_right_to_get_it(service, new_user, namespace):
    files = {"a.json": b"{}", "logs/50% é?#.txt": b"text"}
    await service.store("bench", files)
    await service.start()
    assert await read_all(new_user("token"), namespace, service.url) == files
    with pytest.raises(CommandError, match="--send-token"):  # they may make no token of an account
        await read_all(new_user("token", "aiperf-reader"), namespace, service.url)
    for login in ("token", "certificate"):
        read = partial(read_all, url=service.url, send_token=login == "token")
        assert await read(new_user(login, "aiperf-reader"), namespace) == files
        with pytest.raises(CommandError, match=r"403: .* may not get aiperfjobs"):
            await read(new_user(login, role=None), namespace)
        with pytest.raises(CommandError, match=r"403: .* in the namespace default"):
            await read(new_user(login), "default")


@pytest.mark.parametrize("login", ["token", "certificate"])
async def test_the_service_is_shown_nothing_that_the_apiserver_takes(client, new_user, namespace, login):
    async with connect(Target(namespace, None, new_user(login))) as cluster:
        shown = await Credentials(cluster).header(namespace)
    review = await client.create(TOKEN_REVIEW, {"spec": {"token": shown.split()[1]}})
    assert not review["status"].get("authenticated")


async def test_a_write_is_sent_with_the_rights_of_the_writers_account(service, new_user, namespace):
    run = await service.store("bench", {})
    await service.start()
    target = Target(namespace, None, new_user("token"), service.url)
    async with connect(target) as cluster, Results(cluster) as results:
        await results.send("POST", f"{run.key.url}/accept", b"{}")
        assert (await results.find("bench")).accepted


async def test_an_earlier_run_is_found_and_a_damaged_file_is_not_passed_on(service, new_user, namespace):
    first = await service.store("bench", {"a": b"first"})
    second = await service.store("bench", {"a": b"second"})
    (service.folder / "files" / second.key.path / "a").write_bytes(b"sec0nd")
    await service.start()
    user = new_user()
    assert await read_all(user, namespace, service.url, f"job/bench@{first.run_id[:8]}") == {"a": b"first"}
    with pytest.raises(CommandError, match="checksum"):
        await read_all(user, namespace, service.url)


async def test_a_sweep_that_was_replaced_since_its_record_was_read_is_read_again(
    service, new_user, namespace
):
    same = {"plural": "aiperfsweeps", "uid": "u", "run_id": "u"}
    earlier = await service.store("bench", {"a": b"the longer first"}, **same)
    later = await service.store("bench", {"a": b"second", "b": b"new"}, **same)
    await service.start()
    async with (
        connect(Target(namespace, None, new_user(), service.url)) as cluster,
        Results(cluster) as results,
    ):
        record, files = await results.sweep_files(earlier)
    assert (record.files, files) == (later.files, {"a": b"second", "b": b"new"})
