import mimetypes
import re
from collections import defaultdict
from typing import Any

import msgspec

from runwire.dialects.base import HttpRequest
from runwire.dialects.openai_responses.calls import FUNCTIONS
from runwire.dialects.openai_responses.items import without
from runwire.dialects.openai_responses.wire import Json
from runwire.dialects.prompt import Call, Piece, Prompt, Turn, schema_of, unsupported
from runwire.model import jsontext
from runwire.model.request import Tool
from runwire.model.view import Interrupt

# A model that does not reason refuses to be asked for encrypted reasoning, so an unknown one is not asked.
_REASONS = re.compile(r"(^|[/.:])(o\d|gpt-([5-9]|\d\d\b(?!-turbo))|codex|grok)(?!.*-chat)", re.IGNORECASE)
_AUDIO = ("audio/wav", "audio/x-wav", "audio/mpeg", "audio/mp3", "audio/mp4", "audio/webm", "audio/ogg")
_TOOLS = msgspec.json.Decoder(list[Json])


def build(prompt: Prompt) -> HttpRequest:
    items = _History(prompt.turns).items or [{"type": "message", "role": "user", "content": "Begin."}]
    body: dict[str, Any] = {"input": items, "stream": True, "store": False}
    body |= prompt.sampling_as("temperature", "top_p", "max_output_tokens")
    if prompt.model:
        body["model"] = prompt.model
        if _REASONS.search(prompt.model):
            body["include"] = ["reasoning.encrypted_content"]
    if prompt.instructions:
        body["instructions"] = prompt.instructions
    if prompt.tools:
        body["tools"] = [_tool(tool) for tool in prompt.tools]
    return HttpRequest("/responses", body)


def _tool(tool: Tool) -> Json:
    # Unless told otherwise, the API makes a schema strict, and with that every optional parameter required.
    described = {"name": tool.name, "description": tool.description, "parameters": schema_of(tool)}
    return {"type": "function", **described, "strict": False}


class _History:
    """OpenAI ties a reasoning item to the items after it by their ids, and refuses either without the other."""

    def __init__(self, turns: list[Turn]) -> None:
        self.items: list[Json] = []
        self._outputs: list[Json] = []
        self._hosted: set[str] = set()  # the provider's own calls that were sent
        pieces = (piece for turn in turns for piece in turn.pieces)
        self._acted_on = {piece.private.get("item", {}).get("approval_request_id") for piece in pieces}
        for turn in turns:
            if turn.role == "assistant":
                self._assistant(turn)
            elif turn.role == "tool":
                self.items += self._outputs
                self._outputs = []
            else:
                content = [_input(piece) for piece in turn.pieces] if turn.of("image", "file") else turn.text()
                self.items.append({"type": "message", "role": "user", "content": content})

    def _assistant(self, turn: Turn) -> None:
        parts: defaultdict[str | None, list[Piece]] = defaultdict(list)
        waiting: list[Json] = []  # reasoning whose next item is still to come
        with_ids = lost = False
        for piece in turn.pieces:
            if piece.kind == "reasoning":
                parts[piece.private.get("of")].append(piece)
                if "item" in piece.private:
                    reasoning = _reasoning(parts[piece.private["of"]], turn)
                    waiting += [reasoning] if reasoning else []
                    lost = not reasoning
                continue
            whole = "item" in piece.private
            if item := self._item(piece, with_id=whole and not lost and (with_ids or bool(waiting)), lost=lost):
                if whole and waiting:
                    self.items += waiting
                    with_ids = True
                self.items.append(item)
                self.items += [_approval(item, piece.asked)] if piece.asked else []
                waiting = []

    def _item(self, piece: Piece, with_id: bool, lost: bool) -> Json | None:
        item: Json = piece.private.get("item", {})
        if piece.kind == "text":
            return _message(piece.text, item, with_id) if piece.text.strip() else None
        if piece.kind == "toolCall" and piece.call.executor == "client":
            return self._client_call(piece, with_id)
        if not item or (item.get("type") == "mcp_approval_request" and not self._is_settled(piece)):
            return None
        if piece.kind == "data":
            return item
        if piece.kind == "toolResult":
            return self._linked(_restored(piece)) if piece.call.id in self._hosted else None
        if lost:  # the provider's own tools cannot go back without their ids
            return None
        if piece.kind == "image":
            return item | {"result": piece.base64}
        self._hosted.add(piece.call.id)
        return self._linked(_restored(piece))

    def _is_settled(self, request: Piece) -> bool:
        """It may not go back unanswered. Nor may an old yes go back without its call, which would be made again."""
        if request.asked is None:
            return False
        return request.is_due or not request.asked.approved or request.private["item"].get("id") in self._acted_on

    def _client_call(self, piece: Piece, with_id: bool) -> Json:
        call, item = piece.call, self._linked(piece.private.get("item", {}))
        kind = item.get("type", "function_call")
        output = _output(kind, call)
        if output is None:  # a tool whose result has a form that the client did not give is told as a function
            kind, item, output = "function_call", {}, {"type": "function_call_output", "output": call.result}
        if kind in FUNCTIONS:
            item = item | {"type": kind, "name": call.name, FUNCTIONS[kind]: call.arguments_text}
        else:
            item = self._linked(_restored(piece))
        link = {"call_id": (call.issued and item.get("call_id")) or call.id}
        self._outputs.append(output | link | ({"caller": item["caller"]} if item.get("caller") else {}))
        return (item if with_id else without(item, "id")) | link

    def _linked(self, item: Json) -> Json:
        """An item may name the program that called it only if that program is sent too."""
        caller = item.get("caller")
        orphan = isinstance(caller, dict) and "caller_id" in caller and str(caller["caller_id"]) not in self._hosted
        return without(item, "caller") if orphan else item


