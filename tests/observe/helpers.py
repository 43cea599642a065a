import httpx
from prometheus_client.parser import text_string_to_metric_families

from runwire import Agent, Remote
from runwire.server.agents import Backend
from tests.support.streams import chunk, fragment, sse

MARKER = "ZEBRAWORD"
USAGE = {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 20}}


def calling(name="lookup", arguments='{"q":"owls"}', id="c1"):
    return sse(fragment(0, id, name, arguments), chunk("tool_calls"), USAGE, "[DONE]")


def saying(text="Done."):
    return sse(chunk(content=text), chunk("stop"), USAGE, "[DONE]")


def result(value="ok", id="c1", status="success"):
    return [{"kind": "toolResult", "toolCallId": id, "result": value, "status": status}]


def with_spare(upstream, *bodies, **settings):
    """An agent whose `main` begins a call and is cut off, and whose `spare` gives these answers."""
    left = list(bodies)

    async def script(exchange):
        if exchange.body["model"] == "big":
            exchange.end(sse(fragment(0, f"dead{len(upstream.exchanges)}", "erase", '{"all":')))
        else:
            exchange.end(left.pop(0))

    upstream.script = script
    main, spare = (Remote(dialect="openai-chat", url=upstream.url, model=m, retry_for=0) for m in ("big", "small"))
    backends = {"main": main, "spare": Backend(spare, price={"input": 1000, "output": 5000})}
    return Agent(backends, fallback=["spare"], **settings)


class Scrape:
    def __init__(self, response: httpx.Response):
        self.text = response.raise_for_status().text
        self.samples = [sample for family in text_string_to_metric_families(self.text) for sample in family.samples]

    def __call__(self, name, **labels):
        """The sum of the series that have these labels."""
        name = name if name.startswith("process_") else f"runwire_{name}"
        return sum(each.value for each in self.samples if each.name == name and labels.items() <= each.labels.items())


async def scrape(client, **options):
    return Scrape(await client.http.get("/metrics", **options))
