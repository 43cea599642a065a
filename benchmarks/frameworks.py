"""An agent of each kind that runs in the server's process, and three ways to serve it under uvicorn."""

import os
import socket

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import Response

from benchmarks.talker import Answer
from runwire import Runwire
from tests.support.streams import sse


async def tokens(question):
    answer = Answer.asked_in(question)
    async for some in answer.paced(answer.tokens):
        for token in some:
            yield token


def function(_):
    async def agent(run):
        async for token in tokens(run.input):
            await run.text(token)

    return agent, tokens


def langgraph(app):
    """Returns the agent, and a way to stream it bare. `app` gets the framework's own AG-UI route."""
    from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessageChunk
    from langchain_core.outputs import ChatGenerationChunk
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph

    class Stub(BaseChatModel):
        _llm_type = property(lambda _: "stub")

        def _generate(self, *_, **__):
            raise NotImplementedError

        async def _astream(self, messages, *_, **__):
            async for token in tokens(messages[-1].text):
                yield ChatGenerationChunk(message=AIMessageChunk(token))

    async def answer(state):
        return {"messages": [await Stub().ainvoke(state["messages"])]}

    async def bare(question):
        config = {"configurable": {"thread_id": os.urandom(8).hex()}}
        async for chunk, _ in graph.astream({"messages": [("user", question)]}, config, stream_mode="messages"):
            yield chunk.content

    graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile(checkpointer=InMemorySaver())
    add_langgraph_fastapi_endpoint(app, LangGraphAgent(name="default", graph=graph), "/agents/own/ag-ui")
    return graph, bare


def pydantic_ai(app):
    from pydantic_ai import Agent
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.ui.ag_ui import AGUIAdapter

    agent = Agent(FunctionModel(stream_function=lambda messages, _: tokens(str(messages[-1].parts[-1].content))))

    @app.post("/agents/own/ag-ui")
    async def own(request: Request):
        return await AGUIAdapter.dispatch_request(request, agent=agent)

    async def bare(question):
        async with agent.run_stream(question) as result:
            async for text in result.stream_text(delta=True, debounce_by=None):
                yield text

    return agent, bare


def serve(pipe, framework):
    """The agent `default` is runwire's, `own` the framework's, and `bare` sends nothing until the answer is whole."""
    os.environ |= {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}
    app = FastAPI(lifespan=lambda app: wire.lifespan(app))
    agent, bare = framework(app)

    @app.post("/agents/bare/ag-ui")
    async def whole(body: dict):
        text = "".join([token async for token in bare(body["messages"][-1]["content"])])
        return Response(sse({"type": "TEXT_MESSAGE_CONTENT", "delta": text}))

    wire = Runwire(agent, identify=None, store=pipe.recv())
    app.mount("/", wire)
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    pipe.send((os.getpid(), f"http://127.0.0.1:{listener.getsockname()[1]}"))
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
