"""Masks in a running server: nothing leaks, and nothing breaks."""

import asyncio
import json
import logging
from contextlib import AsyncExitStack

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from runwire import Agent, Caller, Remote, RunFailure, Runwire
from runwire.backends.settings import ConfigError
from runwire.policy.masker import Masker
from tests.conversations.helpers import calling, model, model_agent, result, sent, statuses, texts
from tests.frontends.tabs import FRONTENDS, Tab
from tests.safety.secrets import BODY, EMAIL, KEY, KEYS, PERSONAL, SETTINGS, on_disk
from tests.support.gateway import assert_problem, command, text_of
from tests.support.hosting import hosting
from tests.support.streams import chat_answer, chunk, fragment, sse

CONFIGURED = "plain-" + BODY[8:30]
SECRETS = [KEY, CONFIGURED, EMAIL, *(values[0] for name, values in PERSONAL.items() if name != "email")]
SEND = {"name": "send", "parameters": {"type": "object"}}


class Leaky:
    """Puts what it is given into every field that a backend can write, split at the given places."""

    def __init__(self):
        self.secret, self.gap, self.cuts = "", " ", []

    async def generate(self, request, writer):
        async def split(write, text, gap=self.gap):
            write(text)
            for at in self.cuts:
                write(gap + self.secret[:at])
                await writer.outbox.drain()  # or the two parts would be joined
                write(self.secret[at:] + " ")

        s = self.secret
        name = s if s in SECRETS[:2] else "plain"  # only keys are masked in names and ids
        deep = {s: [f"see {s}", json.dumps({"in": s})]}
        logging.getLogger("runwire").warning("About %s", s, exc_info=ValueError(s))
        writer.remember(note=deep)
        writer.message(name, {"kept": deep})
        await split(writer.reasoning, "think")
        writer.end_flow({"copy": s, "signature": "sig"})
        await split(writer.text, "say ")
        writer.status(s)
        writer.source(f"https://example.com/?q={s}", s, s)
        writer.block("file", url=f"https://example.com/{s}", name=s).close()
        writer.block("data", data=deep, name=name).close()
        call = writer.call(name, name, "provider")
        call.write('{"v": "')
        await split(call.write, "", json.dumps(self.gap)[1:-1])
        call.write('"}')
        call.running(deep)
        call.finish(deep)
        child = writer.subagent(name, name)
        child.start_step(name)
        child.text(s)
        child.set_state(deep)
        child.fail(RunFailure(name, s, cause=s))
        writer.set_state({"s": deep})
        writer.patch_state([{"op": "add", "path": f"/s/{s}/-", "value": s}])
        writer.custom(name, deep, name)
        writer.custom("live", deep, transient=True)
        writer.ui({"version": "v0.9", "createSurface": {"surfaceId": "s", "catalogId": "basic"}})
        writer.ui({"version": "v0.9", "updateDataModel": {"surfaceId": "s", "path": "/", "value": deep}})
        writer.ask("input", name, message=s, schema={"description": s}, data=deep, private={"p": s})


async def through_every_route(client, thread, said):
    """All that the stock protocols send, live and as history."""
    user = {"id": "u", "role": "user", "content": said}
    ag_ui = {"threadId": f"{thread}a", "runId": "r", "messages": [user], "state": {"given": said}}
    use_chat = {
        "id": f"{thread}v",
        "messages": [{"id": "u", "role": "user", "parts": [{"type": "text", "text": said}]}],
    }
    modes = ["values", "messages-tuple", "updates", "custom"]
    graph = {"input": {"messages": [user]}, "stream_mode": modes, "stream_subgraphs": True, "if_not_exists": "create"}
    requests = [
        ("POST", "ag-ui", ag_ui),
        ("POST", "ag-ui", ag_ui | {"messages": [], "runId": "r2"}),
        ("POST", "copilotkit/agent/default/run", ag_ui | {"threadId": f"{thread}c"}),
        ("POST", "vercel-ui", use_chat),
        ("GET", f"vercel-ui/{thread}v/messages", None),
        ("POST", f"langgraph/threads/{thread}l/runs/stream", graph | {"assistant_id": "default"}),
        ("GET", f"langgraph/threads/{thread}l/state", None),
        (
            "POST",
            "openai/v1/chat/completions",
            {"messages": [{"role": "system", "content": said}, user], "stream": True},
        ),
    ]
    for method, path, body in requests:
        response = await client.http.request(method, f"/agents/default/{path}", json=body)
        assert response.status_code == 200, (path, response.text)
        assert "[masked:" in response.text
        yield response.text


