"""A real pydantic-ai agent: in the same process, and behind its own AG-UI and Vercel adapters."""

import asyncio
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, CallDeferred, CustomEvent, DeferredToolRequests, ModelRetry, RunContext, Tool
from pydantic_ai import messages as ai
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models.function import DeltaThinkingPart, DeltaToolCall, FunctionModel
from pydantic_ai.models.test import TestModel as Canned
from pydantic_ai.ui import StateDeps
from pydantic_ai.ui.ag_ui import AGUIAdapter
from pydantic_ai.ui.vercel_ai import VercelAIAdapter
from starlette.applications import Starlette
from starlette.routing import Route

from runwire.backends.pydantic_ai import PydanticAI, delegate
from runwire.backends.remote import Remote
from runwire.backends.settings import ConfigError
from runwire.model.writer import FULL
from tests.support.gateway import said, text_of
from tests.support.hosting import serving

LOCATE = {"name": "locate", "description": "Where the user is"}


def calls(*named):
    return {n: DeltaToolCall(name, json.dumps(args), tool_call_id=id) for n, (id, name, args) in enumerate(named, 5)}


class Script:
    """A model that gives these responses in turn. Each is a list of deltas, exceptions and async functions."""

    def __init__(self, *responses):
        self.responses = list(responses)
        self.seen = []
        self.model = FunctionModel(stream_function=self._stream)

    async def _stream(self, messages, info):
        self.seen.append(list(messages))
        self.info = info
        for item in self.responses.pop(0):
            if isinstance(item, Exception):
                raise item
            if callable(item):
                await item()
            else:
                yield item

    def parts(self, kind=object):
        return [part for message in self.seen[-1] for part in message.parts if isinstance(part, kind)]

    def told(self):
        return [
            (part.part_kind, part.args_as_dict() if hasattr(part, "args") else part.content) for part in self.parts()
        ]


def keeper(script, done, **options):
    def look(shelf: int):
        done.append("look")
        return {"books": shelf}

    def burn(shelf: int):
        done.append(f"burn {shelf}")
        return "burnt"

    tools = [look, Tool(burn, requires_approval=True)]
    return Agent(script.model, tools=tools, **options)


@pytest.fixture(params=["in-process", "ag-ui", "vercel-ui"])
def reach(request, host, cleanup):
    async def start(agent):
        if request.param == "in-process":
            return await host(agent)

        async def endpoint(http):
            options = {"agent": agent, "output_type": [str, DeferredToolRequests]}
            if request.param == "ag-ui":
                return await AGUIAdapter.dispatch_request(http, **options)
            return await VercelAIAdapter.dispatch_request(http, sdk_version=6, **options)

        url = await cleanup.enter_async_context(serving(Starlette(routes=[Route("/", endpoint, methods=["POST"])])))
        return await host(Remote(dialect=request.param, url=url, retry_for=0))

    start.way = request.param
    return start


async def settled(client):
    await client.events()
    return await client.view()


def statuses(view):
    return [(call["name"], call["status"]) for call in view["toolCalls"]]


async def test_later_turns_get_the_history_with_its_signatures(reach):
    thought = {0: DeltaThinkingPart(content="Hm.", signature="sealed")}
    script = Script([thought, "Looking.", calls(("c1", "look", {"shelf": 7}))], ["Seven", " books."], ["Bye."])
    client = await reach(keeper(script, [], system_prompt="Be brief."))
    await client.run("How many?")
    await client.run("Thanks")
    assert script.told() == [
        ("system-prompt", "Be brief."),
        ("user-prompt", "How many?"),
        ("thinking", "Hm."),
        ("text", "Looking."),
        ("tool-call", {"shelf": 7}),
        ("tool-return", {"books": 7}),
        ("text", "Seven books."),
        ("user-prompt", "Thanks"),
    ]
    assert script.parts(ai.ThinkingPart)[0].signature == "sealed"
    assert "sealed" not in json.dumps(await client.events())
    view = await client.view()
    assert [block["kind"] for block in view["messages"][1]["blocks"]] == ["reasoning", "text", "toolCall"]
    assert statuses(view) == [("look", "success")]


