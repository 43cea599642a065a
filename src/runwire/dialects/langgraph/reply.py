"""One model's message, from its chunks or whole."""

from collections.abc import Callable
from typing import Any

from runwire.dialects.langgraph import content
from runwire.dialects.langgraph.earlier import Echo, mark
from runwire.dialects.langgraph.wire import CallPiece, Message
from runwire.model import jsontext
from runwire.model.events import MessageEnding
from runwire.model.parts import OpenCall
from runwire.model.writer import Writer


class Reply:
    def __init__(self, agent: Writer, task: str, id: str | None, echo: Echo | None) -> None:
        self.task = task
        self.ids = [id] if id else []
        self.text: Callable[[str], None] = self._first_text  # becomes the writer's own, once nothing is held back
        self.logged_as: str | None = None
        self._lane = agent.fork()
        self._echo = echo
        self._held: list[content.Piece] = []
        self._calls: dict[object, OpenCall] = {}  # by index
        self._newest: OpenCall | None = None

    def may_also_be(self, id: str) -> bool:
        """A provider's id may come on the first chunk alone. LangChain then gives the others one of its own."""
        return len(self.ids) == 1 and _is_langchains(id) and not _is_langchains(self.ids[0])

    def add(self, message: Message) -> None:
        for kind, said in content.pieces(message):
            if said:
                self._say(kind, said)
        if message.tool_call_chunks:
            calls = message.tool_call_chunks
        else:
            whole = [*(message.tool_calls or ()), *(message.invalid_tool_calls or ())]
            calls = [CallPiece(call.name, call.id, None, call.args) for call in whole]
        for call in calls:
            self._say("call", call)

    def end(self, status: MessageEnding = "complete", *, discarded: bool = False) -> None:
        if self._echo and status == "complete" and self._held and not self._echo.is_whole:
            self._stop_holding(self._echo)
        if discarded and self._lane.written and self.logged_as in self._lane.written:
            self._lane.written.remove(self.logged_as)
        renamed = [id for id in self.ids if id != self.logged_as]
        self._lane.end_message({"ids": renamed} if renamed else None, status, discarded=discarded)

    def _first_text(self, text: str) -> None:
        if text:
            self._say("text", text)

    def _say(self, kind: str, said: Any) -> None:
        if echo := self._echo:
            self._held.append((kind, said))
            if not echo.repeats(kind, said.id or None if kind == "call" else said):
                self._stop_holding(echo)
            return
        if kind == "call":
            self._call(said)
            return
        lane = self._begun()
        if isinstance(said, str):
            getattr(lane, kind)(said)
        elif kind == "source":
            lane.source(**said)
        else:
            lane.block("image" if kind == "image" else "file", **said).close()

    def _begun(self) -> Writer:
        if not self.logged_as:
            self.logged_as = self._lane.message(self.ids[0] if self.ids else None, {"task": mark(self.task)})
            self.text = self._lane.text
        return self._lane

    def _stop_holding(self, echo: Echo) -> None:
        """The node has said something else this time. After a restart, that takes the place of what it said first."""
        lane, held, self._held, self._echo = self._lane, self._held, [], None
        if echo.old.run_id == lane.outbox.run_id:
            for old in echo.calls:
                if call := lane.open_calls.get(old.id):
                    call.end("cancelled")
            lane.withdraw([echo.old.id], "server_restarted")
        for kind, said in held:
            self._say(kind, said)

    def _call(self, piece: CallPiece) -> None:
        call = self._newest if piece.index is None else self._calls.get(piece.index)
        if piece.name and (call is None or (piece.id != call.backend_id if piece.id else piece.index is None)):
            lane = self._begun()
            clients = lane.request and any(tool.name == piece.name for tool in lane.request.tools)
            call = self._calls[piece.index] = lane.call(piece.name, piece.id, "client" if clients else "agent")
        if call:  # a piece with no name before it belongs to a tool that the provider runs
            self._newest = call
            call.write(jsontext.as_text(piece.args))


def _is_langchains(id: str) -> bool:
    return id.startswith(("lc_run-", "run-"))
