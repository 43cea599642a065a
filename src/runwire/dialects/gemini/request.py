import re
from typing import Any
from urllib.parse import quote

from runwire.dialects.base import HttpRequest
from runwire.dialects.prompt import Call, Piece, Prompt, Turn, schema_of, unsupported
from runwire.model.request import Tool

Json = dict[str, Any]

# From Gemini 3 on, a step's first call must be signed. Google documents this value for calls that it did not make.
_STAND_IN_SIGNATURE = "skip_thought_signature_validator"
_TAKES_UNSIGNED_CALLS = re.compile(r"gemini-[12]\b")
_NOT_TAKEN_BACK = "MEDIA_PROCESSING"
_NUDGE = "Continue."


def build(prompt: Prompt) -> HttpRequest:
    if not prompt.model:
        raise unsupported("gemini", "a request without a model; set the backend's `model`")
    body: Json = {"contents": _contents(prompt.turns, prompt.model)}
    if prompt.instructions and prompt.instructions.strip():
        body["systemInstruction"] = {"parts": [{"text": prompt.instructions}]}
    if prompt.tools:
        body["tools"] = [{"functionDeclarations": [_declaration(tool) for tool in prompt.tools]}]
    if prompt.sampling:
        body["generationConfig"] = prompt.sampling_as(
            "temperature", "topP", "maxOutputTokens", "stopSequences", "seed", "presencePenalty", "frequencyPenalty"
        )
    return HttpRequest(f"{_resource(prompt.model)}:streamGenerateContent?alt=sse", body)


def _resource(model: str) -> str:
    if model.startswith(("projects/", "publishers/")):  # Vertex AI
        return f"/v1beta1/{quote(model, safe='/@')}"
    if model.startswith(("models/", "tunedModels/")):
        return f"/v1beta/{quote(model)}"
    return f"/v1beta/models/{quote(model, safe='')}"


def _declaration(tool: Tool) -> Json:
    # `parameters` takes only a subset of OpenAPI, and refuses common keys such as `additionalProperties`.
    return {"name": tool.name, "description": tool.description, "parametersJsonSchema": schema_of(tool)}


def _contents(turns: list[Turn], model: str) -> list[Json]:
    """Responses are a content of their own, even when the user speaks next: Gemini misreads the two together."""
    contents: list[Json] = []
    previous = None
    for turn in turns:
        if turn.role == "assistant":
            parts = _model_parts(turn, model)
        elif turn.role == "tool":
            parts = [_response(piece.call) for piece in turn.pieces]
        else:
            parts = [{"text": piece.text} if piece.kind == "text" else _media(piece) for piece in turn.pieces]
        if turn.role == previous:
            contents[-1]["parts"] += parts
        elif parts:
            contents.append({"role": "model" if turn.role == "assistant" else "user", "parts": parts})
            previous = turn.role
    # The user has the first word and the last.
    if not contents or contents[0]["role"] == "model":
        contents.insert(0, {"role": "user", "parts": [{"text": _NUDGE}]})
    if contents[-1]["role"] == "model":
        contents.append({"role": "user", "parts": [{"text": _NUDGE}]})
    return contents


def _model_parts(turn: Turn, model: str) -> list[Json]:
    parts: list[Json] = []
    for piece in turn.pieces:
        if part := _model_part(piece):
            parts.append(piece.private | part)
    first_call = next((part for part in parts if "functionCall" in part), None)
    if first_call and not _TAKES_UNSIGNED_CALLS.search(model):
        first_call.setdefault("thoughtSignature", _STAND_IN_SIGNATURE)
    says_something = any(not part.get("thought") and part.get("text", "-").strip() for part in parts)
    return parts if says_something else []


def _model_part(piece: Piece) -> Json | None:
    """What goes with the piece's private side to make the part that it came on."""
    match piece.kind:
        case "text" | "data" if piece.private or piece.text.strip():
            return {"text": piece.text}
        case "reasoning" if piece.private:
            return {"text": piece.text, "thought": True}
        case "image" | "file":
            return _media(piece)
        case "toolCall" if piece.call.executor == "client":
            return {"functionCall": _named(piece.call) | {"args": piece.call.arguments}}
        case "toolCall" | "toolResult" if piece.call.name != _NOT_TAKEN_BACK:
            return _server_part(piece.private, piece.call)
    return None


def _server_part(kept: Json, call: Call) -> Json | None:
    public = {
        "executableCode": call.arguments,
        "codeExecutionResult": {"output": call.result} if call.result else {},
        "toolCall": {"args": call.arguments} if call.arguments else {},
        "toolResponse": {},
    }
    return next(({key: kept[key] | rest} for key, rest in public.items() if key in kept), None)


def _response(call: Call) -> Json:
    # The result stays text, because Gemini would take a `$ref` key in it for a reference to a part.
    return {"functionResponse": _named(call) | {"response": {"error" if call.failed else "output": call.result}}}


def _named(call: Call) -> Json:
    """Without an id, which Vertex AI may refuse, responses are matched by name and order."""
    return {"id": call.id, "name": call.name} if call.issued else {"name": call.name}


def _media(piece: Piece) -> Json:
    if piece.base64 is not None:
        return {"inlineData": {"mimeType": piece.media_type, "data": piece.base64}}
    if piece.url.startswith("s3://"):
        raise unsupported("gemini", "an s3:// link; send its content or a signed https:// link")
    known = piece.media_type != "application/octet-stream"  # Google can tell for a video page or an uploaded file
    return {"fileData": {"fileUri": piece.url} | ({"mimeType": piece.media_type} if known else {})}
