"""Surfaces and actions, from an agent to a client and back."""

import json

from runwire import Agent
from runwire.backends.remote import Remote
from tests.model.test_surfaces import CHARTS, HELLO, PEOPLE, component, components, create, old_data, put
from tests.support.ag_ui import user
from tests.support.gateway import assert_problem
from tests.support.streams import ndjson

CLICK = {"name": "book", "surfaceId": "s", "sourceComponentId": "root", "context": {"seats": 2}}


async def tables(run):
    if run.action:
        await run.ui(create(), put("/booked", run.action.context["seats"]))
        await run.text(f"You chose {run.action.name}.")
    else:
        await run.ui(create(), components(HELLO))


def operations(messages):
    [activity] = [message for message in messages if message["role"] == "activity"]
    assert activity["activityType"] == "a2ui-surface"
    return activity["content"]["a2ui_operations"]


async def test_an_action_reaches_a_function(host):
    client = await host(tables)
    assert_problem(await client.post([{"kind": "action", **CLICK}]), 400, "unknown_surface")
    first = (await client.run())[0]["runId"]
    await client.run([{"kind": "action", **CLICK}])
    await client.events()
    surface = (await client.view())["surfaces"]["s"]
    assert (surface["components"], surface["data"]) == ({"root": HELLO}, {"booked": 2})
    assert (await client.view(run=first))["surfaces"]["s"]["data"] == {}


async def test_the_stock_client_acts_and_reloads(host, open_page):
    client = await host(tables)
    page = await open_page(client)
    await page.run(user("A table, please"))
    assert operations(page.messages) == [create(), components(HELLO)]
    await page.run(forwardedProps={"a2uiAction": {"userAction": CLICK}})
    assert operations(page.messages) == [create(), components(HELLO), put("/", {"booked": 2})]
    assert page.messages[-1]["content"] == "You chose book."

    reloaded = await open_page(client)
    await reloaded.run()
    assert operations(reloaded.messages) == operations(page.messages)
    await reloaded.run(forwardedProps={"a2uiAction": {"userAction": CLICK | {"context": {"seats": 3}}}})
    assert operations(reloaded.messages) == [create(), components(HELLO), put("/", {"booked": 3})]
    assert len((await client.view())["runs"]) == 3


async def test_what_the_catalog_refuses_never_reaches_a_reader(host):
    async def charts(run):
        await run.ui(create("charts"), components(component("Chart", points=["many"])))

    client = await host(Agent(charts, a2ui_catalogs=[CHARTS]))
    events = await client.run()
    assert events[-1]["error"]["code"] == "invalid_surface"
    assert "'points[0]'" in events[-1]["error"]["message"]
    assert "many" not in json.dumps(events)


async def test_a_remote_backend_in_the_old_version(host, upstream):
    upstream.answer(ndjson(*PEOPLE), ndjson(old_data({"name": "Bo"}, "/people/bob")))
    client = await host(Remote(dialect="a2ui", url=upstream.url, options={"version": "v0.8"}))
    await client.run("Who is there?")
    await client.run([{"kind": "action", **CLICK}])
    first, second = (exchange.body for exchange in upstream.exchanges)
    assert (first["text"], second["userAction"]) == ("Who is there?", CLICK)
    view = await client.view()
    assert view["surfaces"]["s"]["data"] == {"people": [{"name": "Ann"}, {"name": "Bo"}]}
    assert "valueString" not in json.dumps([view, await client.events()])