@pytest.mark.parametrize("approved", [True, False])
async def test_an_approval_resumes_the_agent_with_no_repeat(reach, approved):
    script = Script([calls(("c1", "look", {"shelf": 1}), ("c2", "burn", {"shelf": 2}))], ["Done."], ["Bye."])
    client = await reach(keeper(script, done := []))
    assert (await client.run())[-1]["status"] == "interrupted"
    [asked] = (await client.view())["interrupts"]
    assert (asked["kind"], asked["toolCallId"]) == ("approval", "c2")
    await client.answer(asked["id"], {"approved": approved, "reason": "Rare books."})
    view = await settled(client)
    assert done == ["look", "burn 2"][: 1 + approved]
    assert statuses(view) == [("look", "success"), ("burn", "success" if approved else "denied")]
    assert said(view)[-1] == ("assistant", "Done.")
    await client.run("Thanks")
    results = [(part.outcome, part.content) for part in script.parts(ai.ToolReturnPart)]
    assert results == [("success", {"books": 1}), ("success", "burnt") if approved else ("denied", "Rare books.")]


async def test_a_new_message_passes_over_an_approval(reach):
    script = Script([calls(("c1", "burn", {"shelf": 2}))], ["Fine."], ["Bye."])
    client = await reach(keeper(script, done := []))
    await client.run()
    for text in ("Never mind", "Thanks"):
        assert (await client.run(text))[-1]["status"] == "complete"
        assert [kind for kind, _ in script.told()][:4] == ["user-prompt", "tool-call", "tool-return", "user-prompt"]
    assert done == []


async def test_the_client_runs_its_own_tool(reach):
    def locate():
        raise CallDeferred

    script = Script([calls(("c1", "locate", {}), ("c2", "look", {"shelf": 1}))], ["Oslo it is."])
    agent = keeper(script, done := [])
    if reach.way == "vercel-ui":  # there the server defines the client's tools
        agent.tool_plain(locate)
    client = await reach(agent)
    assert (await client.run(tools=[LOCATE]))[-1]["finish"] == "tool_calls"
    assert [call["executor"] for call in (await client.view())["toolCalls"]] == ["client", "agent"]
    events = await client.run([{"kind": "toolResult", "toolCallId": "c1", "result": "Oslo"}], tools=[LOCATE])
    assert (text_of(events), done) == ("Oslo it is.", ["look"])
    assert {part.tool_call_id: part.content for part in script.parts(ai.ToolReturnPart)}["c1"] == "Oslo"


async def test_a_failure_keeps_its_output_and_hides_its_words(reach):
    script = Script(["Half", RuntimeError("hunter2")], ["Better."])
    client = await reach(keeper(script, []))
    events = await client.run()
    assert (events[-1]["status"], text_of(events)) == ("failed", "hiHalf")
    assert "hunter2" not in json.dumps(await client.events())
    await client.run("Again")
    assert script.told() == [("user-prompt", "hi"), ("text", "Half"), ("user-prompt", "Again")]


async def test_a_stop_reaches_the_tool_and_the_thread_goes_on(reach):
    began, stopped = asyncio.Event(), asyncio.Event()
    script = Script([calls(("c1", "wait", {}))], ["Here."])
    agent = keeper(script, [])

    @agent.tool_plain
    async def wait():
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    client = await reach(agent)
    async with client.live(runId="r") as feed:
        await feed.until("tool.ready")
        await began.wait()
        await client.cancel("r")
        assert (await feed.until("run.finished"))["status"] == "cancelled"
    await stopped.wait()
    assert (await client.run("Hello?"))[-1]["status"] == "complete"
    assert [kind for kind, _ in script.told()] == ["user-prompt", "tool-call", "tool-return", "user-prompt"]


async def test_attachments_reach_the_model(reach):
    client = await reach(keeper(script := Script(["A dot."]), []))
    await client.run([{"kind": "text", "text": "See"}, {"kind": "image", "url": "data:image/png;base64,AAEC"}])
    text, image = script.parts(ai.UserPromptPart)[0].content
    assert (text, image.data, image.media_type) == ("See", b"\0\1\2", "image/png")


