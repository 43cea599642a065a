"""Tool calls and their results, from whichever of their parts a format has."""

from collections.abc import Callable
from typing import Any

from runwire.dialects.mapped.paths import text_of
from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.parts import OpenCall
from runwire.model.writer import Writer


class Calls:
    def __init__(self, writer: Writer, before_call: Callable[[], None]) -> None:
        self._writer = writer
        self._before_call = before_call
        self._clients = {tool.name for tool in writer.request.tools} if writer.request else set()
        self._by_id: dict[str | None, OpenCall] = {}
        self._by_index: dict[str | None, OpenCall] = {}
        self._begun: set[OpenCall] = set()
        self._latest: OpenCall | None = None

    def tool(self, found: dict[str, Any]) -> None:
        id, index, name = (text_of(found.get(key)) or None for key in ("id", "index", "name"))
        whole, delta = _arguments(found.get("arguments")), text_of(found.get("arguments_delta"))
        call = self._by_id.get(id) if id else self._by_index.get(index) if index else self._latest
        if name and not (call and _continues(call, name, whole, is_named=bool(id or index), is_piece=bool(delta))):
            call = self._begin(name, id, found.get("client", False))
        if call is None:
            if whole or delta:
                raise RunFailure("upstream_malformed", "The backend sent arguments for a call that has no name.")
            return
        self._by_index[index] = self._latest = call
        call.write(delta or "")
        if whole and call.block:
            if whole.startswith(so_far := call.text):
                call.write(whole[len(so_far) :])
            call.settle()

    def result(self, found: dict[str, Any]) -> None:
        id, name = (text_of(found.get(key)) or None for key in ("id", "name"))
        if id:
            call = self._by_id.get(id)
        else:
            call = next((call for call in self._waiting() if name in (None, call.name)), None)
        if call is None and name:
            call = self._begin(name, id, False)
        if call:
            value, error = found.get("value"), found.get("error")
            result = error if error and (value is None or error is not True) else value
            self._writer.answer(call, result, "failure" if error else "success")

    def assume_done(self) -> None:
        """For a format that tells of calls but never of their results."""
        for call in self._waiting():
            if call.executor == "agent":
                self._writer.answer(call)

    def _waiting(self) -> list[OpenCall]:
        return [call for call in self._writer.open_calls.values() if call in self._begun]

    def _begin(self, name: str, id: str | None, is_clients: bool) -> OpenCall:
        self._before_call()
        call = self._writer.call(name, id, "client" if is_clients or name in self._clients else "agent")
        self._by_id[id] = call
        self._begun.add(call)
        return call


def _continues(call: OpenCall, name: str, whole: str | None, *, is_named: bool, is_piece: bool) -> bool:
    """Whether an event with a tool's name is more of a known call, or a repeat of it, rather than a new one."""
    if name != call.name:
        return False
    if call.block:
        return is_named or is_piece or bool(whole)
    return is_named and not is_piece and whole in (None, call.text or "{}")


def _arguments(value: Any) -> str | None:
    if value is None or value == "":
        return None
    if isinstance(value, str) and value.lstrip().startswith("{"):
        return value
    return jsontext.dumps(value if isinstance(value, dict) else {"input": value})