def _approval(request: Json, asked: Interrupt) -> Json:
    answer = {"type": "mcp_approval_response", "approval_request_id": request.get("id"), "approve": asked.approved}
    return answer | ({"reason": asked.reason} if asked.reason and not asked.approved else {})


def _reasoning(pieces: list[Piece], turn: Turn) -> Json | None:
    def parts(field: str, type: str) -> list[Json]:
        return [{"type": type, "text": piece.text} for piece in pieces if piece.private["field"] == field]

    last = pieces[-1].private
    item: Json = last["item"] | {"summary": parts("summary", "summary_text")}
    if late := turn.private.get("encrypted_content", {}).get(last["of"]):
        item["encrypted_content"] = late
    if content := parts("content", "reasoning_text"):
        item["content"] = content
    # With nothing stored, an item must carry the thoughts themselves: encrypted, or in full from an open model.
    return item if content or item.get("encrypted_content") else None


def _message(text: str, item: Json, with_id: bool) -> Json:
    message = {"type": "message", "role": "assistant", "content": text}  # llama.cpp needs the type
    if with_id and "id" in item:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        return message | item | {"status": "completed", "content": content}
    return message | without(item, "id")


def _restored(piece: Piece) -> Json:
    """A built-in tool's item, with the arguments and the result that the log holds in public put back."""
    call, private = piece.call, piece.private
    item: Json = dict(private["item"])
    if "arguments" in private:
        field, is_text = private["arguments"]
        item[field] = call.arguments_text if is_text else call.arguments
    elif piece.kind == "toolCall":
        item |= call.arguments
    if "result" in private:
        field, is_text = private["result"]
        item[field] = call.result if is_text else jsontext.parse(call.result, jsontext.ANY)
    return item


def _output(kind: str, call: Call) -> Json | None:
    if kind in FUNCTIONS:
        return {"type": f"{kind}_output", "output": call.result}
    if kind == "apply_patch_call":
        return {"type": f"{kind}_output", "status": "failed" if call.failed else "completed", "output": call.result}
    if kind == "shell_call":
        stdout, stderr = ("", call.result) if call.failed else (call.result, "")
        ran = {"stdout": stdout, "stderr": stderr, "outcome": {"type": "exit", "exit_code": int(call.failed)}}
        return {"type": f"{kind}_output", "output": [ran]}
    if kind == "tool_search_call":
        try:
            return {"type": "tool_search_output", "execution": "client", "tools": jsontext.parse(call.result, _TOOLS)}
        except msgspec.DecodeError:
            return None
    return None


def _input(piece: Piece) -> Json:
    if piece.kind == "text":
        return {"type": "input_text", "text": piece.text}
    inline, media_type = piece.base64 is not None, piece.media_type
    if not inline and not piece.url.startswith("http"):
        raise unsupported("openai-responses", "a link to a storage bucket; send the content or an https link")
    if piece.kind == "image" or media_type.startswith("image/"):
        return {"type": "input_image", "image_url": piece.url, "detail": "auto"}
    if inline and media_type in _AUDIO:
        return {"type": "input_audio", "audio_url": piece.url}
    if media_type.startswith(("audio/", "video/")):
        raise unsupported("openai-responses", "video, or audio other than inline WAV, MP3, MP4, WebM or Ogg")
    if not inline:
        return {"type": "input_file", "file_url": piece.url}
    name = piece.name or f"file{mimetypes.guess_extension(media_type) or ''}"
    return {"type": "input_file", "filename": name, "file_data": piece.url}
