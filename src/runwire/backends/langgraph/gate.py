"""Whether a graph's tool may run. Tools call this from any thread, so it writes nothing to the log."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from runwire.backends.langgraph.call import Call
from runwire.backends.langgraph.journal import Entry, Journal
from runwire.backends.langgraph.screen import Screen
from runwire.dialects.langgraph.replies import Refusals
from runwire.model import jsontext
from runwire.model.events import ToolEnding
from runwire.model.parts import forbidden
from runwire.model.rehearsal import Rehearsal
from runwire.model.request import Request


class Gate:
    def __init__(
        self,
        request: Request,
        thread: str,
        messages_key: str,
        refusals: Refusals,
        journal: Journal | None,
        screen: Screen,
    ) -> None:
        """Without a `journal`, nobody can be asked."""
        self.screen = screen
        self._request = request
        self._thread = thread
        self._messages_key = messages_key
        self._refusals = refusals
        self._journal = journal
        self._waiting = {call.backend_id for call in request.history.tool_calls if call.pending}
        self._claimed: set[tuple[str, str]] = set()
        self._lock = threading.Lock()

    @contextmanager
    def passing(self, tool: BaseTool, given: Any, options: dict[str, Any]) -> Iterator[Call]:
        """Gives a call that either `runs`, or has its result already. Raises to ask."""
        call = Call(tool, given, options)
        journal = self._journal if self._can_pause(call) else None
        with self._lock:
            call.id = call.id or self._claim(call)
            entry = journal.entry_for(call) if journal else None
        self._decide(call, entry)
        if journal and entry and call.runs:
            with journal.recording(call, entry):
                yield call
        else:
            yield call

    def has_waited(self, call: Call) -> bool:
        """As for an approval. Unless it is stored as running first, a crash would let that be used again."""
        return call.id is not None and call.id in self._waiting

    def _decide(self, call: Call, entry: Entry | None) -> None:
        rule = self._request.rule(call.name)
        if entry and entry.edited is not None:
            call.edit(entry.edited)
        if rule == "deny":
            self._refuse(call, "denied", forbidden(call.name))
        elif objection := self._request.objection(call.name, call.arguments):
            self._refuse(call, "failure", objection)
        elif entry and entry.refusal:
            self._refuse(call, "denied", entry.refusal)
        elif rule == "ask" and entry is None:
            self._refuse(call, "denied", f"The tool {call.name} needs approval, and the graph cannot pause here.")
        elif rule == "ask" and entry and not entry.approved:
            # Not `interrupt()`: it hands out answers in the order of asking, which parallel calls do not keep.
            question = {"type": "tool_approval", "name": call.name, "args": call.arguments, "tool_call_id": call.id}
            raise GraphInterrupt([Interrupt(question | {"description": f"Run {call.name}?"}, entry.id)])
        elif self._request.rehearsal:
            self._stand_in(call, self._request.rehearsal)

    def _stand_in(self, call: Call, rehearsal: Rehearsal) -> None:
        with self._lock:
            given = rehearsal.instead_of(call.name, call.arguments)
        if given and given.status != "success":
            self._refuse(call, given.status, jsontext.as_text(given.result))
        elif given:
            call.stand_in(given)

    def _refuse(self, call: Call, ending: ToolEnding, words: str) -> None:
        if call.id:
            self._refusals[call.name, call.id] = ending
        call.refuse(words)

    def _can_pause(self, call: Call) -> bool:
        """Not in a graph that a node runs on a thread of its own."""
        return bool(call.place.get("__pregel_checkpointer")) and call.place.get("thread_id") == self._thread

    def _claim(self, call: Call) -> str | None:
        ids = call.asked_for(self._messages_key)
        id = next((id for id in ids if (call.task, id) not in self._claimed), ids[-1] if ids else None)
        if id:
            self._claimed.add((call.task, id))
        return id
