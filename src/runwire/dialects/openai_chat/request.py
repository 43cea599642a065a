import re
from typing import Any

from runwire.dialects.base import HttpRequest
from runwire.dialects.prompt import SAMPLING, Piece, Prompt, Turn, schema_of, unsupported
from runwire.model.request import Tool

# OpenAI's reasoning models refuse `max_tokens`, and many other servers ignore or refuse its successor.
_WANTS_COMPLETION_TOKENS = re.compile(r"o\d|gpt-([5-9]|\d\d\b(?!-turbo))")
_MISTRAL = re.compile(r"tral\b", re.IGNORECASE)
_AUDIO_FORMATS = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}


def build(prompt: Prompt) -> HttpRequest:
    model = prompt.model or ""
    messages: list[dict[str, Any]] = [{"role": "system", "content": prompt.instructions}] if prompt.instructions else []
    for turn in prompt.turns:
        if turn.role == "assistant":
            messages += _assistant(turn, model)
        elif turn.role == "tool":
            messages += [{"role": "tool", "tool_call_id": p.call.id, "content": p.call.result} for p in turn.pieces]
        else:
            if messages and messages[-1]["role"] == "tool" and _MISTRAL.search(model):
                messages.append({"role": "assistant", "content": "Noted."})  # it refuses a user right after a tool
            content = [_part(piece) for piece in turn.pieces] if turn.of("image", "file") else turn.text()
            messages.append({"role": "user", "content": content})
    limit = "max_completion_tokens" if _WANTS_COMPLETION_TOKENS.match(model) else "max_tokens"
    body = {"messages": messages, "stream": True, "stream_options": {"include_usage": True}}
    body |= prompt.sampling_as("temperature", "top_p", limit, *SAMPLING[3:])
    if model:
        body["model"] = model
    if prompt.tools:
        body["tools"] = [function_tool(tool) for tool in prompt.tools]
    return HttpRequest("/chat/completions", body)


def function_tool(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": schema_of(tool)}
    return {"type": "function", "function": function}


def _assistant(turn: Turn, model: str) -> list[dict[str, Any]]:
    text, calls = turn.text(), turn.client_calls
    if not text and not calls:
        return []
    message: dict[str, Any] = {"role": "assistant", "content": text or None}
    if calls:
        message["tool_calls"] = [
            {
                "id": piece.call.id,
                "type": "function",
                "function": {"name": piece.call.name, "arguments": piece.call.arguments_text},
                **piece.private,
            }
            for piece in calls
        ]
        # DeepSeek's thinking mode needs the field on every turn with calls, even another model's.
        if turn.private.get("reasoning_field") or model.startswith("deepseek"):
            message["reasoning_content"] = turn.text("reasoning")
    if details := turn.private.get("reasoning_details"):
        message["reasoning_details"] = details
    return [message]


def _part(piece: Piece) -> dict[str, Any]:
    if piece.kind == "text":
        return {"type": "text", "text": piece.text}
    if piece.kind == "image":
        return {"type": "image_url", "image_url": {"url": piece.url}}
    if piece.base64 is None:
        raise unsupported("openai-chat", "a file by its link; send its content")
    if audio := _AUDIO_FORMATS.get(piece.media_type):
        return {"type": "input_audio", "input_audio": {"data": piece.base64, "format": audio}}
    return {"type": "file", "file": {"filename": piece.name or "file", "file_data": piece.url}}
