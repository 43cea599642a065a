"""Answers that arrive faster than they are decoded, or that are large beside what they change."""

import asyncio
import json

import pytest

from runwire import Remote, Runwire
from runwire.model import events as ev
from runwire.model.mirror import Mirror, empty_view
from runwire.model.selector import Selector
from tests.support.gateway import text_of
from tests.support.hosting import hosting
from tests.support.upstream import Upstream

WORDS = [f" word{n}" for n in range(8000)]


@pytest.mark.parametrize("is_cut", [False, True])
async def test_all_of_a_burst_is_kept_however_its_connection_ends(tmp_path, is_cut):
    async def script(exchange):
        exchange.say(*WORDS)
        exchange.cut() if is_cut else exchange.finish()

    async with Upstream() as upstream:
        upstream.script = script
        backend = Remote(dialect="openai-chat", url=upstream.url, model="m", retry_for=0)
        async with hosting(Runwire(backend, identify=None, store=tmp_path / "a.db")) as client:
            for thread in "ab":  # the second may get the first one's connection
                events = await client.run("?", thread)
                assert text_of(events) == "?" + "".join(WORDS)
                assert events[-1]["status"] == ("failed" if is_cut else "complete")


async def test_subagents_that_wait_their_turn_to_begin_still_run_at_once(tmp_path):
    everyone = asyncio.Barrier(300)

    async def helper(run, n):
        await run.text("Here")
        await everyone.wait()
        return n

    async def agent(run):
        await run.set_state(await asyncio.gather(*(run.subagent("helper", helper, n) for n in range(300))))

    async with hosting(Runwire(agent, identify=None, store=tmp_path / "a.db")) as client:
        assert (await client.settled(await client.post()))["state"] == list(range(300))


def patch(seq, op, path, namespace=(), **fields):
    return ev.StatePatched(patch=[{"op": op, "path": path, **fields}], seq=seq, namespace=namespace)


@pytest.mark.parametrize(("size", "seqs"), [(10, [1, 2, 3, 4, 5, 6]), (300_000, [1, 2, 4, 6])])
def test_a_reader_of_values_skips_only_large_versions_and_never_the_newest(size, seqs):
    events = [patch(1, "add", "/text", value="x" * size)]
    events += [patch(seq, "add", "/n", ("sub:1",) * (seq > 4), value=seq) for seq in range(2, 7)]
    snapshots = Selector.parse("values").select(events)
    assert [snapshot.seq for snapshot in snapshots] == seqs
    assert all(snapshot.state["n"] == snapshot.seq for snapshot in snapshots[1:])


def test_later_patches_change_no_view_that_the_client_has_given():
    mirror, views = Mirror(empty_view()), []
    for event in [
        patch(1, "add", "/rows", value=[{"a": [1]}, {"a": [2]}]),
        patch(2, "add", "/rows/-", value={"a": []}),
        patch(3, "move", "/rows/1/a/0", **{"from": "/rows/0"}),
        patch(4, "copy", "/rows/0/b", **{"from": "/rows/1"}),
        patch(5, "remove", "/rows/0/b/a/0/a"),
    ]:
        mirror.follow(event)
        views.append((state := mirror.view().state, json.dumps(state)))
    assert all(json.dumps(state) == text for state, text in views)
    assert state == {"rows": [{"a": [2], "b": {"a": [{}]}}, {"a": [{"a": [1]}]}]}


def test_a_move_shares_with_the_view_before_what_it_does_not_touch():
    mirror = Mirror(empty_view())
    mirror.follow(patch(1, "replace", "", value={"rows": [1, 2], "rest": [{}]}))
    before = mirror.view().state
    mirror.follow(patch(2, "move", "/rows/1", **{"from": "/rows/0"}))
    after = mirror.view().state
    assert (before["rows"], after["rows"]) == ([1, 2], [2, 1])
    assert after["rest"] is before["rest"]


def test_a_view_shows_progress_that_changes_only_in_type():
    mirror = Mirror(empty_view())
    mirror.apply(ev.ToolStarted(tool_call_id="c", name="search", message_id="m"))
    for progress in (1, True):
        mirror.apply(ev.ToolRunning("c", progress))
        assert mirror.view().tool_calls[0].progress is progress
