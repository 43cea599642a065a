"""One use of a LangChain tool, and where in the graph it is made."""

from contextlib import suppress
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, ToolException

from runwire.backends.langgraph.plain import plain
from runwire.model import jsontext
from runwire.model.rehearsal import RecordedCall


class NotRun(ToolException):
    """For a node's own code, which would take a refusal that was returned for the tool's result."""


class Call:
    def __init__(self, tool: BaseTool, given: Any, options: dict[str, Any]) -> None:
        """`options` are the keywords of `BaseTool.run`."""
        self.name = tool.name
        self.input = given
        self.options = options
        self.id: str | None = options.get("tool_call_id")
        self.runs = True
        self.result: Any = None
        self.place = ensure_config().get("configurable", {}) | (options.get("config") or {}).get("configurable", {})
        self.task: str = self.place.get("checkpoint_ns", "")
        self._tool = tool
        self.arguments = plain(self._own(given))

    def asked_for(self, messages_key: str) -> list[str]:
        """The ids of the model's newest calls that are like this one. A node may pass on the arguments alone."""
        with suppress(LookupError, TypeError, StopIteration):
            messages = self.place["__pregel_read"]([messages_key])[messages_key]
            newest = next(said for said in reversed(messages) if not isinstance(said, ToolMessage))
            made = getattr(newest, "tool_calls", ())
            return [call["id"] for call in made if (call["name"], call["args"]) == (self.name, self.arguments)]
        return []

    def edit(self, arguments: dict[str, Any]) -> None:
        """A person can neither set nor drop what the graph injects."""
        own, given = self._own(self.input), self.input if isinstance(self.input, dict) else {}
        self.arguments = self._own(arguments)
        self.input = self.arguments | {key: value for key, value in given.items() if key not in own}

    def give(self, result: Any) -> None:
        self.runs, self.result = False, result

    def refuse(self, words: str) -> None:
        if self.options.get("tool_call_id") is not None:
            self.give(ToolMessage(words, tool_call_id=self.id, name=self.name, status="error"))
        elif self.id:
            self.give(words)
        else:
            raise NotRun(words)

    def stand_in(self, given: RecordedCall) -> None:
        if given.status != "success":
            self.refuse(jsontext.as_text(given.result))
        elif self.options.get("tool_call_id") is not None:
            self.give(ToolMessage(jsontext.as_text(given.result), tool_call_id=self.id, name=self.name))
        else:
            self.give(jsontext.copy(given.result))

    def _own(self, given: Any) -> dict[str, Any]:
        """Without injected arguments, such as the state."""
        if isinstance(given, dict):
            return self._tool._filter_injected_args(given)
        return {next(iter(self._tool.args), "input"): given}
