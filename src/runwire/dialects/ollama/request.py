from typing import Any

from runwire.dialects.base import HttpRequest
from runwire.dialects.openai_chat.request import function_tool
from runwire.dialects.prompt import SAMPLING, Call, Piece, Prompt, Turn, unsupported


def build(prompt: Prompt) -> HttpRequest:
    messages: list[dict[str, Any]] = [{"role": "system", "content": prompt.instructions}] if prompt.instructions else []
    for turn in prompt.turns:
        if turn.role == "assistant":
            messages += _assistant(turn)
        elif turn.role == "tool":
            messages += [_result(piece.call) for piece in turn.pieces]
        else:
            messages.append(_user(turn))
    body: dict[str, Any] = {"messages": messages, "stream": True}
    if prompt.model:
        body["model"] = prompt.model
    if prompt.sampling:
        body["options"] = prompt.sampling_as("temperature", "top_p", "num_predict", *SAMPLING[3:])
    if prompt.tools:
        body["tools"] = [function_tool(tool) for tool in prompt.tools]
    return HttpRequest("/api/chat", body)


def _assistant(turn: Turn) -> list[dict[str, Any]]:
    text, calls = turn.text(), [piece.call for piece in turn.client_calls]
    if not text.strip() and not calls:
        return []
    message: dict[str, Any] = {"role": "assistant", "content": text if text.strip() else ""}
    if thinking := turn.text("reasoning"):
        message["thinking"] = thinking
    if calls:
        message["tool_calls"] = [
            {"id": call.id, "function": {"index": index, "name": call.name, "arguments": call.arguments}}
            for index, call in enumerate(calls)
        ]
    return [message]


def _result(call: Call) -> dict[str, Any]:
    return {"role": "tool", "content": call.result, "tool_name": call.name, "tool_call_id": call.id}


def _user(turn: Turn) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "user", "content": turn.text()}
    if media := turn.of("image", "file"):
        message["images"] = [_image(piece) for piece in media]
    return message


def _image(piece: Piece) -> str:
    if not piece.media_type.startswith("image/"):
        raise unsupported("ollama", "a file that is not an image")
    if piece.base64 is None:
        raise unsupported("ollama", "an image by its link; send its content")
    return piece.base64
