import asyncio
import os
import subprocess

import pytest

from aiperf_operator.service.client import ROOM_SECONDS
from aiperf_runner.upload import UploadError
from test.utils.jobs import job_spec
from test.utils.node import finished
from test.utils.results import StoredRuns
from test.utils.uploads import Run

pytestmark = [
    pytest.mark.post_merge,
    pytest.mark.gpu_0,
    pytest.mark.integration,
    pytest.mark.timeout(120),
    pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small volume needs root"),
]

MIB = 2**20


@pytest.fixture
def volume(tmp_path):
    (folder := tmp_path / "volume").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "tmpfs", folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


async def test_a_full_volume_says_so_and_loses_nothing(volume, servers, jobs, node, tmp_path):
    results = await servers.results(store=volume)
    await servers.manager(f"--results-url={results.url}")
    run, data = await Run(jobs, node, tmp_path).start(), os.urandom(60 * MIB)
    uploader = run.uploader()
    (volume / "hog").write_bytes(bytes(70 * MIB))
    with pytest.raises(UploadError, match=r"507.*enlarge its volume") as refusal:
        uploader.send(run.write("records", data))
    uploader.report({"subPhase": "profiling", "uploadError": str(refusal.value)})
    await jobs.until(lambda status: "full" in status.get("uploadError", ""))
    await asyncio.sleep(ROOM_SECONDS)
    await jobs.create(job_spec(), "next")
    assert "room for 0 MiB" in (await jobs.reaches("Pending", "next"))["startupIssue"]["message"]

    (volume / "hog").unlink()
    uploader.send("records")
    uploader.commit(finished().encode(), "records")  # with no room for a second copy
    assert "uploadError" not in await jobs.reaches("Completed")
    store = StoredRuns(results.admin_url, jobs.namespace)
    assert (store.files(), store.record()["files"][0]["inParts"]) == ({"records": data}, True)
