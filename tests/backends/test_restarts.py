"""Agents in the server's own process, when that is killed."""

import asyncio
import shutil
from pathlib import Path

import pytest

from runwire.model.parts import CUT_SHORT
from tests.support.gateway import Gateway, said


@pytest.fixture
def mortal(cleanup, tmp_path):
    async def start(name, agent=""):
        shutil.copy(Path(__file__).with_name("mortal_agents.py"), tmp_path)
        config = f'[backends.main]\nadapter = "mortal_agents:{name}"\n[agents.default]\n{agent}\n'
        (tmp_path / "runwire.toml").write_text(config)
        (tmp_path / "effects").touch()
        return await cleanup.enter_async_context(Gateway(tmp_path, "serve", env={"PYDANTIC_AI_NO_BANNER": "1"}))

    return start


def effects(gateway):
    return (gateway.folder / "effects").read_text().split()


async def killed_in_a_tool_and_continued(gateway):
    await gateway.post(runId="r")
    while "hang" not in effects(gateway):  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    await gateway.kill()
    await gateway.start()
    return await gateway.settled(await gateway.go_on("r"))


async def answered_after_a_restart(gateway):
    assert (await gateway.run())[-1]["status"] == "interrupted"
    await gateway.kill()
    await gateway.start()
    [asked] = (await gateway.view())["interrupts"]
    await asyncio.gather(*(gateway.answer(asked["id"], {"approved": True}) for _ in range(50)))
    await gateway.events()
    return await gateway.view()


async def test_a_function_goes_on_from_where_it_was_killed(mortal):
    view = await killed_in_a_tool_and_continued(gateway := await mortal("function"))
    assert effects(gateway) == ["outer", "inner", "hang"]
    texts = ["hi", "Start. ", "Work", "inner done", "Delegating. outer done, cut after ['begun']."]
    assert [text for _, text in said(view) if text] == texts
    assert [(s["status"], s["state"]) for s in view["subagents"]] == [("complete", {"steps": ["begun"]})]


async def test_a_functions_approved_call_runs_once(mortal):
    view = await answered_after_a_restart(gateway := await mortal("guarded", 'tools = { effect = "ask" }'))
    again = await gateway.settled(await gateway.retry(view["runs"][-1]["id"]))
    assert said(view)[-1] == said(again)[-1] == ("assistant", "guarded done")
    assert effects(gateway) == ["guarded"]


async def test_a_pydantic_ai_agent_keeps_its_results_and_hears_of_the_call_that_was_cut(mortal):
    view = await killed_in_a_tool_and_continued(gateway := await mortal("hanging"))
    assert effects(gateway) == ["first", "hang"]
    assert said(view)[-1][1].startswith("success: first done | failed: ")
    assert CUT_SHORT in said(view)[-1][1]


async def test_a_pydantic_ai_subagents_approved_call_runs_once(mortal):
    view = await answered_after_a_restart(gateway := await mortal("delegating"))
    again = await gateway.settled(await gateway.retry(view["runs"][-1]["id"]))
    assert said(view)[-1] == said(again)[-1] == ("assistant", "success: success: look done | success: burn done")
    assert ([s["status"] for s in view["subagents"]], effects(gateway)) == (["complete"], ["look", "burn"])
