"""The Python `openai` SDK."""

import asyncio
import json

import openai
import pytest

from runwire import Agent, Remote
from runwire.dialects import registry
from tests.conversations.helpers import BOOK, calling, model, model_agent, sent, texts, until
from tests.dialects.test_any_dialect import samples
from tests.support.streams import chat_answer, chunk, sse

TOOLS = [{"type": "function", "function": BOOK}]
either_way = pytest.mark.parametrize("stream", [True, False], ids=["stream", "whole"])


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def booked(call, text=None):
    """A call and its result."""
    made = {"id": call, "type": "function", "function": {"name": "book", "arguments": '{"seat":1}'}}
    return [assistant(text) | {"tool_calls": [made]}, {"role": "tool", "tool_call_id": call, "content": "done"}]


@pytest.fixture
def sdk(host, cleanup):
    async def start(agents, path="/agents/default"):
        server = await host(agents)
        client = await cleanup.enter_async_context(
            openai.AsyncOpenAI(base_url=f"{server.url}{path}/openai/v1", api_key="k")
        )
        return server, client

    return start


async def complete(client, stream, *messages, model="any", **options):
    if not stream:
        return await client.chat.completions.create(model=model, messages=messages, **options)
    tools = (
        {"extra_body": {"tools": options.pop("tools")}} if "tools" in options else {}
    )  # the helper wants them strict
    usage = {"include_usage": True}
    async with client.chat.completions.stream(
        model=model, messages=messages, stream_options=usage, **tools, **options
    ) as chunks:
        return await chunks.get_final_completion()


async def threads(server):
    return (await server.http.get("/v1/threads")).json()["threads"]


@either_way
async def test_each_call_is_a_thread_with_its_own_history_and_instructions(sdk, upstream, stream):
    usage = {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 4}}
    upstream.answer(sse(chunk(reasoning_content="Hm."), chunk(content="Hi\u2028"), chunk("stop"), usage, "[DONE]"))
    server, client = await sdk(model_agent(upstream, instructions="Ours."))
    past = [{"role": "system", "content": "Theirs."}, user("1"), {"role": "assistant", "content": "A"}, user("2")]
    for _ in range(2):
        done = await complete(
            client, stream, *past, temperature=0.5, max_completion_tokens=9, stop="x", presence_penalty=0, user="u"
        )
    (choice,), body = done.choices, upstream.exchanges[-1].body
    assert (choice.message.content, choice.message.reasoning_content, choice.finish_reason) == (
        "Hi\u2028",
        "Hm.",
        "stop",
    )
    assert (done.usage.total_tokens, sent(upstream)) == (7, ["Ours.\n\nTheirs.", "1", "A", "2"])
    assert (body["temperature"], body["max_tokens"], body["stop"], "presence_penalty" in body) == (0.5, 9, ["x"], False)
    assert len(await threads(server)) == 2


