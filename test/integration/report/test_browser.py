import pytest
from playwright.async_api import expect

from test.integration.report.conftest import LABEL, MARKUP
from test.utils.browser import drawn, open_tab
from test.utils.jobs import job_spec
from test.utils.waiting import eventually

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
    await drawn(tab)
    await expect(tab.locator(".legend").get_by_text("SLA: p95 at most 400").first).to_be_visible()
    await tab.get_by_role("link", name="series=nightly").click()
    await drawn(tab)
    for index in range(6):
        await tab.get_by_label(f"nightly-{index} as {'AB'[index // 3]}").check()
    await tab.get_by_role("button", name="Compare").click()
    await expect(tab.get_by_role("row", name="Time to first token p50")).to_contain_text("worse")
    await drawn(tab)
    await expect(tab.locator(".answer")).to_contain_text("is worse than")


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
        words = [*await drawn(tab), *await tab.locator(".legend").all_text_contents()]
        assert (LABEL if page.startswith("sweep") else MARKUP) in await tab.locator("main").text_content()
        assert await tab.locator("#bold, a[href='#link'], .plot a").count() == 0
        assert not page.startswith("sweep") or any(LABEL in each for each in words)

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


async def test_a_live_page_goes_on_and_keeps_what_the_reader_did(tab, ui, jobs):
    await jobs.create(job_spec(), "first")
    await tab.goto(ui)
    await expect(tab.get_by_role("link", name="first")).to_be_visible(timeout=30_000)
    await tab.get_by_label("nightly-1 as A").check()
    await tab.get_by_label("Search").press_sequentially("half a wo")
    await jobs.create(job_spec(), "second")
    await expect(tab.get_by_role("link", name="second")).to_be_visible(timeout=30_000)
    await expect(tab.get_by_label("nightly-1 as A")).to_be_checked()
    await expect(tab.get_by_label("Search")).to_have_value("half a wo")
    await expect(tab.get_by_label("Search")).to_be_focused()


async def test_a_page_that_cannot_stay_live_says_so(tab, ui, jobs):
    await jobs.create(job_spec())
    await tab.goto(ui)
    await tab.route("**/ui/", lambda route: route.fulfill(body=""))
    await expect(tab.get_by_text("Not up to date")).to_be_visible(timeout=30_000)


PAGES = [
    "job?namespace={0}&name=nightly-2",
    "sweep?namespace={0}&name=loads",
    "sweep?namespace={0}&name=tuned",
    "compare?a={0}/job/nightly-0&b={0}/job/nightly-5",
    "report?a={0}/job/nightly-0&a={0}/job/nightly-5&a={0}/sweep/loads",
]
# Of each plot that is shown, what is wrong: its size, its colour, or a point outside it.
MISFITS = """() => [...document.querySelectorAll(".plot")].flatMap((plot) => {
  if (!plot.checkVisibility()) return [];
  const frame = plot.closest("figure").getBoundingClientRect();
  const inside = (each) => {
    const box = each.getBoundingClientRect();
    return box.left >= frame.left - 1 && box.right <= frame.right + 1;
  };
  const drawing = [plot.querySelector(".main-svg"), ...plot.querySelectorAll(".point")];
  const colour = getComputedStyle(document.body).getPropertyValue("--card");
  const fits = drawing.every(inside) && frame.right <= innerWidth && plot.layout.paper_bgcolor === colour;
  return fits ? [] : [plot.closest("figure").querySelector("figcaption").textContent];
})"""


@pytest.mark.parametrize("page", PAGES)
async def test_a_report_fits_a_desk_a_phone_and_paper_in_light_and_dark(tab, ui, namespace, logs, page):
    async def fits(look):
        async def is_redrawn():
            return not await tab.evaluate(MISFITS)

        await eventually(is_redrawn)
        assert await tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
        await tab.screenshot(path=logs / f"{look}.png", full_page=True)

    await tab.goto(ui + page.format(namespace))
    async with tab.expect_download() as download:
        await tab.get_by_role("link", name="Download report").click()
    name = (await download.value).suggested_filename
    assert name != "report.html"
    await (await download.value).save_as(logs / name)
    await tab.context.set_offline(True)
    await tab.goto((logs / name).as_uri())
    await drawn(tab)
    await expect(tab.locator(".answer")).to_be_in_viewport()
    await fits("desk")
    await tab.emulate_media(color_scheme="dark")
    await tab.set_viewport_size({"width": 375, "height": 700})
    await fits("phone")

    await tab.set_viewport_size({"width": 1600, "height": 900})
    await fits("wide")
    await tab.pdf(path=logs / "report.pdf", format="A4")
    await tab.emulate_media(media="print")
    await tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert await tab.evaluate(MISFITS) == []
    assert max(await tab.locator(".main-svg").evaluate_all("(all) => all.map((e) => e.clientWidth)")) < 760
    await expect(tab.locator("button:visible")).to_have_count(0)
    assert await tab.locator("h2").first.evaluate("(h) => getComputedStyle(h).breakAfter") == "avoid"
