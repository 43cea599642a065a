import re

import pytest
import pytest_asyncio
from playwright.async_api import expect

from runwire.store.log import Log
from runwire.store.sqlite import SqliteStore
from tests.console.tab import Tab
from tests.report.traffic import Model, answer, done, failed, stamped, started, traffic
from tests.support.gateway import Gateway

pytestmark = pytest.mark.asyncio(loop_scope="session")

MARKUP = "<img src=x onerror=alert(1)>"
CONFIG = '[backends.main]\nadapter = "runwire.backends.demo:research"\nprice = { input = 3, output = 15 }\n'


def long_thread():
    """Its one failure is far back, and on a branch that was left."""
    runs = [(f"r{n}", started(f"r{n}", MARKUP, "odd", f"r{n - 1}" if n else None)) for n in range(80)]
    for id, run in runs:
        run += [*answer(f"{id}.a", f"Answer {id}"), done(), 1000]
    lost = [*started("lost", MARKUP, "odd", "r4"), *answer("cut", "The lost answer", status="failed"), failed()]
    return stamped("long", *runs[:5], ("lost", lost), *runs[5:])


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def reporting(browser, tmp_path_factory):
    (folder := tmp_path_factory.mktemp("report")).joinpath("runwire.toml").write_text(CONFIG)
    log = await Log.open(SqliteStore(str(folder / "runwire.db")))
    await log.add_threads([*traffic([(Model("main", 0), 3), (Model("next", 0.5), 1)], 200), long_thread()])
    await log.store.close()
    async with Gateway(folder, "serve") as gateway:
        yield gateway


@pytest_asyncio.fixture(loop_scope="session")
async def tab(browser, reporting):
    async with await browser.new_context(viewport={"width": 1280, "height": 720}, locale="en-US") as context:
        yield (tab := await Tab(reporting, "").attach(await context.new_page()))
    assert tab.faults == []


def region(tab, name):
    return tab.page.get_by_role("region", name=name, exact=True)


async def test_it_loads_when_asked_for_and_each_figure_leads_to_its_runs(tab):
    page, rows = tab.page, tab.page.get_by_role("row")
    await page.goto(tab.server.url)
    await expect(tab.box).to_be_visible()
    assert not [url for url in tab.urls if "report" in url.lower()]
    await page.get_by_role("link", name="Report").click()
    await expect(region(tab, "Verdict")).to_contain_text("next is worse than main in failures.")
    await expect(region(tab, "Cost")).to_contain_text("no price")
    main, other = (await tab.server.http.get("/v1/report?agent=notes")).json()["agents"][0]["backends"]
    await region(tab, "Failures").get_by_role("link", name=re.compile(r"^next worse [\d.]+% [\d.]+% to")).click()
    await expect(rows).to_have_count(1 + other["figures"]["failures"]["total"])
    await page.go_back()
    await page.get_by_role("link", name="upstream_timeout").click()
    await expect(rows).to_have_count(1 + other["errors"]["upstream_timeout"])
    await page.get_by_role("link", name="All figures").click()
    await region(tab, "Runs").get_by_role("link", name="main").click()
    await tab.button("Show more").click()
    await expect(rows).to_have_count(101)
    assert main["runs"] > 100


async def test_the_chart_by_keyboard_on_a_narrow_screen(tab):
    await tab.page.set_viewport_size({"width": 360, "height": 640})
    await tab.page.goto(f"{tab.server.url}/#/report")
    await tab.page.get_by_label("Figure over time").select_option("runs")
    points = region(tab, "Over time").get_by_role("group", name="main").get_by_role("link", name=re.compile(r": \d+$"))
    count = int((await points.nth(1).get_attribute("aria-label")).split()[-1])
    assert await tab.page.locator(".sheet").evaluate("sheet => sheet.scrollWidth <= innerWidth")
    await tab.page.get_by_label("Figure over time").focus()
    for key in ("Tab", "ArrowRight", "Enter"):
        await tab.page.keyboard.press(key)
    await expect(tab.page.get_by_role("row")).to_have_count(1 + count)
    await expect(tab.page.get_by_role("heading", name="Runs on main")).to_be_focused()


async def test_a_name_stays_text_and_a_run_opens_where_it_is_in_its_thread(tab):
    page = tab.page
    await page.goto(f"{tab.server.url}/#/report")
    await page.get_by_label("Agent", exact=True).select_option("odd")
    await expect(region(tab, "Verdict")).to_contain_text(f"Only {MARKUP} has had runs")
    await region(tab, "Failures").get_by_role("link", name=MARKUP).click()
    await page.get_by_role("link", name="long", exact=True).click()
    await expect(tab.chat.get_by_text("The lost answer")).to_be_in_viewport()
    await page.goto(f"{tab.server.url}/#/threads/long/runs/r9")
    await expect(tab.chat.get_by_text("Answer r9", exact=True)).to_be_in_viewport()


async def test_with_no_runs_or_a_bad_time(tab):
    await tab.page.goto(f"{tab.server.url}/#/report?until=2020-01-01")
    await expect(tab.page.get_by_role("heading", name="No runs in this time")).to_be_visible()
    await tab.page.goto(f"{tab.server.url}/#/report?since=soon")
    await expect(tab.page.get_by_role("alert")).to_contain_text("'soon' is not a time")
    await tab.page.get_by_label("Time", exact=True).select_option("All time")
    await expect(region(tab, "Verdict")).to_be_visible()
