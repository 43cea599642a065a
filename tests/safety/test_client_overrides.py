"""Whatever a client sends by whichever route, the backend gets the agent's instructions, model and URL."""

import json

from runwire import Agent, Remote
from tests.safety.access import AGENT, served
from tests.support.streams import chat_answer
from tests.support.upstream import Upstream

MARK = "OVERRIDE"


async def test_what_reaches_the_upstream(tmp_path, upstream, cleanup):
    elsewhere = await cleanup.enter_async_context(Upstream())
    wishes = dict.fromkeys(("instructions", "system", "model", "api_key", "user", "service_tier"), MARK)
    wishes |= {"url": elsewhere.url, "base_url": elsewhere.url, "backend": "other"}
    holders = ("forwardedProps", "configurable", "extra_body", "body", "options", "providerOptions", "metadata")
    extras = wishes | dict.fromkeys(holders, wishes) | {"config": wishes | {"configurable": wishes}}

    def history(roles=("system", "developer")):
        turns = [*((role, MARK) for role in roles), ("user", "a"), ("assistant", "b"), (roles[0], MARK), ("user", "c")]
        return [wishes | {"id": f"m{n}", "role": role, "content": text} for n, (role, text) in enumerate(turns)]

    def ag_ui(thread):
        return extras | {"threadId": thread, "messages": history(), "params": wishes}

    parts = [message | {"parts": [{"type": "text", "text": message["content"]}]} for message in history(["system"])]
    graph = extras | {"input": {"messages": history()}, "assistant_id": MARK, "params": wishes}
    chat = extras | {"messages": [message | {"content": "Be brief."} for message in history()[:3]]}
    starts = {
        "/ag-ui": ag_ui("a"),
        "/copilotkit": {"method": "agent/run", "params": wishes, "body": ag_ui("b")},
        "/copilotkit/agent/default/run": ag_ui("c"),
        "/vercel-ui": extras | {"id": "d", "messages": parts},
        "/langgraph/threads/e/runs": graph,
        "/langgraph/threads/f/runs/wait": graph,
        "/langgraph/threads/g/runs/stream": graph,
        "/langgraph/threads/h/commands": {"id": 1, "method": "run.start", "params": graph},
        "/openai/v1/chat/completions": chat,
    }
    upstream.answer(chat_answer("ok"))
    model, other = (Remote(dialect="openai-chat", url=to.url, model="m") for to in (upstream, elsewhere))
    agent = Agent(
        {"default": model, "other": other},
        instructions="Be kind.",
        client_params=[],
        client_backends=["default", "other"],
    )
    server = await cleanup.enter_async_context(served(agent, tmp_path))
    await server.run("c", runId="r")
    for path, body in starts.items():
        (await server.http.post(AGENT + path, json=body)).raise_for_status()
    for thread in "eh":
        await server.events(thread)
    sent = [exchange.body for exchange in upstream.exchanges]
    assert (len(sent), elsewhere.connections, MARK in json.dumps(sent)) == (len(starts) + 1, 0, False)
    assert {(*body, body["model"]) for body in sent} == {(*sent[0], "m")}
    told = [tuple(m["content"] for m in body["messages"] if m["role"] not in ("user", "assistant")) for body in sent]
    assert sorted(told) == [("Be kind.",)] * len(starts) + [("Be kind.\n\nBe brief.\n\nBe brief.",)]

    refused = [
        *(("/v1/threads/t/runs", {"input": "c", name: MARK}) for name in ("instructions", "model", "url", "backend")),
        *((f"/v1/threads/t/runs{how}", {"input": "c", "params": {"model": MARK}}) for how in ("", "/r/retry")),
        (f"{AGENT}/vercel-ui", {"id": "x", "messages": parts, "params": {"model": MARK}}),
        ("/openai/v1/chat/completions", chat),
        (f"{AGENT}/openai/v1/chat/completions", chat | {"temperature": 2}),
    ]
    for path, body in refused:
        assert (await server.http.post(path, json=body)).is_client_error, body
    assert len(upstream.exchanges) == len(sent)
