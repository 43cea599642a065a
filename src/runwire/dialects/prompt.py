"""A thread's history, put in the order and pairing that every model API accepts.

Whatever happened in the log (a stop, a failure, another provider), the turns obey these rules:

- No turn is empty, and no two in a row have the same role.
- An assistant turn with client calls is followed by a tool turn that answers each, in order.
- Calls whose arguments never became whole are left out.
- Reasoning, private data and the provider's own tools appear only for the provider that made them.
- An assistant turn never ends in reasoning.
- A retry from the end of an answer asks the model to continue, since several refuse to have the last word.
- An earlier attachment that the provider cannot take, or that came with a run that it refused, is a note.
- Earlier input that was too long for the model is cut short.
"""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.events import BlockKind, Executor, Private, Role
from runwire.model.media import media_type_of
from runwire.model.request import Context, Request, Tool
from runwire.model.view import Block, Interrupt, Message, ToolCall

NOT_RUN = "The call was cancelled and has no result."
NO_RESULT = {"denied": "The user did not allow this call.", "failure": "The call failed.", "cancelled": NOT_RUN}
_REFUSALS = ("upstream_rejected", "context_too_long")
_KEPT_OF_TOO_LONG = 1000  # characters
SAMPLING = ("temperature", "top_p", "max_tokens", "stop", "seed", "presence_penalty", "frequency_penalty")


@dataclass
class Call:
    id: str  # the provider's own id, or else nine letters and digits, which every provider takes
    issued: bool  # whether it is the provider's own
    name: str
    executor: Executor
    arguments: Any  # an object, except from a provider's own free-text tool
    arguments_text: str
    result: str
    failed: bool


@dataclass
class Piece:
    kind: BlockKind
    text: str = ""
    url: str = ""
    media_type: str = ""
    name: str | None = None
    private: Private = field(default_factory=dict)
    asked: Interrupt | None = None  # the provider's own question, in this block, once it is answered
    is_due: bool = False  # that answer is what this request is for
    _call: Call | None = None

    @property
    def call(self) -> Call:
        assert self._call, "only a toolCall or a toolResult has a call"
        return self._call

    @property
    def base64(self) -> str | None:
        """The content of an image or file that came inline rather than as a link."""
        return self.url.partition(",")[2] if self.url.startswith("data:") else None


@dataclass
class Turn:
    role: Role
    pieces: list[Piece]
    private: Private = field(default_factory=dict)
    own: bool = False  # whether the provider that is being asked wrote it

    def of(self, *kinds: BlockKind) -> list[Piece]:
        return [piece for piece in self.pieces if piece.kind in kinds]

    def text(self, kind: BlockKind = "text") -> str:
        """A model's blocks are one flow of text; a user's are paragraphs."""
        return ("" if self.role == "assistant" else "\n\n").join(piece.text for piece in self.of(kind))

    @property
    def client_calls(self) -> list[Piece]:
        return [piece for piece in self.of("toolCall") if piece.call.executor == "client"]


@dataclass
class Prompt:
    model: str | None
    turns: list[Turn]
    instructions: str | None = None
    tools: list[Tool] = field(default_factory=list)
    sampling: dict[str, Any] = field(default_factory=dict)  # those of `SAMPLING` that are set

    def sampling_as(self, *names: str) -> dict[str, Any]:
        return renamed(self.sampling, *names)


def renamed(params: dict[str, Any], *names: str) -> dict[str, Any]:
    """The sampling parameters under a provider's names, given in the order of `SAMPLING` as far as it has them."""
    return {theirs: params[ours] for ours, theirs in zip(SAMPLING, names, strict=False) if ours in params}


def schema_of(tool: Tool) -> dict[str, Any]:
    """Several providers insist on an object schema, even for a tool without parameters."""
    return {"type": "object", "properties": {}} | (tool.parameters or {})


def unsupported(dialect: str, what: str) -> RunFailure:
    return RunFailure("unsupported_input", f"A backend in the {dialect} dialect cannot take {what}.")


def prepare(request: Request, model: str | None, origin: str, takes: Callable[[Piece], bool]) -> Prompt:
    """`takes` says whether the provider can be sent an image or a file."""
    return Prompt(
        model=model,
        turns=_turns(request, origin, takes),
        instructions=instructions_with_context(request),
        tools=request.tools,
        sampling={name: request.params[name] for name in SAMPLING if name in request.params},
    )


def instructions_with_context(request: Request, *, state: bool = True) -> str | None:
    """The shared state is among it, except for a backend that an agent relays: the state is then the agent's."""
    shared = (
        [Context("Shared state", request.history.state)] if state and request.history.state and not request.lane else []
    )
    context = [f"{item.description}:\n{jsontext.as_text(item.value)}" for item in [*request.context, *shared]]
    return "\n\n".join(filter(None, [request.instructions, *context])) or None


def errors_by_message(request: Request) -> dict[str, str]:
    """For the messages of runs that failed, the error's code."""
    history = request.history
    if not any(run.error for run in history.runs):
        return {}
    return {m.id: run.error.code for m in history.messages if (run := history.run_at(m.seq)) and run.error}


def result_of(call: ToolCall) -> Any:
    return NO_RESULT.get(call.status) if call.result is None else call.result


