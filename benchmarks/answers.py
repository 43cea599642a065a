"""Large and odd answers, each of a given size: as a backend's records, or as a function. Each ends with `END`."""

import asyncio
import json
import random

END = "That is the end."
ENGLISH = [" the", " tide", " turns", " at", " noon", ",", " and", " boats", " wait", " in", " harbour", "."]
CHINESE = ["潮水", "在", "中午", "转向", "午夜", "之后", "再次", "船只", "港口", "等待", "涨潮", "出海"]


def tokens(count, words=ENGLISH):
    return random.Random(count).choices(words, k=count)


def rows(size):
    """About `size` bytes of JSON."""
    return [{"id": n, "done": False, "title": f"Row {n} of the table", "tags": ["a", "b"]} for n in range(size // 75)]


def pieces(text):
    return [text[at : at + 20] for at in range(0, len(text), 20)]


def source_file(size):
    return {"path": "tides.py", "content": "".join(f'    print("tide", {n:7})\n' for n in range(size // 30))}


def event(type, **fields):
    return {"type": type, **fields}


def said(id, deltas, **tag):
    yield event("TEXT_MESSAGE_START", messageId=id, role="assistant", **tag)
    yield from (event("TEXT_MESSAGE_CONTENT", messageId=id, delta=delta, **tag) for delta in deltas)
    yield event("TEXT_MESSAGE_END", messageId=id, **tag)


def called(id, arguments, result="Done"):
    yield event("TOOL_CALL_START", toolCallId=id, toolCallName="write")
    yield from (event("TOOL_CALL_ARGS", toolCallId=id, delta=piece) for piece in pieces(json.dumps(arguments)))
    yield event("TOOL_CALL_END", toolCallId=id)
    yield event("TOOL_CALL_RESULT", toolCallId=id, messageId=f"of-{id}", content=result)


def patched(size):
    yield event("STATE_SNAPSHOT", snapshot={"rows": rows(size)})
    for n in range(1000):
        yield event("STATE_DELTA", delta=[{"op": "replace", "path": f"/rows/{n}/done", "value": True}])


def versions(size):
    """One state, as a row changes and another is put in front."""
    state = {"rows": rows(size)}
    for n in range(10):
        state["rows"][n * 7]["done"] = True
        state["rows"].insert(0, {"id": -n, "title": "New"})
        yield state


def ag_ui(events):
    ids = {"threadId": "t", "runId": "r"}
    whole = [event("RUN_STARTED", **ids), *events, *said("last", [END]), event("RUN_FINISHED", **ids)]
    return [f"data: {json.dumps(each, ensure_ascii=False)}\n\n".encode() for each in whole]


def each(make):
    return lambda count: (record for n in range(count) for record in make(n))


# By name: the usual size, and what an AG-UI backend sends.
RECORDS = {
    "an argument of 1 MB, a file": (100_000, lambda size: called("c", source_file(size))),
    "an argument of 1 MB, a table": (100_000, lambda size: called("c", {"rows": rows(size)})),
    "a result of 10 MB": (1_000_000, lambda size: called("c", {}, json.dumps(source_file(size)))),
    "200,000 tokens of English": (20_000, lambda count: said("m", tokens(count))),
    "200,000 tokens of Chinese": (20_000, lambda count: said("m", tokens(count, CHINESE))),
    "3,000 calls": (300, each(lambda n: called(f"c{n}", {"n": n}))),
    "3,000 messages": (300, each(lambda n: said(f"m{n}", [" Hello", " there"]))),
    "20,000 custom events": (2000, each(lambda n: [event("CUSTOM", name="tick", value={"n": n})])),
    "a state of 1 MB, patched": (100_000, patched),
    "a state of 1 MB, sent whole": (
        100_000,
        lambda size: (event("STATE_SNAPSHOT", snapshot=json.loads(json.dumps(state))) for state in versions(size)),
    ),
}


async def talk(run):
    for token in tokens(20):
        await run.text(token)


async def at_once(run, count):
    await asyncio.gather(*(run.subagent("talker", talk) for _ in range(count)))


async def in_turn(run, count):
    for _ in range(count):
        await run.subagent("talker", talk)


async def set_whole(run, size):
    for state in versions(size):
        await run.set_state(state)


# By name: the usual size, and the function.
FUNCTIONS = {
    "1,000 subagents at once": (100, at_once),
    "1,000 subagents in turn": (100, in_turn),
    "a state of 1 MB, set whole": (100_000, set_whole),
}


async def function(run):
    name, size = json.loads(run.input)
    await FUNCTIONS[name][1](run, size)
    await run.text(END)
