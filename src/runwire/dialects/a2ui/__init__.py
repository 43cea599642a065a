"""A2UI messages as JSON lines. The format has no request, end marker or error of its own."""

from typing import Any, Literal

import msgspec

from runwire.dialects import failures
from runwire.dialects.base import Decoder, Dialect, HttpRequest, Options, Target
from runwire.dialects.framing import JsonLines
from runwire.dialects.mapped.history import refuse_attachments, spoken
from runwire.model import jsontext
from runwire.model.a2ui.base import KINDS, OLD_KINDS, VERSION
from runwire.model.request import Request

_KINDS = (*OLD_KINDS, *KINDS)  # in the order in which one line's several messages make sense


class A2uiOptions(Options):
    version: Literal["v0.8", "v0.9"] = "v0.9"  # of the actions that the backend is sent


class A2uiDecoder(Decoder):
    def feed(self, name: bytes, payload: bytes) -> None:
        if payload.strip() == b"[DONE]":
            self.ended = True
            return
        for message in _messages(jsontext.parse(payload, jsontext.ANY)):
            kinds = [kind for kind in _KINDS if message.get(kind) is not None]
            if not kinds and (name == b"error" or message.get("error")):
                raise failures.reported(payload)
            if not kinds and "version" in message:
                self.writer.ui(message)  # which says what is wrong with it
            for kind in kinds:
                self.writer.ui({"version": message.get("version"), kind: message[kind]})

    def body_ended(self) -> None:
        self.ended = True


def _messages(value: Any) -> list[dict[str, Any]]:
    """A record is one message, or a list of them, bare or in an object."""
    listed = value.get("messages", value) if isinstance(value, dict) else value
    return [item for item in (listed if isinstance(listed, list) else [value]) if isinstance(item, dict)]


def _recognises(name: bytes, value: dict[str, Any]) -> bool:
    return any(kind in message for message in _messages(value.get("[]", value)) for kind in _KINDS)


def _request(request: Request, target: Target) -> HttpRequest:
    refuse_attachments(request, "a2ui")
    messages = spoken(request)
    body: dict[str, Any] = {"threadId": request.thread_id, "runId": request.run_id, "messages": messages}
    given = {"text": request.text, "instructions": request.instructions, "params": request.params}
    given |= {"context": msgspec.to_builtins(request.context), "state": request.history.state}
    body |= {key: value for key, value in given.items() if value}
    if request.action:
        action = {key: value for key, value in msgspec.to_builtins(request.action).items() if key != "kind"}
        action.setdefault("context", {})
        is_old = target.options and target.options.version == "v0.8"
        body |= {"userAction": action} if is_old else {"version": VERSION, "action": action}
    return HttpRequest("", body)


DIALECT = Dialect(
    "a2ui", JsonLines, A2uiDecoder, _recognises, _request, options=A2uiOptions, takes_history=lambda options: "text"
)