def _turns(request: Request, origin: str, takes: Callable[[Piece], bool]) -> list[Turn]:
    calls = {call.id: call for call in request.history.tool_calls}
    turns: list[Turn] = []
    sent: dict[str, Call] = {}
    asked = {(q.private or {}).get("block"): q for q in request.history.interrupts if q.status == "resolved"}
    errors = errors_by_message(request)
    overflowed = {id for id, code in errors.items() if code == "context_too_long"}
    for message in request.history.messages:
        if message.namespace:
            continue
        if message.role == "assistant":
            answer = _assistant_turn(message, calls, sent, asked, own=(message.private or {}).get("origin") == origin)
            for piece in answer.pieces:
                piece.is_due = piece.asked in request.answers and not request.inputs
            results = [Piece("toolResult", _call=piece.call) for piece in answer.client_calls]
            new = [answer, Turn("tool", results)]
            for block in message.blocks if overflowed else ():
                if (call := sent.get(block.tool_call_id or "")) and calls[
                    block.tool_call_id or ""
                ].result_message_id in overflowed:
                    call.result = _shortened(call.result)
        else:  # a result already follows its call; media that came with it is shown as the user's
            pieces = [_piece(block) for block in message.blocks if block.url or (block.text or "").strip()]
            pieces += [Piece("text", action_text(block)) for block in message.blocks if block.kind == "ui"]
            if message.seq < request.began:  # an old attachment must not fail every later run
                keep = errors.get(message.id) not in _REFUSALS
                pieces = [piece if not piece.url or (keep and takes(piece)) else _left_out(piece) for piece in pieces]
            if message.id in overflowed:
                pieces = [replace(piece, text=_shortened(piece.text)) for piece in pieces]
            new = [Turn("user", pieces)]
        for turn in new:
            if turn.pieces and turns and turns[-1].role == turn.role:
                turns[-1].pieces += turn.pieces
                turns[-1].private, turns[-1].own = turn.private, turn.own
            elif turn.pieces:
                turns.append(turn)
    if turns and turns[-1].role == "assistant" and request.history.runs[-1].retry_of:
        turns += [] if any(piece.is_due for piece in turns[-1].pieces) else [Turn("user", [Piece("text", "Continue.")])]
    return turns


def action_text(block: Block) -> str:
    """A user's action on a surface, for a backend that knows only text."""
    return f"[The user acted on the interface: {jsontext.dumps(block.data)}]"


def _shortened(text: str) -> str:
    return (
        text if len(text) <= _KEPT_OF_TOO_LONG else f"{text[:_KEPT_OF_TOO_LONG]} [The rest was too long for the model.]"
    )


def _left_out(media: Piece) -> Piece:
    return Piece("text", f"[The attachment {media.name or media.media_type} could not be sent to the model.]")


def _assistant_turn(
    message: Message, calls: dict[str, ToolCall], sent: dict[str, Call], asked: dict[Any, Interrupt], own: bool
) -> Turn:
    pieces: list[Piece] = []
    ids: set[str] = set()
    for block in message.blocks:
        piece = _piece(block, own)
        piece.asked = asked.get(block.id)
        if block.kind == "toolCall":
            call = calls.get(block.tool_call_id or "")
            if call is None or not _can_send(call, own):
                continue
            piece._call = sent[call.id] = _call(call, own, ids)
        elif block.kind == "toolResult":
            piece._call = sent.get(block.tool_call_id or "")
            if piece._call is None or not own:
                continue
        elif not (piece.private or _has_content(block, own)):
            continue
        pieces.append(piece)
    while pieces and (pieces[-1].kind == "reasoning" or _is_blank(pieces[-1])):
        pieces.pop()
    return Turn("assistant", pieces, (message.private or {}) if own else {}, own)


def _has_content(block: Block, own: bool) -> bool:
    if block.kind == "image":
        return own
    return bool(block.text) and (block.kind == "text" or (block.kind == "reasoning" and own))


def _is_blank(piece: Piece) -> bool:
    return piece.kind == "text" and not piece.text.strip() and not piece.private


def _can_send(call: ToolCall, own: bool) -> bool:
    if call.executor == "provider":
        return own and call.arguments is not None and call.status != "cancelled"
    return call.arguments is not None


def _call(call: ToolCall, own: bool, ids: set[str]) -> Call:
    backend_id = call.backend_id
    issued = bool(own and backend_id and backend_id not in ids)
    id = backend_id if issued and backend_id else hashlib.sha256(call.id.encode()).hexdigest()[:9]
    ids.add(id)
    arguments = call.arguments if own or isinstance(call.arguments, dict) else {"input": call.arguments}
    # A provider's own text goes back as it came, so that its prompt cache still matches.
    text = call.arguments_text if own and arguments and call.arguments_text else jsontext.as_text(arguments)
    result = NOT_RUN if call.pending else jsontext.as_text(result_of(call))
    if call.status == "denied" and call.result is not None:  # a bare reason would read as what the tool gave
        result = f"The call was not allowed: {result}"
    name = call.name if own else re.sub(r"[^\w-]", "_", call.name, flags=re.ASCII)
    return Call(
        id,
        issued,
        name,
        "provider" if call.executor == "provider" else "client",
        arguments,
        text,
        result,
        call.status != "success",
    )


def _piece(block: Block, own: bool = False) -> Piece:
    piece = Piece(block.kind, block.text or "", block.url or "", name=block.name)
    if own and block.private:
        piece.private = block.private
    if block.kind in ("image", "file"):
        piece.media_type = media_type_of(block)
    return piece