async def test_bad_arguments_are_retried(reach):
    script = Script([{0: DeltaToolCall("look", '{"shelf', tool_call_id="c1")}], ["Sorry."], ["Bye."])
    client = await reach(keeper(script, []))
    assert (await client.run())[-1]["finish"] == "stop"
    assert statuses(await client.view()) == [("look", "failure")]
    assert (await client.run("Thanks"))[-1]["status"] == "complete"


class Book(BaseModel):
    title: str = ""


async def test_structured_output_is_a_data_block(host):
    client = await host(Agent(Canned(custom_output_args={"title": "Emma"}), output_type=Book))
    for _ in range(2):
        ending = (await client.run())[-1]
        assert (ending["finish"], ending["usage"]["input"] > 0) == ("stop", True)
        assert (await client.view())["messages"][-1]["blocks"][0]["data"] == {"title": "Emma"}


@dataclass(kw_only=True)
class ShelvedEvent(CustomEvent):
    shelf: int


async def test_deps_state_context_params_and_custom_events(host):
    async def deps(request):
        return StateDeps(Book())

    script = Script([calls(("c1", "rename", {}))], ["Done."])
    agent = Agent(script.model, deps_type=StateDeps[Book], instructions="Be brief.")

    @agent.tool
    async def rename(ctx: RunContext[StateDeps[Book]]):
        ctx.deps.state.title += " II"
        await ctx.emit(ShelvedEvent(shelf=3))

    client = await host(PydanticAI(agent, deps=deps))
    context = [{"description": "Open note", "value": "Milk"}]
    await client.run(state={"title": "Emma"}, context=context, params={"temperature": 0.5})
    view = await settled(client)
    assert (view["state"], view["custom"][0]["data"]) == ({"title": "Emma II"}, {"shelf": 3})
    assert script.info.instructions == "Be brief.\n\nOpen note:\nMilk"
    assert script.info.model_settings["temperature"] == 0.5


async def test_interleaved_calls_and_built_in_tools(host):
    search = ai.NativeToolCallPart("search", {"q": "x"}, "s1", provider_name="function")
    found = ai.NativeToolReturnPart("search", ["a page"], "s1", provider_name="function")
    halves = [{n: DeltaToolCall("look", '{"shelf":', tool_call_id=f"c{n}")} for n in (2, 3)]
    rests = [{n: DeltaToolCall(json_args=f"{n}}}")} for n in (2, 3)]
    script = Script([{0: search}, {1: found}, *halves, *rests], ["Done."], ["Bye."])
    client = await host(keeper(script, []))
    await client.run()
    first = script.told()
    await client.run()
    assert script.told()[: len(first)] == first
    made = [(call["executor"], call["arguments"], call["status"]) for call in (await settled(client))["toolCalls"]]
    assert made == [("provider", {"q": "x"}, "success"), *(("agent", {"shelf": n}, "success") for n in (2, 3))]


async def test_a_models_files_and_citations(host):
    class Painter(Canned):
        @asynccontextmanager
        async def request_stream(self, messages, *args, **options):
            seen[:] = messages
            async with super().request_stream(messages, *args, **options) as stream:
                stream._get_event_iterator = lambda: painted(stream)
                yield stream

    async def painted(stream):
        cited = ai.Citation(sources=[ai.WebCitationSource(url="https://a.example/", title="A")])
        for n, part in enumerate([ai.FilePart(picture), ai.TextPart("A dot.", citations=[cited])]):
            yield stream._parts_manager.handle_part(vendor_part_id=n, part=part)

    seen, picture = [], ai.BinaryContent(b"\0\1\2", media_type="image/png")
    client = await host(Agent(Painter()))
    await client.run()
    await client.run()
    blocks = (await settled(client))["messages"][1]["blocks"]
    assert [(block["kind"], block.get("url")) for block in blocks] == [
        ("image", picture.data_uri),
        ("text", None),
        ("source", "https://a.example/"),
    ]
    assert seen[1].parts[0].content.data == picture.data


