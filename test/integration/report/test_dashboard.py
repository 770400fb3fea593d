import secrets
from urllib.parse import urljoin

import pytest

from aiperf_operator.kinds import AIPERF_JOB, AIPERF_SWEEP
from aiperf_operator.service.dashboard.lists import PAGE_ROWS
from hack.bench.invented_runs import START, request_lines, store_job
from test.utils.jobs import job_spec
from test.utils.node import finished
from test.utils.pages import Page
from test.utils.results import call
from test.utils.sweeps import grid, sweep_spec
from test.utils.uploads import Run
from test.utils.waiting import eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(120)]


def read(url, token=None):
    status, body = call(url, token)
    assert status == 200, (url, Page(body).text)
    return Page(body)


@pytest.fixture
def user(apiserver, namespace):
    """Gives the token of a new user with a Role in the test's namespace alone."""

    def make(*rights):
        name = f"user-{secrets.token_hex(3)}"
        binding = (f"--role={name}", f"--serviceaccount={namespace}:{name}")
        for what in (("serviceaccount", name), ("role", name, *rights), ("rolebinding", name, *binding)):
            apiserver.kubectl("-n", namespace, "create", *what)
        return apiserver.kubectl("-n", namespace, "create", "token", name).stdout.strip()

    return make


async def test_a_user_sees_their_namespace_and_nothing_else(stored, servers, namespace, user):
    store_job(stored, "neighbour", "their-job", labels={"series": "nightly"})
    results = await servers.results()
    ui, token = f"{results.url}/ui/", user("--resource=aiperfjobs,aiperfsweeps", "--verb=get,list")
    assert "their-job" in read(f"{results.admin_url}/ui/").text
    for page in ("", "?q=their", "?show=all", f"history?namespace={namespace}&label=series=nightly"):
        text = read(ui + page, token).text
        assert ("nightly-0" in text) == ("their" not in page)
        assert "their-job" not in text
        assert "neighbour" not in text
        assert call(ui + page)[0] == 401
    for page in (
        "?namespace=neighbour",
        "job?namespace=neighbour&name=their-job",
        "job?namespace=neighbour&name=their-job&report=1",
        "job?namespace=neighbour&name=no-such-job",
        "sweep?namespace=neighbour&name=any",
        "history?namespace=neighbour&name=their-job",
        "history?namespace=neighbour&label=series=nightly",
        f"compare?a={namespace}/job/nightly-0&b=neighbour/job/their-job",
    ):
        assert (call(ui + page, token)[0], call(ui + page)[0]) == (403, 401), page

    one_job = user("--resource=aiperfjobs", "--verb=get", "--resource-name=nightly-0")
    assert "nightly" not in read(ui, one_job).text
    statuses = [call(f"{ui}job?namespace={namespace}&name=nightly-{n}", one_job)[0] for n in (0, 1)]
    assert statuses == [200, 403]
    assert "loads" not in read(ui, user("--resource=aiperfjobs", "--verb=list")).text


async def test_every_link_is_relative_and_leads_somewhere(stored, servers):
    pending, seen = [f"{(await servers.results()).admin_url}/ui/"], set()
    while pending:
        url = pending.pop()
        status, body = call(url)
        assert status == 200, url
        if body.startswith(b"<!doctype html>") and "report=1" not in url:
            links = {link for link in Page(body).links if link not in ("data:,", "./compare")}
            assert all(link.startswith(("./", "../")) for link in links)
            pending += (fresh := {urljoin(url, link) for link in links} - seen)
            seen |= fresh
    for part in ("/job?", "/sweep?", "/history?label", "/history?name", "/files/", "report=1"):
        assert any(part in url for url in seen), part


async def test_search_paging_and_comparison(stored, servers, namespace):
    for index in range(PAGE_ROWS + 5):
        store_job(stored, namespace, f"old-{index:02d}", created_at=START - 1000 + index)
    store_job(stored, namespace, "a-trial", labels={"aiperf.nvidia.com/sweep": "loads"})
    ui = f"{(await servers.results()).admin_url}/ui/"
    first, last = read(f"{ui}?q=old").text, read(f"{ui}?q=old&page=99").text
    assert ("old-54" in first, "old-04" in first, "old-04" in last, "old-05" in last) == (
        True,
        False,
        True,
        False,
    )
    assert "Finished 1 " in read(f"{ui}?q=stalled").text
    assert "Finished 6 " in read(f"{ui}?q=series=nightly").text
    assert "loads sweep Finished" in read(f"{ui}?show=sweep").text
    assert ["a-trial" in read(f"{ui}?show={show}").text for show in ("", "all")] == [False, True]

    sides = "&".join(f"{'ab'[n // 3]}={namespace}/job/nightly-{n}" for n in range(6))
    assert (
        "Time to first token p50 ms 50 70 +40.0% +35.5% to +44.5% worse" in read(f"{ui}compare?{sides}").text
    )
    for page, status, cause in (
        ("compare", 400, "tick at least one"),
        ("compare?a=x&b=y", 400, "is not NAMESPACE/job/NAME"),
        (f"compare?a={namespace}/sweep/loads:9&b={namespace}/job/odd", 400, "no variation 9"),
        (f"job?namespace={namespace}&name=gone", 404, "may have expired"),
        ("job?namespace=..&name=x", 400, "namespace must be"),
        ("?page=-1", 400, "page must be"),
    ):
        found, body = call(ui + page)
        assert found == status
        assert cause in Page(body).text


async def test_live_jobs_and_sweeps_become_past_ones(servers, jobs, node, client, namespace, tmp_path):
    results = await servers.results()
    await servers.manager(f"--results-url={results.url}")
    ui = f"{results.admin_url}/ui/"
    job = f"{ui}job?namespace={namespace}&name=bench"

    async def shows(url, *texts):
        async def check():
            text = Page(call(url)[1]).text
            return all(each in text for each in texts)

        await eventually(check, timeout=20)

    run = await Run(jobs, node, tmp_path).start()
    metadata = {"namespace": namespace, "name": "loads"}
    await client.create(AIPERF_SWEEP, {"metadata": metadata, "spec": sweep_spec(grid())})
    await shows(ui, "Live 2", "bench Running", "0 of 3 runs", "2 benchmarks are under way")
    await shows(f"{ui}sweep?namespace={namespace}&name=loads", "once its first run has ended")
    uploader = run.uploader()
    for total in (30, 60):
        uploader.send(run.write("profile_export.jsonl", b"".join(request_lines(30))))
        await shows(job, "Running", f"{total} successful requests")
    uploader.commit(finished().encode(), "profile_export.jsonl")
    await node.end_pod(run.pod, finished())
    await shows(ui, "Live 1", "Finished 1 ", "bench Completed")

    await client.delete(AIPERF_JOB, await jobs.get())
    await shows(job, "bench Completed")
    await jobs.create(job_spec())
    await shows(job, "bench Pending")  # not the results of the earlier job of that name
