"""Peer: a long conversation in LangGraph's SqliteSaver, set up to take the least room. It keeps no deltas or times."""

import statistics
import time
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.graph.message import _messages_delta_reducer

THREAD = {"configurable": {"thread_id": "long"}}


class State(TypedDict):
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer, snapshot_frequency=10**9)]


def measure(path, turns):
    """The file's bytes, and the median seconds of a load on a new connection."""
    texts, loads = [text for user, deltas in turns for text in (user, "".join(deltas))], []
    builder = StateGraph(State).add_edge(START, "model")
    builder.add_node("model", lambda state: {"messages": [AIMessage(texts[len(state["messages"])])]})
    with SqliteSaver.from_conn_string(str(path)) as saver:
        graph = builder.compile(checkpointer=saver)
        for user in texts[::2]:
            graph.invoke({"messages": [HumanMessage(user)]}, THREAD, durability="exit")
        saver.conn.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    for _ in range(9):
        with SqliteSaver.from_conn_string(str(path)) as saver:
            graph, began = builder.compile(checkpointer=saver), time.perf_counter()
            messages = graph.get_state(THREAD).values["messages"]
            loads.append(time.perf_counter() - began)
        assert [message.content for message in messages] == texts
    return path.stat().st_size, statistics.median(loads)