async def test_a_fallback_model_replaces_a_poor_answer(host):
    def is_poor(response: ai.ModelResponse):
        return response.text == "Half"

    first, spare = Script(["Half"]), Script(["Whole."])
    client = await host(Agent(first.model, capabilities=[ModelFallback(spare.model, fallback_on=is_poor)]))
    await client.run()
    assert said(await settled(client)) == [("user", "hi"), ("assistant", "Whole.")]


async def test_hidden_tools_stay_hidden_but_the_model_remembers_them(host):
    tools = [
        Tool(lambda: "pin-1", name="vault", ui_visibility="private"),
        Tool(lambda: "pin-2", name="safe", ui_visibility="redacted", requires_approval=True),
    ]
    script = Script([calls(("c1", "vault", {}), ("c2", "safe", {}))], ["Done."], ["Bye."])
    client = await host(Agent(script.model, tools=tools))
    await client.run()
    await client.answer((await client.view())["interrupts"][0]["id"], {"approved": True})
    await client.events()
    await client.run()
    assert [part.content for part in script.parts(ai.ToolReturnPart)] == ["pin-1", "pin-2"]
    shown = json.dumps(await client.events())
    assert "pin-" not in shown
    assert "vault" not in shown


async def test_a_rejected_answer_is_discarded(host):
    agent = Agent(Script(["Rude."], ["Kind."]).model)

    @agent.output_validator
    def kind(text: str):
        if text == "Rude.":
            raise ModelRetry("Be kind.")
        return text

    client = await host(agent)
    await client.run()
    assert said(await settled(client)) == [("user", "hi"), ("assistant", "Kind.")]
    assert (await client.run(tools=[LOCATE]))[-1]["error"]["code"] == "unsupported_input"


async def test_a_deferred_call_is_a_question(host):
    def ask_librarian():
        raise CallDeferred

    script = Script([calls(("c1", "ask_librarian", {}))], ["Thanks."])
    client = await host(Agent(script.model, tools=[ask_librarian]))
    await client.run()
    await client.answer((await client.view())["interrupts"][0]["id"], "Shelf 4")
    assert (await settled(client))["toolCalls"][0]["result"] == "Shelf 4"
    assert script.told()[-1] == ("tool-return", "Shelf 4")


async def test_delegates_are_subagents_and_may_fail_alone(host):
    helpers = {"good": Script(["Found."]), "bad": Script([ModelHTTPError(429, "m", "hunter2")])}
    agent = Agent(Script([calls(*((name, "ask", {"name": name}) for name in helpers))], ["Done."]).model)

    @agent.tool
    async def ask(ctx: RunContext, name: str):
        try:
            return (await delegate(ctx, Agent(helpers[name].model, name=name), "Look")).output
        except ModelHTTPError:
            return "nothing"

    client = await host(agent)
    assert (await client.run())[-1]["status"] == "complete"
    view = await settled(client)
    ended = {sub["toolCallId"]: (sub["status"], sub.get("error", {}).get("code")) for sub in view["subagents"]}
    assert ended == {"good": ("complete", None), "bad": ("failed", "upstream_rate_limited")}
    assert [m["blocks"][0]["text"] for m in view["messages"] if m["namespace"]] == ["Found."]


async def test_a_fast_model_waits_for_the_disk(host):
    class Watched(PydanticAI):
        async def generate(self, request, writer):
            self.outbox = writer.outbox
            await super().generate(request, writer)

    async def note():
        waiting.append(backend.outbox.size)

    waiting = []
    backend = Watched(Agent(Script(["x" * (FULL // 4), note] * 16).model))
    assert (await (await host(backend)).run())[-1]["status"] == "complete"
    assert max(waiting) < 2 * FULL


def test_mistakes_are_named():
    with pytest.raises(ConfigError, match="not a pydantic-ai agent"):
        PydanticAI(Canned())
    with pytest.raises(ConfigError, match="deps must be a function"):
        PydanticAI(Agent(Canned()), deps=3)