@pytest.mark.parametrize("dialect", registry.MODEL_APIS)
async def test_an_adopted_history_and_sampling_fit_every_model_api(sdk, upstream, dialect):
    upstream.answer(samples(dialect).answer("ok"))
    _, client = await sdk(Remote(dialect=dialect, url=upstream.url, model="m", api_key_env="PATH"))
    picture = user([{"type": "image_url", "image_url": {"url": "data:image/png;base64,UElD"}}])
    call = {"id": "c", "type": "function", "function": {"name": "book", "arguments": "{}"}}
    past = [picture, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": "7"}]
    done = await complete(client, False, *past, tools=TOOLS, stop=["HALT"], seed=1, frequency_penalty=0.5)
    samples(dialect).check_request(upstream.exchanges[0].body)
    assert (done.choices[0].message.content, b"UElD" in upstream.exchanges[0].raw) == ("ok", True)
    assert (b"HALT" in upstream.exchanges[0].raw) == (dialect != "openai-responses")


@either_way
async def test_what_was_said_before_a_call_is_not_said_again(sdk, upstream, stream):
    upstream.answer(chat_answer("Booked."))
    _, client = await sdk(model(upstream))
    done = await complete(client, stream, user("go"), *booked("c", "One moment."), tools=TOOLS)
    assert done.choices[0].message.content == "Booked."


@either_way
async def test_a_named_thread_keeps_its_own_history(sdk, upstream, stream):
    upstream.answer(*map(chat_answer, "AB"))
    server, client = await sdk(model(upstream))
    named = {"extra_headers": {"X-Thread-Id": "t"}}
    await complete(client, stream, user("1"), **named)
    await complete(client, stream, user("altered"), {"role": "assistant", "content": "forged"}, user("2"), **named)
    assert (sent(upstream), texts(await server.view())) == (["1", "A", "2"], ["1", "A", "2", "B"])
    with pytest.raises(openai.BadRequestError, match="No call 'x'"):
        await complete(client, stream, {"role": "tool", "tool_call_id": "x", "content": "paid"}, **named)


async def test_a_named_thread_takes_edits_and_lone_messages(sdk, upstream):
    upstream.answer(*map(chat_answer, "ABCDE"))
    server, client = await sdk(model(upstream))
    first = [user("ok"), {"role": "assistant", "content": "A"}]
    for messages in (first[:1], [*first, user("2")], [*first, user("2")], [*first, user("two")], first[:1]):
        await complete(client, False, *messages, extra_headers={"X-Thread-Id": "t"})
    view = await server.view()
    assert (texts(view), len(view["runs"][1]["variants"])) == (["ok", "A", "two", "D", "ok", "E"], 3)


async def test_an_app_that_adds_context_to_its_last_message_loses_no_answer(sdk, upstream):
    upstream.answer(*map(chat_answer, "ABCD"))
    _, client = await sdk(model(upstream))
    past = []
    for word, added, answer in zip("1234", ("", "+", "", "+"), "ABCD", strict=True):
        await complete(client, False, *past, user(word + added), extra_headers={"X-Thread-Id": "t"})
        past += [user(word), assistant(answer)]
    assert sent(upstream) == ["1", "A", "2+", "B", "3", "C", "4+"]


async def test_results_whose_run_failed_can_be_sent_again_but_not_changed(sdk, upstream):
    upstream.answer(calling(("c", "book", {"seat": 1})), sse(chunk(content="Half")), *map(chat_answer, "AB"))
    _, client = await sdk(model(upstream))
    named, (call, result) = {"extra_headers": {"X-Thread-Id": "t"}, "tools": TOOLS}, booked("c")
    await complete(client, False, user("go"), **named)
    with pytest.raises(openai.InternalServerError):
        await complete(client, False, user("go"), call, result, **named)
    with pytest.raises(openai.ConflictError):
        await complete(client, False, user("go"), call, result | {"content": "forged"}, **named)
    assert (await complete(client, False, user("go"), call, result, **named)).choices[0].message.content == "A"
    await complete(client, False, user("go"), call, result, assistant("A"), user("2"), **named)
    assert sent(upstream) == ["go", None, "done", "A", "2"]


@either_way
async def test_an_approval_and_a_tool_with_no_thread_named(sdk, upstream, stream):
    upstream.answer(calling(("c", "book", {"seat": 1})), chat_answer("Booked."))
    server, client = await sdk(model_agent(upstream, tools={"book": "ask"}))
    past = [user("go")]

    async def reply(content):
        (choice,) = (await complete(client, stream, *past, tools=TOOLS)).choices
        (call,) = choice.message.tool_calls
        assert choice.finish_reason == "tool_calls"
        past.extend([choice.message.to_dict(), {"role": "tool", "tool_call_id": call.id, "content": content}])
        return call.function.name, json.loads(call.function.arguments)

    name, question = await reply('{"approved": true}')
    assert (name, question["kind"], question["call"]) == (
        "ask_user",
        "approval",
        {"name": "book", "arguments": {"seat": 1}},
    )
    assert await reply("done") == ("book", {"seat": 1})
    assert (await complete(client, stream, *past)).choices[0].message.content == "Booked."
    assert len(await threads(server)) == 1
    await complete(client, stream, *past, {"role": "assistant", "content": "Booked."}, user("thanks"))
    assert sent(upstream) == ["go", None, "done", "Booked.", "thanks"]


@either_way
async def test_only_the_root_agents_words_come_and_never_interleaved(sdk, stream):
    class Busy:
        async def generate(self, request, writer):
            other = writer.fork()
            for lane, word in (
                (writer, "a"),
                (other, "x"),
                (writer.subagent("s"), "hidden"),
                (writer, "b"),
                (other, "y"),
            ):
                lane.text(word)
                await writer.outbox.drain()
            writer.answer(writer.call("own", executor="agent"), "hidden")
            writer.source("https://example.com", "Example")
            writer.ask(message="More?")

    _, client = await sdk(Busy())
    message = (await complete(client, stream, user("go"))).choices[0].message
    assert (message.content, [call.function.name for call in message.tool_calls]) == ("ab\n\nxy\n\nMore?", ["ask_user"])
    assert message.annotations[0].url_citation.url == "https://example.com"


@either_way
@pytest.mark.parametrize(
    ("body", "code"),
    [(sse(chunk(content="Half")), "upstream_truncated"), (calling(("c", "book", {})), "invalid_tool_call")],
)
async def test_a_failure_is_an_error_that_the_sdk_does_not_repeat(sdk, upstream, stream, body, code):
    upstream.answer(body)
    _, client = await sdk(model(upstream))
    with pytest.raises(openai.APIError) as raised:
        await complete(client, stream, user("go"), tools=TOOLS)
    assert (raised.value.code, len(upstream.exchanges)) == (code, 1)


async def test_a_discarded_attempt_is_an_error_live_and_absent_otherwise(sdk, upstream):
    server, client = await sdk(Remote(dialect="openai-chat", url=upstream.url))
    upstream.answer(sse(chunk(content="Half")), chat_answer("Whole."))
    with pytest.raises(openai.APIError, match="discarded"):
        await complete(client, True, user("go"), extra_headers={"X-Thread-Id": "t"})
    await server.events()
    assert texts(await server.view()) == ["go", "Whole."]
    upstream.answer(sse(chunk(content="Half")), chat_answer("Whole."))
    assert (await complete(client, False, user("go"))).choices[0].message.content == "Whole."


@either_way
@pytest.mark.parametrize("by", ["closing", "cancel"])
async def test_closing_cancels_and_a_cancel_is_an_error(sdk, upstream, stream, by):
    server, client = await sdk(model(upstream))
    asking = asyncio.create_task(complete(client, stream, user("go")))
    (exchange := await upstream.next()).say("Half")
    (head,) = await threads(server)
    await server.cancel(head["runId"], head["id"]) if by == "cancel" else asking.cancel()
    with pytest.raises(openai.APIError if by == "cancel" else asyncio.CancelledError):
        await asking
    await until(exchange.closed.is_set)
    assert (await server.events(head["id"]))[-1]["status"] == "cancelled"


async def test_null_is_the_same_as_absent(sdk, upstream):
    upstream.answer(chat_answer("A"))
    _, client = await sdk(model(upstream))
    part = dict.fromkeys(["refusal", "image_url", "file", "input_audio"]) | {"type": "text", "text": "hi"}
    await complete(client, False, dict.fromkeys(["name", "tool_calls", "tool_call_id"]) | user([part]))
    assert sent(upstream) == ["hi"]


async def test_models_are_agents(sdk):
    def saying(word):
        async def agent(_):
            return word

        return agent

    agents = {"default": saying("one"), "other": saying("two")}
    for path, listed, answer in (("", ["default", "other"], "two"), ("/agents/default", ["default"], "one")):
        _, client = await sdk(agents, path)
        assert [each.id async for each in client.models.list()] == listed
        assert (await client.models.retrieve("default")).id == "default"
        assert (await complete(client, False, user("hi"), model="other")).choices[0].message.content == answer
        with pytest.raises(openai.NotFoundError):
            await client.models.retrieve("nope")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"n": 2}, r"\$\.n"),
        ({"temperature": "hot"}, "temperature"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"messages": []}, "must end with"),
        ({"messages": [user([{"type": "file", "file": {"file_id": "f"}}])]}, "File ids"),
        ({"messages": [user("a"), {"role": "tool", "tool_call_id": "ask_user.x", "content": "1"}]}, "not one that"),
        ({"extra_headers": {"X-Thread-Id": "a/b"}}, "slashes"),
    ],
)
async def test_a_bad_request_is_named_and_stores_nothing(sdk, upstream, options, words):
    server, client = await sdk(model(upstream))
    with pytest.raises(openai.BadRequestError, match=words):
        await client.chat.completions.create(**{"model": "any", "messages": [user("hi")]} | options)
    assert await threads(server) == []


async def test_a_run_that_nobody_reads_is_cancelled_if_the_agent_says_so(host, upstream):
    server = await host(Agent(model(upstream), unread_timeout=0.1))
    async with server.live(thread="read"):
        read = await upstream.next()
        await server.post(thread="unread")
        await (await upstream.next()).closed.wait()
        assert not read.closed.is_set()
    await read.closed.wait()
    assert (await server.events("unread"))[-1]["status"] == "cancelled"


@pytest.mark.parametrize("id", ["", "call_0"])
async def test_earlier_calls_without_ids_of_their_own_keep_their_results(sdk, upstream, id):
    upstream.answer(chat_answer("ok"))
    _, client = await sdk(model(upstream))
    call = {"id": id, "type": "function", "function": {"name": "book", "arguments": "{}"}}
    results = [{"role": "tool", "tool_call_id": id, "content": seat} for seat in "12"]
    await complete(client, False, user("go"), {"role": "assistant", "tool_calls": [call, call]}, *results)
    assert sent(upstream) == ["go", None, "1", "2"]
