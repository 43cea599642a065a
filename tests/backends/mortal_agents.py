"""Agents for a server that is killed. Each side effect is a line in the file `effects`."""

import asyncio
import json
from pathlib import Path

from pydantic_ai import Agent, RunContext
from pydantic_ai import messages as ai
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from runwire import ToolError
from runwire.backends.pydantic_ai import delegate


def effect(name: str) -> str:
    with Path("effects").open("a") as file:
        file.write(f"{name}\n")
    return f"{name} done"


async def hang() -> None:
    effect("hang")
    await asyncio.Event().wait()


async def worker(run):
    await run.patch_state({"op": "add", "path": "/steps", "value": [*run.state.get("steps", []), "begun"]})
    await run.text(await run.call(effect, name="inner"))
    try:
        await run.call(hang)
    except ToolError:
        return f"cut after {run.state['steps']}"


async def function(run):
    await run.text("Start. ")
    first = await run.call(effect, name="outer")
    await run.text("Delegating. ")
    return f"{first}, {await run.subagent('worker', worker, input='Work')}."


async def guarded(run):
    return await run.call(effect, name="guarded")


def model(*turns):
    """It makes one of these calls for each response so far, and then says what it was told."""

    async def stream(messages, _):
        results = [part for message in messages for part in message.parts if isinstance(part, ai.ToolReturnPart)]
        if len(results) < len(turns):
            name, arguments = turns[len(results)]
            yield {0: DeltaToolCall(name, json.dumps(arguments), tool_call_id=f"c{len(results)}")}
        else:
            yield " | ".join(f"{part.outcome}: {part.content}" for part in results)

    return FunctionModel(stream_function=stream)


hanging = Agent(model(("effect", {"name": "first"}), ("hang", {})), tools=[effect, hang])
child = Agent(model(("effect", {"name": "look"}), ("burn", {})), tools=[effect], name="child")
delegating = Agent(model(("work", {})))


@child.tool_plain(requires_approval=True)
def burn() -> str:
    return effect("burn")


@delegating.tool
async def work(ctx: RunContext) -> str:
    return (await delegate(ctx, child, "Tidy up")).output