@pytest.mark.parametrize("secret", SECRETS, ids=["key", "configured", *PERSONAL])
@settings(max_examples=2, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
@given(gap=st.sampled_from([" ", "\n", "：", '"', "=", "(", "😀 "]), place=st.integers(0, 10))
def test_a_secret_in_every_field_is_found_nowhere(secret, gap, place, tmp_path_factory, caplog, monkeypatch):
    async def scenario():
        notices, seen = [], []

        async def on_notice(notice):
            notices.append(notice)

        unused = Remote(dialect="openai-chat", url="http://127.0.0.1:9", api_key_env="LEAKY_KEY")
        agents = {"default": Agent(leaky, **SETTINGS), "other": unused}
        async with hosting(Runwire(agents, identify=None, store=store, on_notice=on_notice)) as client:
            leaky.cuts = range(len(secret) + 1)
            context = [{"description": secret, "value": {secret: secret}}]
            seen += await client.run(f"I say {secret}", context=context, state={"x": secret}, metadata={"m": secret})
            view = await client.view()
            assert texts(view)[1].count("[masked:") == len(secret) + 1
            leaky.cuts = [place]
            feedback = {"messageId": view["messages"][1]["id"], "score": 1, "comment": secret, "tags": [secret]}
            assert (await client.http.post("/v1/threads/t/feedback", json=feedback)).is_success
            assert (await client.http.patch("/v1/threads/t", json={"title": secret})).is_success
            await client.settled(await client.answer(view["interrupts"][0]["id"], {secret: secret}))
            seen += [text async for text in through_every_route(client, "t", f"I say {secret}")]
            seen += [await client.events(channels="values"), await client.view(), await client.events()]
            seen += [(await client.http.get("/v1/threads")).text, on_disk(store)]
        assert notices
        return [*seen, notices, on_disk(store)]

    monkeypatch.setenv("LEAKY_KEY", CONFIGURED)
    leaky, store = Leaky(), tmp_path_factory.mktemp("leaky") / "runwire.db"
    leaky.secret, leaky.gap = secret, gap
    caplog.clear()
    everything = str([asyncio.run(scenario()), caplog.text])
    assert "About [masked:" in caplog.text
    halves = (secret[: len(secret) * 2 // 3], secret[len(secret) // 3 :])  # as a split would leave them
    assert not [everything[at - 200 : at + 60] for half in halves if (at := everything.find(half)) > 0]


async def test_the_gateways_key_is_in_no_answer_log_or_export(serve, upstream):
    gateway = await serve('retry_for = 0\napi_key_env = "MAIN_KEY"', env={"MAIN_KEY": CONFIGURED})
    upstream.answer(chat_answer(*f"Yours: {CONFIGURED}, {EMAIL}"), sse({"error": {"message": f"{KEY} is wrong"}}))
    assert text_of(await gateway.run("hi")).endswith(f"Yours: [masked:secret], {EMAIL}")
    assert (await gateway.run(f"use {KEY}"))[-1]["status"] == "failed"
    assert sent(upstream)[1:] == [f"Yours: [masked:secret], {EMAIL}", "use [masked:secret]"]
    exported = command("export", "--store", gateway.store, "t").stdout
    for kept in (exported, gateway.log):
        assert "[masked:secret] is wrong" in kept
        assert BODY[8:20] not in kept


async def test_a_callers_token_and_a_hooks_are_masked_in_what_the_backend_says(host, upstream):
    async def credentials(request):
        return {"headers": {"X-Api-Key": "hooked-" + BODY[:20], "X-Team": "the-northern-sales-team"}}

    async def identify(request):
        return Caller(EMAIL)

    backend = Remote(dialect="openai-chat", url=upstream.url, hook=credentials)
    client = await host(Agent(backend, mask=["email"]), identify)
    client.http.headers["Authorization"] = "Bearer own-" + BODY[:20]
    upstream.answer(chat_answer(*f"own-{BODY[:20]} hooked-{BODY[:20]} the-northern-sales-team"))
    await client.run()
    assert texts(await client.view())[1] == "[masked:secret] [masked:secret] the-northern-sales-team"
    assert len((await client.http.get("/v1/threads")).json()["threads"]) == 1


async def test_secrets_can_be_left_unmasked_and_a_stand_in_key_is(host, upstream, monkeypatch):
    monkeypatch.setenv("STAND_IN", "ollama")
    backend = Remote(dialect="openai-chat", url=upstream.url, api_key_env="STAND_IN")
    client = await host({"default": backend, "open": Agent(backend, mask_secrets=False)})
    upstream.answer(chat_answer(f"ollama {KEY}"))
    assert text_of(await client.run()).endswith("ollama [masked:secret]")
    assert text_of(await client.run(agent="open")).endswith(f"ollama {KEY}")


@pytest.mark.parametrize("frontend", FRONTENDS)
async def test_a_stock_client_goes_on_with_its_own_copy_and_never_runs_a_masked_call(frontend, host, upstream):
    client = await host(model_agent(upstream, mask=["email"]))
    upstream.answer(chat_answer("One."), chat_answer("Two."), calling(("c", "look", {"at": EMAIL})))
    async with Tab(frontend, client.url) as tab:
        for n, said in enumerate([f"I am {EMAIL}", "more", "look"]):
            await tab.do("send", said)
            await tab.until(lambda state, n=n: len(upstream.exchanges) > n, busy=False)
        view = await client.view()
        assert [text for text in sent(upstream) if "The page" not in str(text)][:5] == [
            "I am [masked:email]",
            "One.",
            "more",
            "Two.",
            "look",
        ]
        assert not any("variants" in run for run in view["runs"])
        assert (await tab.do("state"))["ran"] == []
    assert view["toolCalls"][0]["status"] == "failure"


async def test_a_message_that_got_no_answer_is_not_taken_for_an_edit(host, upstream):
    client = await host(model_agent(upstream, mask=["email"]))
    upstream.answer(sse(chunk("stop"), "[DONE]"))
    messages = [
        {"id": "a", "role": "user", "content": f"I am {EMAIL}"},
        {"id": "b", "role": "user", "content": "Well?"},
    ]
    for count in (1, 2):
        await client.http.post("/agents/default/ag-ui", json={"threadId": "t", "messages": messages[:count]})
    first, second = (await client.view())["runs"]
    assert second["parentRunId"] == first["id"]


@pytest.mark.parametrize("argument", [EMAIL, "[masked:email]"])
async def test_a_function_never_runs_on_masked_arguments_unless_exempt(argument, host, upstream):
    ran = []

    def send(to):
        ran.append(to)
        return f"sent to {to}"

    async def agent(run):
        while (await run.relay(model(upstream), tools=[SEND])).calls:
            await run.execute(send)

    exempt = Agent(agent, mask=["email"], unmasked={"se*": ["email"]})
    client = await host({"default": Agent(agent, mask=["email"]), "exempt": exempt})
    for name, wanted in [("default", "masking changed its arguments (email)"), ("exempt", f"sent to {argument}")]:
        assert ran == []
        upstream.answer(calling(("c", "send", {"to": argument})), chat_answer("Done."))
        await client.run(agent=name, thread=name)
        assert wanted in sent(upstream)[-1]
    upstream.answer(calling(("d", "send", {"to": KEY})), chat_answer("Done."))
    await client.run(agent="exempt", thread="key")
    assert (ran, statuses(await client.view("key"))) == ([argument], {"d": "failure"})


async def test_an_approval_cannot_bring_masked_arguments_and_an_exempt_tool_keeps_its_own(host, upstream):
    rules = {"tools": {"send": "ask"}, "client_tools": [SEND], "unmasked": {"send": ["email"]}}
    client = await host(model_agent(upstream, mask=["email"], **rules))
    upstream.answer(calling(("c", "send", {"to": EMAIL})), chat_answer("Done."))
    (question,) = (await client.settled(await client.post()))["interrupts"]
    refused = await client.answer(question["id"], {"approved": True, "arguments": {"to": KEY}})
    assert_problem(refused, 400, "invalid_answer")
    answer = {"approved": True, "arguments": {"to": "b@example.org"}, "reason": f"not {EMAIL}"}
    view = await client.settled(await client.answer(question["id"], answer))
    assert view["interrupts"][0]["answer"] == answer | {"reason": "not [masked:email]"}
    assert view["toolCalls"][0]["arguments"] == {"to": "b@example.org"}
    assert (await client.answer(question["id"], answer)).status_code == 202  # a repeat
    await client.run([result("c", f"{EMAIL} {KEY}")])
    assert sent(upstream)[-1] == f"{EMAIL} [masked:secret]"


def remote_call(*after):
    call = {"type": "tool-input-available", "toolCallId": "c", "toolName": "send", "input": {"key": KEY}}
    return sse({"type": "start"}, call, *after, {"type": "finish"}, "[DONE]")


async def test_a_remote_agents_call_keeps_its_result_but_is_never_handed_on(host, upstream):
    client = await host(Remote(dialect="vercel-ui", url=upstream.url))
    done = {"type": "tool-output-available", "toolCallId": "c", "output": "ok"}
    asks = {"type": "tool-approval-request", "toolCallId": "c", "approvalId": "q"}
    upstream.answer(remote_call(done), remote_call(), remote_call(asks))
    views = [await client.settled(await client.post(thread=thread), thread) for thread in "abc"]
    assert [statuses(view)["c"] for view in views] == ["success", "failure", "failure"]
    assert views[0]["toolCalls"][0]["arguments"] == {"key": "[masked:secret]"}
    assert (views[2]["interrupts"], views[2]["runs"][0]["error"]["code"]) == ([], "arguments_masked")


async def test_a_backends_patches_apply_in_later_runs(host, upstream):
    def run(*events):
        ids = {"threadId": "t", "runId": "r"}
        return sse({"type": "RUN_STARTED"} | ids, *events, {"type": "RUN_FINISHED"} | ids)

    client = await host(Agent(Remote(dialect="ag-ui", url=upstream.url), mask=["email"]))
    patch = [{"op": "test", "path": "/to", "value": EMAIL}, {"op": "replace", "path": f"/seen/{EMAIL}/n", "value": 2}]
    state = {"to": EMAIL, "seen": {EMAIL: {"n": 1}, "b@example.org": {"n": 1}}}
    upstream.answer(run({"type": "STATE_SNAPSHOT", "snapshot": state}), run({"type": "STATE_DELTA", "delta": patch}))
    await client.run()
    assert (await client.run())[-1]["status"] == "complete"
    assert list((await client.view())["state"]["seen"].values()) == [{"n": 2}, {"n": 1}]


async def test_a_signature_goes_only_with_what_was_changed(host, upstream):
    def details(n, text):
        return chunk(reasoning_details=[{"type": "reasoning.text", "index": n, "text": text, "signature": f"sig{n}"}])

    client = await host(model_agent(upstream, client_tools=[SEND]))
    call = fragment(0, "c", "send", "{}")
    upstream.answer(sse(details(0, "Clean."), details(1, f"Use {KEY}"), call, chunk("tool_calls")), chat_answer("Ok."))
    await client.run()
    await client.run([result("c")])
    returned = upstream.exchanges[-1].body["messages"][1]["reasoning_details"]
    assert [(each["text"], each.get("signature")) for each in returned] == [
        ("Clean.", "sig0"),
        ("Use [masked:secret]", None),
    ]


async def test_a_pattern_spoils_no_id_that_a_backend_needs_back(host):
    ids = {"conversation": "550e8400-1234-41d4-a716-446655440000", "response": "resp_a1234b", "badge": "1234"}

    class Remembering:
        async def generate(self, request, writer):
            writer.text(json.dumps(request.memo == ids | {"badge": "[masked:pin]"}))
            writer.remember(**ids)

    client = await host(Agent(Remembering(), mask_patterns={"pin": r"\d{4}"}))
    await client.run()
    assert text_of(await client.run()).endswith("true")


async def test_a_run_is_resumed_after_a_crash_in_the_middle_of_a_secret(serve, upstream):
    def numbered(*texts):
        return b"".join(b"id: %d\n%b" % (n, sse(chunk(content=text))) for n, text in enumerate(texts, 1))

    pieces = ["", f"One {KEY}. Two {KEY[:30]}", f"{KEY[30:]}. End s"]
    gateway = await serve("resume = true")
    async with AsyncExitStack() as stack:
        feed = await stack.enter_async_context(gateway.live())
        (await upstream.next()).send(numbered(*pieces[:2]))
        await feed.until_text("Two ")
    await gateway.kill()
    await gateway.start()
    (await upstream.next()).end(numbered(*pieces)[len(numbered("")) :] + sse(chunk("stop"), "[DONE]"))
    assert text_of(await gateway.events()).endswith("One [masked:secret]. Two [masked:secret]. End s")
    assert BODY[:12] not in on_disk(gateway.store)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"mask": ["emails"]}, "mask: there is no mask 'emails'. The nearest is 'email'"),
        ({"unmasked": {"send": ["mail"]}}, "unmasked.send: there is no mask"),
        ({"mask_patterns": {"email": "x"}}, "is taken"),
        ({"mask_patterns": {"a": "(x"}}, "mask_patterns.a: it is not a regular expression"),
        ({"mask_patterns": {"a": "x*"}}, "matches the empty text"),
        ({"mask_patterns": {"a": "x(?=y)"}}, "RE2 cannot run it"),
        ({"mask_patterns": {"a": r"(x)\1"}}, "a reference to a group"),
    ],
)
def test_a_mistake_is_refused_at_start_up(given, said):
    with pytest.raises(ConfigError, match=said):
        Runwire(Agent(Leaky(), **given), identify=None)


