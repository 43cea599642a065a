"""The scripted research agent behind `runwire demo`. No model is involved, and nothing is really searched."""

import asyncio
import re
from collections.abc import Awaitable, Callable

from runwire.backends.function.run import Run

_FINDINGS = {
    "history": "Such questions usually turn out to be older than they look.",
    "practice": "Those who do it daily agree on more than those who write about it.",
    "criticism": "The strongest objection is that the evidence is thin.",
}
_CHART = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 30 12" fill="teal">'
    '<path d="M1 6h8v6H1zM11 1h8v11h-8zM21 8h8v4h-8z"/></svg>'
)
_CATALOG = "https://a2ui.org/specification/v0_9/catalogs/basic/catalog.json"
_CARD = [
    {"id": "root", "component": "Column", "children": ["title", "save"]},
    {"id": "title", "component": "Text", "text": {"path": "/title"}},
    {"id": "save", "component": "Button", "child": "label", "action": {"event": {"name": "save"}}},
    {"id": "label", "component": "Text", "text": "Save the report"},
]


async def research(run: Run) -> None:
    if run.action:
        saved = await run.confirm("Save the report to your notes?")
        await _type(run.text, "Saved, or so the script says." if saved else "Not saved.")
        return
    await _type(run.reasoning, "The script splits any question into three angles, and gives each to a subagent.")
    await run.status("Researching (scripted)")
    done: list[str] = []

    async def look_at(angle: str) -> str:
        finding: str = await run.subagent(angle, _investigate, angle, input=run.input)
        done.append(angle)
        await run.set_state({"question": run.input, "done": done})
        await run.custom("progress", {"done": len(done), "of": len(_FINDINGS)}, id="angles")
        return finding

    await run.set_state({"question": run.input, "done": done})
    findings = await asyncio.gather(*map(look_at, _FINDINGS))
    report = " ".join(["This is a scripted answer, not a model's.", *findings])
    await _type(run.text, report)
    await run.image(_CHART.encode(), "image/svg+xml")
    await run.file(report.encode(), "text/plain", "report.txt")
    surface = {"surfaceId": f"report-{run.run_id}"}
    await run.ui(
        {"version": "v0.9", "createSurface": surface | {"catalogId": _CATALOG}},
        {"version": "v0.9", "updateComponents": surface | {"components": _CARD}},
        {"version": "v0.9", "updateDataModel": surface | {"value": {"title": f"Scripted report: {run.input}"}}},
    )


async def _investigate(run: Run, angle: str) -> str:
    async def search(query: str) -> list[str]:
        for page in range(1, 4):
            await run.progress({"page": page, "of": 3})
            await run.custom("typing", {"page": page}, transient=True)
            await asyncio.sleep(0.05 * len(angle) / 4)
        return [f"https://example.com/{angle}"]

    for url in await run.call(search, query=f"{angle} of {run.input}"):
        await run.source(url, f"A scripted page on {angle}")
    await _type(run.text, _FINDINGS[angle])
    return _FINDINGS[angle]


async def _type(write: Callable[[str], Awaitable[None]], text: str) -> None:
    for word in re.findall(r"\s*\S+", text):
        await write(word)
        await asyncio.sleep(0.03)
