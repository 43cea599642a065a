import re
from itertools import groupby
from typing import Any
from urllib.parse import quote

from runwire.dialects.base import HttpRequest
from runwire.dialects.bedrock_converse.media import media_block
from runwire.dialects.prompt import Call, Piece, Prompt, Turn, schema_of, unsupported
from runwire.model import jsontext
from runwire.model.request import Tool

Json = dict[str, Any]

# Only these are known to take a result's `status`, and the user's text and images in the same turn as results.
_LENIENT = re.compile(r"claude|nova")
_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")
_NOT_IN_AN_ID = re.compile(r"[^a-zA-Z0-9_.:-]")
_MAX_NAME = 64  # and of an id
_NUDGE = "Continue."


def build(prompt: Prompt) -> HttpRequest:
    if not prompt.model:
        raise unsupported("bedrock-converse", "a request without a model; set the backend's `model`")
    history = _History(has_tools=bool(prompt.tools), lenient=bool(_LENIENT.search(prompt.model)))
    body: Json = {"messages": history.messages(prompt.turns)}
    if prompt.instructions and prompt.instructions.strip():
        body["system"] = [{"text": prompt.instructions}]
    if prompt.tools:
        body["toolConfig"] = {"tools": [_specification(tool) for tool in prompt.tools]}
    if prompt.sampling:
        body["inferenceConfig"] = prompt.sampling_as("temperature", "topP", "maxTokens", "stopSequences")
    return HttpRequest(f"/model/{quote(prompt.model, safe='')}/converse-stream", body)


def _specification(tool: Tool) -> Json:
    if _tool_name(tool.name) != tool.name:
        raise unsupported("bedrock-converse", "a tool whose name is not 1 to 64 letters, digits, `_` and `-`")
    described = {"description": tool.description} if tool.description else {}
    return {"toolSpec": {"name": tool.name, **described, "inputSchema": {"json": schema_of(tool)}}}


def _tool_name(name: str) -> str:
    return _NOT_IN_A_NAME.sub("_", name)[:_MAX_NAME] or "tool"


class _History:
    """Bedrock refuses tool blocks in a request that declares no tools, so there they are told as text."""

    def __init__(self, has_tools: bool, lenient: bool) -> None:
        self._has_tools = has_tools
        self._lenient = lenient
        self._messages: list[Json] = []
        self._ids: dict[str, str] = {}  # as the latest call with each id was sent
        self._uses: dict[str, int] = {}  # of ids and documents' names, which must not repeat

    def messages(self, turns: list[Turn]) -> list[Json]:
        for turn in turns:
            if turn.role == "assistant":
                self._add("assistant", self._assistant(turn))
            elif turn.role == "tool":
                self._add("user", [self._result(piece.call) for piece in turn.pieces])
            else:
                self._add_user(turn)
        # The user has the first word and the last.
        if not self._messages or self._messages[0]["role"] == "assistant":
            self._messages.insert(0, {"role": "user", "content": [{"text": _NUDGE}]})
        if self._messages[-1]["role"] == "assistant":
            self._add("user", [{"text": _NUDGE}])
        return self._messages

    def _add(self, role: str, content: list[Json]) -> None:
        if self._messages and self._messages[-1]["role"] == role:
            self._messages[-1]["content"] += content
        elif content:
            self._messages.append({"role": role, "content": content})

    def _add_user(self, turn: Turn) -> None:
        content = [{"text": piece.text} if piece.kind == "text" else media_block(piece) for piece in turn.pieces]
        documents: list[Any] = [block["document"] for block in content if "document" in block]
        for document in documents:
            document["name"] = self._unique(document["name"])
        if documents and not turn.of("text"):  # a document must come with text
            content.append({"text": "See the attachment."})
        after_results = self._messages and "toolResult" in self._messages[-1]["content"][0]
        if after_results and not (self._lenient and all("text" in block or "image" in block for block in content)):
            self._add("assistant", [{"text": "Noted."}])
        self._add("user", content)

    def _assistant(self, turn: Turn) -> list[Json]:
        answered = {piece.call.id for piece in turn.of("toolResult")}
        # A signature vouches for the turn as it was, not for its retelling.
        retold = not self._has_tools and bool(turn.of("toolCall"))
        content: list[Json] = []
        for kind, pieces in groupby(turn.pieces, lambda piece: piece.kind):
            if kind == "text":
                text = "".join(piece.text for piece in pieces)
                content += [{"text": text}] if text.strip() else []
            elif kind == "reasoning" and not retold:
                content += [{"reasoningContent": block} for piece in pieces for block in _reasoning(piece)]
            elif kind == "toolCall":
                for call in (piece.call for piece in pieces):
                    if call.executor == "client" or (self._has_tools and call.id in answered):
                        content.append(self._use(call))
            elif kind == "toolResult" and self._has_tools:
                content += [self._server_result(piece) for piece in pieces if piece.call.id in self._ids]
        while content and "reasoningContent" in content[-1]:
            content.pop()
        return content

    def _use(self, call: Call) -> Json:
        if not self._has_tools:
            return {"text": f"[Called {call.name} with {call.arguments_text}]"}
        id = self._ids[call.id] = self._unique(_NOT_IN_AN_ID.sub("_", call.id)[:_MAX_NAME])
        use = {"toolUseId": id, "name": _tool_name(call.name), "input": call.arguments}
        return {"toolUse": use | ({"type": "server_tool_use"} if call.executor == "provider" else {})}

    def _result(self, call: Call) -> Json:
        text = _not_blank(call.result)
        if not self._has_tools:
            return {"text": f"[{call.name} {'failed' if call.failed else 'returned'}: {text}]"}
        result: Json = {"toolUseId": self._ids[call.id], "content": [{"text": text}]}
        if call.failed:
            result |= {"status": "error"} if self._lenient else {"content": [{"text": f"Error: {text}"}]}
        return {"toolResult": result}

    def _server_result(self, piece: Piece) -> Json:
        call, private = piece.call, piece.private
        content = {"json": jsontext.parse(call.result, jsontext.ANY)} if private.get("json") else None
        result = {"toolUseId": self._ids[call.id], "content": [content or {"text": _not_blank(call.result)}]}
        return {"toolResult": result | private.get("block", {})}

    def _unique(self, name: str) -> str:
        unique = name
        while unique in self._uses:
            self._uses[name] += 1
            suffix = f"-{self._uses[name]}"
            unique = name[: _MAX_NAME - len(suffix)] + suffix
        self._uses[unique] = 1
        return unique


def _reasoning(piece: Piece) -> list[Json]:
    blocks: list[Json] = []
    if signature := piece.private.get("signature"):
        blocks.append({"reasoningText": {"text": piece.text, "signature": signature}})
    if redacted := piece.private.get("redactedContent"):
        blocks.append({"redactedContent": redacted})
    return blocks


def _not_blank(result: str) -> str:
    return result if result.strip() else "(no output)"
