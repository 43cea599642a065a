import base64
import re
from typing import Any

from runwire.dialects.anthropic import results
from runwire.dialects.anthropic.wire import Json
from runwire.dialects.base import HttpRequest
from runwire.dialects.prompt import Piece, Prompt, Turn, schema_of, unsupported

VERSION = "2023-06-01"  # its successor refuses `temperature` and `top_p`, and not every host has it
MAX_TOKENS = 16384  # the API has no default, and thinking counts against it

_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_TEXTUAL = re.compile(r"text/|application/(.*\+)?(json|xml|yaml)$")
_THINKING = ("thinking", "redacted_thinking")


def authorise(key: str) -> dict[str, str]:
    return {"x-api-key": key}


def build(prompt: Prompt) -> HttpRequest:
    history = _History(prompt.turns)
    body: dict[str, Any] = {"messages": history.messages, "max_tokens": MAX_TOKENS, "stream": True}
    body |= prompt.sampling_as("temperature", "top_p", "max_tokens", "stop_sequences")
    if prompt.model:
        body["model"] = prompt.model
    if prompt.instructions and prompt.instructions.strip():
        body["system"] = prompt.instructions
    if prompt.tools:  # calls in the history need no declaration
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": schema_of(tool)}
            for tool in prompt.tools
        ]
    if history.container:
        body["container"] = history.container
    return HttpRequest("/v1/messages", body, {"anthropic-version": VERSION})


class _History:
    def __init__(self, turns: list[Turn]) -> None:
        self.messages: list[Json] = []
        self.container: str | None = None
        self._ids: dict[str, str] = {}  # what each call that was sent is now called
        self._taken: set[str] = set()
        self._answered = {id(piece.call) for turn in turns for piece in turn.of("toolResult") if piece.private}
        self._paused = False
        # A provider's call may lack its result only while the provider can still carry on with it.
        breaks = [at for at, turn in enumerate(turns) if turn.role != "tool" and not turn.own]
        for at, turn in enumerate(turns):
            if turn.role == "assistant":
                self._add("assistant", self._assistant(turn, resumable=not breaks or at > breaks[-1]))
                if self._paused:  # otherwise the container may have expired, which fails the request
                    self.container = turn.private.get("container", self.container)
            elif turn.role == "tool":
                self._add("user", [self._result(piece) for piece in turn.pieces if piece.call.id in self._ids])
            else:
                self._add("user", [_input(piece) for piece in turn.pieces])
        if not self.messages or self.messages[0]["role"] != "user":
            self.messages.insert(0, {"role": "user", "content": [_text("Begin.")]})
        last = self.messages[-1]
        if last["role"] == "assistant" and last["content"][-1]["type"] == "text":
            self._add("user", [_text("Continue.")])  # newer models refuse to complete an assistant's text

    def _add(self, role: str, blocks: list[Json]) -> None:
        if self.messages and self.messages[-1]["role"] == role:
            self.messages[-1]["content"] += blocks
        elif blocks:
            self.messages.append({"role": role, "content": blocks})

    def _assistant(self, turn: Turn, resumable: bool) -> list[Json]:
        # Of a model that declined, only the text and the tools that ran may go back.
        handover = max((at for at, piece in enumerate(turn.pieces) if _is(piece, "fallback")), default=0)
        blocks: list[Json] = []
        for at, piece in enumerate(turn.pieces):
            declined = at < handover
            if piece.kind == "text":
                _add_text(blocks, piece)
            elif piece.kind == "toolCall":
                blocks += self._call(piece, declined, resumable)
            elif piece.kind == "toolResult":
                if piece.private and piece.call.id in self._ids:
                    blocks.append(self._linked(results.rebuild(piece)) | {"tool_use_id": self._ids[piece.call.id]})
            elif declined and (piece.kind == "reasoning" or _is(piece, "connector_text")):
                continue
            elif signature := piece.private.get("signature"):
                blocks.append({"type": "thinking", "thinking": piece.text, "signature": signature})
            elif "block" in piece.private:
                blocks.append(piece.private["block"])
        while blocks and blocks[-1]["type"] in (*_THINKING, "fallback"):
            blocks.pop()
        return blocks

    def _call(self, piece: Piece, declined: bool, resumable: bool) -> list[Json]:
        call = piece.call
        self._ids.pop(call.id, None)
        if call.executor == "client" and declined:
            return []
        if call.executor == "provider" and id(call) not in self._answered:
            if declined or not resumable:
                return []
            self._paused = True
        # Ids must differ across the whole request, though some servers reuse theirs from turn to turn.
        unique = f"{call.id}_{len(self._taken)}" if call.id in self._taken else call.id
        self._ids[call.id] = unique
        self._taken.add(unique)
        block = {"type": "tool_use", "id": unique, "name": call.name, "input": call.arguments}
        return [self._linked(block | piece.private.get("block", {}))]

    def _linked(self, block: Json) -> Json:
        """A block may name the code that called it only if that code is sent too."""
        caller = block.get("caller")
        if not isinstance(caller, dict) or "tool_id" not in caller:
            return block
        if parent := self._ids.get(str(caller["tool_id"])):
            return block | {"caller": caller | {"tool_id": parent}}
        return {key: value for key, value in block.items() if key != "caller"}

    def _result(self, piece: Piece) -> Json:
        call = piece.call
        block: Json = {"type": "tool_result", "tool_use_id": self._ids[call.id]}
        if call.failed:
            block |= {"is_error": True, "content": "The call failed."}  # an error may not be empty
        if call.result.strip():
            block["content"] = call.result
        return block


def _is(piece: Piece, name: str) -> bool:
    return piece.kind == "data" and piece.name == name


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _add_text(blocks: list[Json], piece: Piece) -> None:
    """Cut the text at its citations again. A block may not be blank, so white space joins the one before it."""
    spans: list[Json] = []
    at = 0
    for start, end, citations in piece.private.get("cited", ()):
        start = max(start, at)
        spans += [_text(piece.text[at:start]), _text(piece.text[start:end]) | {"citations": citations}]
        at = end
    for span in (*spans, _text(piece.text[at:])):
        if span["text"].strip():
            blocks.append(span)
        elif blocks and blocks[-1]["type"] == "text":
            blocks[-1] = blocks[-1] | {"text": blocks[-1]["text"] + span["text"]}


def _input(piece: Piece) -> Json:
    if piece.kind == "text":
        return _text(piece.text)
    media_type, data = piece.media_type.partition(";")[0].lower().replace("image/jpg", "image/jpeg"), piece.base64
    if data is not None:
        source = {"type": "base64", "media_type": media_type, "data": data}
    elif piece.url.startswith("http"):
        source = {"type": "url", "url": piece.url}
    else:
        raise unsupported("anthropic", "a link to a storage bucket; send the content or an https link")
    if media_type in _IMAGES:
        return {"type": "image", "source": source}
    if data is not None and _TEXTUAL.match(media_type):
        source = {"type": "text", "media_type": "text/plain", "data": _decoded(data)}
    elif media_type != "application/pdf" and (data is not None or media_type != "application/octet-stream"):
        raise unsupported("anthropic", f"this {media_type} file; send a JPEG, PNG, GIF, WebP or PDF, or inline text")
    return {"type": "document", "source": source} | ({"title": piece.name} if piece.name else {})


def _decoded(data: str) -> str:
    try:
        return base64.b64decode(data).decode()
    except ValueError:
        raise unsupported("anthropic", "a text file that is not UTF-8 in base64") from None
