"""Titles, metadata, lists, feedback and the queue."""

import asyncio

from tests.conversations.helpers import model, texts
from tests.support.gateway import assert_problem, command
from tests.support.streams import chat_answer


async def echo(run):
    if run.input == "ask":
        await run.ask("Well?")
    return run.input


async def listed(client, **query):
    return [head["id"] for head in (await client.http.get("/v1/threads", params=query)).json()["threads"]]


async def test_a_thread_has_a_title_and_metadata(host, tmp_path):
    client = await host(echo)
    await client.run("  Plan\na trip " + "to Oslo " * 20, metadata={"project": "travel", "draft": True})
    await client.run("More")
    view = await client.view()
    assert (view["title"][:19], len(view["title"])) == ("Plan a trip to Oslo", 80)
    change = {"title": "Secret-title", "metadata": {"draft": None, "tags": ["a"]}}
    for _ in range(2):
        assert (await client.http.patch("/v1/threads/t", json=change)).status_code == 204
    assert [event["type"] for event in await client.events()].count("thread.updated") == 2
    too_large = {"metadata": {"a": "x" * 20_000}}
    assert_problem(await client.http.patch("/v1/threads/t", json=too_large), 413, "metadata_too_large")
    assert_problem(await client.post(**too_large), 413, "metadata_too_large")
    assert_problem(await client.http.patch("/v1/threads/other", json=change), 404, "unknown_thread")
    exported = command("export", "--store", tmp_path / "hosted-0.db", "t").stdout
    command("import", "--store", tmp_path / "hosted-1.db", "-", stdin=exported.encode())
    for server in (client, await host(echo)):
        (head,) = (await server.http.get("/v1/threads")).json()["threads"]
        assert (head["title"], head["metadata"]) == ("Secret-title", {"project": "travel", "tags": ["a"]})
    await client.http.delete("/v1/threads/t")
    assert not [file for file in tmp_path.glob("hosted-0.db*") if b"Secret-title" in file.read_bytes()]


async def test_lists_are_filtered(host):
    async def identify(request):
        return request.headers.get("user", "ada")

    client = await host({"default": echo, "other": echo}, identify)
    await client.run("hi", "a", metadata={"project": "x", "n": 7, "on": True, "a.b'": "%"})
    await client.run("ask", "b", metadata={"project": "x", "n": 8})
    await client.run("ask", "c", agent="other")
    await client.http.post("/v1/threads/d/runs", json={"input": "hi", "metadata": {"n": 7}}, headers={"user": "bob"})
    for query, expected in [
        ({"agent": "other"}, "c"),
        ({"status": "complete"}, "a"),
        ({"asking": True}, "cb"),
        ({"asking": False}, "a"),
        ({"metadata.project": "x"}, "ba"),
        ({"metadata.project": "x", "asking": True}, "b"),
        ({"metadata.n": 7, "metadata.on": "true", "metadata.a.b'": "%"}, "a"),
        ({"metadata.project": "%"}, ""),
    ]:
        assert await listed(client, **query) == list(expected), query
    cursor = (await client.http.get("/v1/threads?asking=true&limit=1")).json()["cursor"]
    assert await listed(client, asking=True, cursor=cursor) == ["b"]
    for query in ("status=done", "metadata=x", "metadata=x&metadata.a=b", "limit.a=1", "colour.a=b"):
        assert_problem(await client.http.get(f"/v1/threads?{query}"), 400, "invalid_query")


async def test_feedback_can_change_and_stays_with_its_message(host):
    client = await host(echo)
    await client.run(runId="r")
    message = (await client.view())["messages"][-1]["id"]
    await client.settled(await client.retry("r", fromMessageId=message))

    async def give(**body):
        response = await client.http.post("/v1/threads/t/feedback", json={"messageId": message} | body)
        return response.status_code, (await client.view())["messages"][1].get("feedback")

    assert await give(score=-1, comment="No", tags=["rude"]) == (204, {"score": -1, "comment": "No", "tags": ["rude"]})
    assert await give(score=1) == (204, {"score": 1})
    assert await give(score=0) == await give() == (400, {"score": 1})
    assert await give(score=None) == (204, None)
    assert {(e["runId"], e["backend"]) for e in await client.events() if e["channel"] == "feedback"} == {
        ("r", "default")
    }


async def test_queued_messages_run_in_order_each_after_the_last(host, upstream):
    client = await host(model(upstream))
    await client.post("0")
    first, queued = await upstream.next(), []
    for n in range(1, 13):
        queued.append(asyncio.create_task(client.post(str(n), ifBusy="queue")))
        await asyncio.sleep(0.05)
    upstream.answer(chat_answer("ok"))
    first.finish("ok")
    view = await client.settled((await asyncio.gather(*queued))[-1])
    assert texts(view) == [text for n in range(13) for text in (str(n), "ok")]