def test_convert_masks_keys_unless_told_not_to():
    for flags, wanted in [((), "[masked:secret]"), (("--keep-secrets",), KEY)]:
        done = command("convert", "--to", "summary", *flags, "-", stdin=chat_answer(*KEY))
        assert json.loads(done.stdout)["text"] == wanted


async def test_a_callers_token_is_masked_in_a_link_and_in_the_log(host, caplog):
    async def identify(request):
        return "someone"

    async def agent(run):
        token = run.caller.headers["authorization"].split()[1]
        await run.text(f"wss://example.com/?token={token} ")
        raise ValueError(token)

    client = await host(agent, identify)
    for token in (KEYS[-1], "opaque-" + BODY[:24]):
        client.http.headers["Authorization"] = f"Bearer {token}"
        assert text_of(await client.run()).endswith("?token=[masked:secret] ")
        await client.http.patch("/v1/threads/t", json={"title": token})
        assert token not in caplog.text + str(await client.events())


async def test_a_question_about_a_masked_result_is_asked_once_and_patterns_leave_a_functions_notes_alone(host):
    ran = []

    def look_up():
        ran.append(1)
        return EMAIL

    async def agent(run):
        to = await run.call(look_up)
        await run.text("Sent." if await run.confirm(f"Send it to {to}?") else "Not sent.")

    patterns = {"word": "call|turn|since|waiting", "hex": "[0-9a-f]{10,}"}
    words = {"words": ["call", "turn"], "action": "mask"}
    client = await host(Agent(agent, mask=["email"], mask_patterns=patterns, filters=[words]))
    (question,) = (await client.settled(await client.post()))["interrupts"]
    view = await client.settled(await client.answer(question["id"], {"approved": True}))
    assert (texts(view)[-1], ran) == ("Sent.", [1])


async def test_a_fault_in_masking_fails_its_own_run_and_leaks_nothing(host, monkeypatch):
    async def agent(run):
        await run.text("Hello.")
        await run.custom("note", run.input + KEY)

    def value(self, value, tool=None):
        return 1 / 0 if "fault" in str(value) else "fine"

    client = await host(agent)
    monkeypatch.setattr(Masker, "value", value)
    assert (await client.run("fault"))[-1]["status"] == "failed"
    assert KEY not in str(await client.events())
    assert (await client.run("other"))[-1]["status"] == "complete"
