"""The table in docs/limits.md has the code's figures."""

import re

import msgspec

from runwire.backends.transports import push
from runwire.dialects import framing, order
from runwire.model import jsontext, ledger, patches, request, schemas, selector, sizes, surfaces, writer
from runwire.model.a2ui import data
from runwire.protocols.native import Feedback
from runwire.runtime import labels, plan
from runwire.runtime.limits import Limits
from runwire.server import allowance, heads, http, streams, threads, websocket
from runwire.store.base import PAGE_BYTES
from tests.support.streams import ROOT

UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def bounds(kind):
    return [int(n) for n in re.findall(r"'max\w+': (\d+)", str(msgspec.json.schema(kind)))]


def test_every_figure_is_the_codes():
    rows = re.findall(r"^\| (.+?) \| (.*\d.*?) \| .+ \|$", (ROOT / "docs/limits.md").read_text(), re.MULTILINE)
    stated = {
        what.partition(":")[0].strip("`"): sorted(
            int(number.replace(",", "")) * UNITS[unit] for number, unit in re.findall(r"(\d[\d,]*) ?(.iB)?", limit)
        )
        for what, limit in rows
    }
    defaults = Limits()
    figures = {name: [value] for name, value in msgspec.structs.asdict(defaults).items()} | {
        "run_mib": [defaults.run_mib << 20],
        "requests_per_second": [defaults.requests_per_second, allowance.BURST_SECONDS],
        "A request's body": [http.MAX_BODY, sizes.MAX_VALUES],
        "A request's URL and headers": [heads.MAX_HEAD, heads.HEAD_SECONDS],
        "A request's tools, or its items of context": [plan.MAX_DECLARED],
        "Namespaces that one reader names": [selector.MAX_NAMESPACES],
        "Open at once in a run": [ledger.MAX_OPEN],
        "A slow body": [http.BODY_PATIENCE, http.SLOWEST_BODY],
        "All bodies that are still arriving, or waiting to be parsed": [http.MAX_ARRIVING, http.SMALL_BODY],
        "JSON nesting": [jsontext.MAX_DEPTH],
        "New input in one run": [plan._MAX_NEW_PARTS],
        "An id that a client chooses": bounds(request.Id),
        "A thread's title": bounds(request.Title),
        "A thread's metadata": [labels._MAX_METADATA],
        "Users that a thread is shared with": [max(bounds(threads.Share))],
        "Feedback": bounds(Feedback),
        "A page of messages or threads": bounds(threads.PageSize),
        "A WebSocket request": [websocket.MAX_MESSAGE],
        "Subscriptions on one WebSocket": [websocket.MAX_SUBSCRIPTIONS],
        "A stalled reader": [PAGE_BYTES, streams.STALLED_SWEEPS // 2],
        "One event from a backend": [framing.MAX_RECORD, sizes.MAX_VALUES],
        "That event's id": [order.MAX_ID],
        "Events that wait for a missing one": [order.WINDOW, framing.MAX_RECORD],
        "Pushed batches that wait for a missing one": [push.WINDOW, framing.MAX_RECORD],
        "A run's uncommitted output": [writer.FULL, writer._FULL_COUNT],
        "Subagent nesting": [writer.MAX_NESTING],
        "What a run's JSON patches copy": [patches.MAX_COPIED],
        "An A2UI data path": [data._MAX_STEPS],
        "Empty places that A2UI updates leave in lists": [data._MAX_GAP, data.MAX_GAPS],
        "What a run's A2UI messages cause to be drawn again": [surfaces.MAX_REDRAWN],
        "Checking a value against a [schema](tools.md)": [schemas.MOST_STEPS, schemas.MOST_SECONDS * 1000],
    }
    assert stated == {what: sorted(values) for what, values in figures.items()}
