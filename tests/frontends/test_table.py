"""The manual's table of what each frontend can show is what the real clients hold after one rich run."""

import json

from tests.frontends.tabs import FRONTENDS, Tab
from tests.frontends.test_matrix import CANNOT
from tests.support.streams import ROOT

CATALOG = "https://a2ui.org/specification/v0_9/catalogs/basic/catalog.json"
HEADINGS = ("AG-UI", "CopilotKit", "`useChat`", "`useStream`, SDK", "`useStream`, React", "OpenAI")
# Each thing in the run has a word of its own, which is looked for in the client's state.
WORDS = {
    "Text": "prose",
    "Reasoning": "musing",
    "Status lines": "pondering",
    "The agent's calls": "argued",
    "Their progress": "halfway",
    "Their results": "outcome-of-call",
    "Sources": "cited",
    "Images": "pictured",
    "Files": "filed",
    "State": "stated",
    "Custom data": "customised",
    "Transient data": "fleeting",
    "Subagents' output": "delegated",
    "A2UI surfaces": "surfaced",
}


class Rich:
    async def generate(self, request, writer):
        writer.reasoning("musing")
        writer.status("pondering")
        call = writer.call("search", executor="agent")
        call.write('{"for": "argued"}')
        writer.end_message()
        call.running("halfway")
        helper = writer.subagent("helper", call=call)
        helper.text("delegated")
        await writer.outbox.drain()
        helper.complete()
        writer.answer(call, "outcome-of-call")
        writer.set_state({"step": "stated"})
        writer.custom("note", "customised", id="one")
        writer.custom("typing", "fleeting", transient=True)
        writer.text("prose")
        writer.source("https://example.com/cited", "A page")
        writer.block("image", url="https://example.com/pictured.png", media_type="image/png").close()
        writer.block("file", url="https://example.com/filed.pdf", media_type="application/pdf").close()
        writer.ui({"version": "v0.9", "createSurface": {"surfaceId": "surfaced", "catalogId": CATALOG}})


async def column(server, frontend):
    async with Tab(frontend, server.url, frontend) as tab:
        await tab.do("send", "go")
        live = json.dumps((await tab.shows("go", "prose"))["raw"])
        await tab.do("reload")
        later = json.dumps((await tab.shows("go", "prose"))["raw"])
    cells = {(True, True): "yes", (True, False): "live", (False, True): "on load", (False, False): "no"}
    return [cells[word in live, word in later] for word in WORDS.values()]


async def test_the_manual_has_the_table_that_the_clients_give(host):
    server = await host(Rich())
    columns = [await column(server, frontend) for frontend in FRONTENDS]
    rows = [("", *HEADINGS), *zip(WORDS, *columns, strict=True)]
    head, *body = (f"| {' | '.join(row)} |" for row in rows)
    table = "\n".join([head, "|---" * len(rows[0]) + "|", *body])
    page = (ROOT / "docs/frontends.md").read_text()
    assert table in page, f"Put this in docs/frontends.md:\n{table}"
    assert [reason for reason in CANNOT.values() if reason not in " ".join(page.split())] == []
