"""A request that is large enough to be worked on away from the event loop, and read back in several pages."""

from runwire import Agent, Remote
from tests.safety.access import served
from tests.store.test_payloads import image
from tests.support.gateway import said
from tests.support.logins import signed_in
from tests.support.streams import chat_answer


async def test_a_long_history_with_an_image_reaches_the_log_and_the_model_whole(tmp_path, upstream):
    texts, (data, url) = [f"Message {n}. {'Words. ' * 600}" for n in range(601)], image(1_500_000)
    messages = [{"id": f"m{n}", "role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    messages[0]["content"] = [
        {"type": "text", "text": texts[0]},
        {"type": "binary", "mimeType": "image/png", "url": url},
    ]
    upstream.answer(chat_answer("Done."))
    async with served({"default": Agent(Remote(dialect="openai-chat", url=upstream.url))}, tmp_path) as server:
        server.http.headers = signed_in("ada")
        for more in ([], [{"id": "next", "role": "user", "content": "And?"}]):
            body = {"threadId": "t", "runId": f"r{len(more)}", "messages": messages + more}
            assert "RUN_FINISHED" in (await server.http.post("/agents/default/ag-ui", json=body)).text
        first, *others = (message["content"] for message in upstream.exchanges[-1].body["messages"])
        assert (first[1]["image_url"]["url"], others) == (url, [*texts[1:], "Done.", "And?"])
        view, events = await server.view(limit=1000), await server.events()
        assert [text for _, text in said(view)] == [*texts, "Done.", "And?", "Done."]
        assert [event["seq"] for event in events] == list(range(1, view["seq"] + 1))
        hash = view["messages"][0]["blocks"][1]["payload"]["hash"]
        assert (await server.http.get(f"/v1/threads/t/payloads/{hash}")).content == data
