"""The options that a LangGraph server and a graph in the process share."""

from runwire.dialects.base import Options


class GraphOptions(Options):
    messages_key: str = "messages"  # where the graph's input takes the conversation
    hidden_state: tuple[str, ...] = ()  # keys of the state that are kept out of the log
    client_state: tuple[str, ...] = ()  # keys of the thread's state that go into the graph's input
