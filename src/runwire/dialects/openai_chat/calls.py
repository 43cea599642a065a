"""Putting tool calls together from fragments, whose indexes, ids and names may be missing, repeated or altered."""

from dataclasses import dataclass, field

import msgspec

from runwire.dialects.framing import check_size
from runwire.dialects.openai_chat.wire import Fragment, Function
from runwire.model import jsontext
from runwire.model.parts import OpenCall
from runwire.model.writer import Writer

_MOST_CHECKS = 64  # that find a call's arguments unfinished. Each reads them from their start


@dataclass
class _Call:
    id: str | None = None
    name: str | None = None
    parts: list[str] = field(default_factory=list)
    length: int = 0
    checks: int = 0
    open: OpenCall | None = None

    def is_whole(self) -> bool:
        if not self.parts or not self.parts[-1].rstrip().endswith("}") or self.checks == _MOST_CHECKS:
            return False
        try:
            jsontext.parse_storable("".join(self.parts), jsontext.ANY)
        except msgspec.DecodeError:
            self.checks += 1
            return False
        return True


class Calls:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._at_index: dict[int | None, _Call] = {}
        self._with_id: dict[str | None, _Call] = {}
        self._latest: _Call | None = None
        self._unnamed = 0  # characters of arguments that came before their call's name

    def add(self, fragment: Fragment) -> None:
        function = fragment.function or Function()
        id, arguments = str(fragment.id) if fragment.id else None, jsontext.as_text(function.arguments)
        call = self._continued_by(fragment.index, id, function.name, arguments) or _Call()
        was_named = call.name is not None
        if call is not self._latest:
            self.flush()
        call.id, call.name = call.id or id, call.name or function.name or None
        self._latest = self._at_index[fragment.index] = self._with_id[call.id] = call
        if arguments and not _repeats(call, arguments):
            call.parts.append(arguments)
            call.length += len(arguments)
            if call.open:
                call.open.write(arguments)
            elif not call.name:
                self._unnamed += len(arguments)
                check_size(self._unnamed)
        if call.id or was_named or fragment.extra_content:  # otherwise its id may be one fragment behind
            self.flush()
        if call.open and fragment.extra_content:
            call.open.private = {"extra_content": fragment.extra_content}

    def flush(self) -> None:
        """Announce the latest call, once it has a name."""
        call = self._latest
        if call and call.name and call.open is None:
            call.open = self._writer.call(call.name, call.id)
            call.open.write("".join(call.parts))

    def _continued_by(self, index: int | None, id: str | None, name: str | None, arguments: str) -> _Call | None:
        call = self._at_index.get(index)
        fresh_index = call is None and index is not None
        if id in self._with_id and id and (call is None or call.id != id):
            call = self._with_id[id]
        call = call or self._latest
        start = arguments.lstrip()[:1]
        if call is None or (start not in ("", "{") and not fresh_index):  # no call's arguments can begin like that
            return call
        if fresh_index and (name or (call.id != id if id else start == "{" and call.is_whole())):
            return None
        if not name or call.name is None:
            return call
        if (id != call.id) if id and call.id else (name != call.name):
            return None
        is_second = start == "{" and call.is_whole() and not (id and _repeats(call, arguments))
        return None if is_second else call


def _repeats(call: _Call, arguments: str) -> bool:
    """Some servers close a call by sending all of its arguments again."""
    return len(arguments) == call.length and arguments == "".join(call.parts) and call.is_whole()
