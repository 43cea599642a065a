"""The console's longest frame while a 500-turn thread opens, pages back to its start, and streams a long answer.

Frames are read from Chromium's trace. Each is all that the page's main thread did from the end of one drawing to the
end of the next, in CPU time and by the clock; the two differ when other programs take the processor.
"""

import asyncio
import json
import shutil
import statistics
import uuid
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright

from benchmarks.figure import Figure
from benchmarks.server import serving
from runwire.server.console import FILES

TURNS = 500
DELTAS = 20_000
DELTAS_A_SECOND = 1000
CONFIG = '[backends.main]\nadapter = "benchmarks.console:Answerer"\n[agents.default]\nhistory_turns = 2\n'
SECTION = """\
## Part {n}

The **short answer** is that it depends on the `timeout`, and on how often the [cache](https://example.com/{n}) is
cold. Most requests never notice, but the slowest one in a hundred waits for *both* the disk and the network.

1. Measure before you change anything, and keep the figures.
2. Raise the limit in small steps:
   - first on one machine,
   - then on the rest.

| Setting | Before | After |
|---|--:|--:|
| `timeout` | {n} s | 30 s |
| `retries` | 0 | 3 |

```python
async def fetch(url: str) -> bytes:
    async with session.get(url, timeout={n}) as response:
        return await response.read()
```

"""
# One screen up in each frame.
TO_THE_TOP = """(chat) => new Promise((done) => {
  const step = () => {
    chat.scrollTop -= chat.clientHeight;
    if (chat.scrollTop || chat.querySelector(":scope > div > .older")) requestAnimationFrame(step);
    else done();
  };
  step();
})"""


class Answerer:
    async def generate(self, request, writer):
        writer.reasoning("First look it up, then sum it up. " * 5)
        call = writer.call("search", f"call_{uuid.uuid4().hex}", "agent")
        call.write(json.dumps({"query": request.text}))
        writer.answer(call, "A result. " * 30)
        if request.text != "long":
            writer.text(SECTION.format(n=request.text.split()[-1]))
            return
        text = "".join(SECTION.format(n=n) for n in range(DELTAS * 4 // len(SECTION) + 2))
        for n in range(DELTAS):
            writer.text(text[4 * n : 4 * n + 4])
            if n % 10 == 0:
                await asyncio.sleep(10 / DELTAS_A_SECOND)


def frames(trace):
    """The CPU time and the clock time of each frame, in ms."""
    events = json.loads(trace)["traceEvents"]
    main = {(e["pid"], e["tid"]) for e in events if e["args"].get("name") == "CrRendererMain"}
    spans = sorted((e for e in events if (e["pid"], e["tid"]) in main and "dur" in e), key=lambda e: e["ts"])
    cpu = clock = end = 0
    has_drawn = False
    for span in spans:
        has_drawn |= span["name"] == "PrePaint"
        if span["name"] != "RunTask" or span["ts"] < end:
            continue
        if has_drawn or span["ts"] - end > 4000:  # or it was idle, and so had nothing to draw
            yield cpu / 1000, clock / 1000
            cpu, clock, has_drawn = 0, 0, False
        cpu, clock, end = cpu + span.get("tdur", 0), clock + span["dur"], span["ts"] + span["dur"]
    yield cpu / 1000, clock / 1000


@asynccontextmanager
async def measured(name, page, figures):
    browser = page.context.browser
    await browser.start_tracing(page=page, categories=["devtools.timeline", "disabled-by-default-devtools.timeline"])
    yield
    await asyncio.sleep(0.5)
    cpu, clock = zip(*frames(await browser.stop_tracing()), strict=True)
    what = f"{name}: the longest of {len(cpu):,} frames ({max(clock):.0f} ms by the clock)"
    figures.append(Figure(what, max(cpu), "ms of CPU", "the median", statistics.median(cpu)))


async def steps():
    figures = []
    async with serving(CONFIG) as server, async_playwright() as playwright:
        for turn in range(TURNS):
            await server.run(f"Why is it slow, and what should I change? This is question {turn}")
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(300_000)
        async with measured("Load the console", page, figures):
            await page.goto(server.url)
            await page.wait_for_selector(".composer")

        # Playwright's searches would run on the page's main thread, so none is made while a step is measured.
        async with measured("Open the thread", page, figures):
            await page.evaluate("location.hash = '#/threads/t'")
            await asyncio.sleep(2)
        async with measured(f"Stream {DELTAS:,} deltas", page, figures):
            await server.run("long")
        await page.evaluate("location.hash = ''")
        async with measured("Open it again, at that answer", page, figures):
            await page.evaluate("location.hash = '#/threads/t'")
            await asyncio.sleep(3)
        chat = await page.query_selector(".scroller")
        async with measured("Scroll back to the first turn", page, figures):
            await asyncio.wait_for(chat.evaluate(TO_THE_TOP), 300)
        assert (await page.inner_text(".row-user")).endswith("question 0")
        await page.click(".to-end")
        async with measured(f"Stream again, with all {TURNS} turns loaded", page, figures):
            await server.run("long")
        assert await page.locator(".row-message").last.locator("h3").count() > 100
    return figures


def figures():
    assert FILES.exists(), "The console is not built. Run `python web/build_console.py`."
    yield from asyncio.run(steps())
