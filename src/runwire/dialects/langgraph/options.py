"""The options that a LangGraph server and a graph in the process share."""

from runwire.dialects.base import Options


class GraphOptions(Options):
    messages_key: str = "messages"  # where the graph's input takes the conversation
    shown_state: tuple[str, ...] = ()  # keys of the state that go into the log
    client_state: tuple[str, ...] = ()  # keys of the thread's state that go into the graph's input

    def shows(self, key: str) -> bool:
        """A client that could not see a key that it sets would send its stale copy back over the graph's."""
        return key != self.messages_key and (key in self.shown_state or key in self.client_state)
