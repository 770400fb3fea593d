import pytest
from playwright.async_api import expect

from test.integration.report.conftest import LABEL, MARKUP
from test.utils.browser import drawn, open_tab
from test.utils.jobs import job_spec

pytestmark = [pytest.mark.post_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(180)]


@pytest.fixture
async def tab():
    async with open_tab() as page:
        yield page


@pytest.fixture
async def ui(stored, servers):
    return f"{(await servers.results()).admin_url}/ui/"


async def test_from_the_overview_to_a_job_its_history_and_a_comparison(tab, ui):
    await tab.goto(ui.rstrip("/"))
    await tab.get_by_role("link", name="nightly-2").click()
    assert "SLA p95 <= 400" in await drawn(tab)
    await tab.get_by_role("link", name="series=nightly").click()
    await drawn(tab)
    for index in range(6):
        await tab.get_by_label(f"nightly-{index} as {'AB'[index // 3]}").check()
    await tab.get_by_role("button", name="Compare").click()
    await expect(tab.get_by_role("row", name="Time to first token p50")).to_contain_text("worse")
    assert "worse" in await drawn(tab)


@pytest.mark.parametrize(
    "page",
    [
        "job?namespace={0}&name=odd",
        "sweep?namespace={0}&name=named",
        "compare?a={0}/job/odd&b={0}/job/odd",
    ],
)
async def test_text_stays_text_in_the_dashboard_and_in_a_report_with_no_network(
    tab, ui, namespace, tmp_path, page
):
    async def check():
        words = await drawn(tab)
        assert (LABEL if page.startswith("sweep") else MARKUP) in await tab.locator("main").text_content()
        assert await tab.locator("#bold, a[href='#link'], .plot a").count() == 0
        assert page.startswith("job") or any(LABEL in each for each in words)

    await tab.goto(ui + page.format(namespace))
    await check()
    async with tab.expect_download() as download:
        await tab.get_by_role("link", name="Download report").click()
    await (await download.value).save_as(tmp_path / "report.html")
    await tab.context.set_offline(True)
    asked = []
    tab.on("request", lambda request: asked.append(request.url))
    await tab.goto((tmp_path / "report.html").as_uri())
    await check()
    assert asked == [tab.url]


async def test_the_overview_keeps_itself_up_to_date(tab, ui, jobs):
    await jobs.create(job_spec(), "first")
    await tab.goto(ui)
    await expect(tab.get_by_role("link", name="first")).to_be_visible(timeout=30_000)
    await jobs.create(job_spec(), "second")
    await expect(tab.get_by_role("link", name="second")).to_be_visible(timeout=30_000)
