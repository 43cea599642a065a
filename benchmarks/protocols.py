"""The server's CPU time for a token in each frontend protocol, from an OpenAI Chat backend."""

from functools import partial

from benchmarks import chats
from benchmarks.server import agent, serving
from benchmarks.talker import talking

CHATS = {
    "AG-UI": chats.ag_ui,
    "Native": chats.native,
    "WebSocket": chats.websocket,
    "Vercel": chats.vercel,
    "CopilotKit": chats.copilotkit,
    "LangGraph's run stream": chats.langgraph_run,
    "LangGraph's channels": chats.langgraph_channels,
    "OpenAI": chats.openai,
}


async def figures():
    with talking() as url:
        async with serving(agent("default", url)) as server:
            subjects = {name: partial(chats.cpu_seconds, server, chat=chat) for name, chat in CHATS.items()}
            async for figure in chats.compare(subjects):
                yield figure
