"""One run as one completion: whole, or in chunks. It has the root agent's words, and what the caller must do next."""

from typing import Any

from runwire.model import events as ev
from runwire.model.events import Event
from runwire.model.inputs import is_given
from runwire.model.jsontext import as_text, dumps, encode
from runwire.model.tree import Tree
from runwire.model.view import Interrupt, View
from runwire.protocols import sse
from runwire.protocols.common import CUT
from runwire.protocols.openai.request import ASK, question_call_id

Json = dict[str, Any]

_BETWEEN_MESSAGES = "\n\n"
_DONE = b"data: [DONE]\n\n"
_CANCELLED = ev.Error("cancelled", "The run was stopped before its answer was complete.")
_NO_CALL = ev.Error(
    "invalid_tool_call", "The model's calls were refused: their arguments did not fit, or a rule forbids them."
)
_TAKEN_BACK = ev.Error("answer_discarded", "The answer so far was discarded, and this stream cannot take it back.")


class Completion:
    def __init__(self, thread_id: str, run_id: str, model: str, *, takes_tools: bool) -> None:
        self.head = {"id": f"chatcmpl-{run_id}", "created": ev.now_ms() // 1000, "model": model}
        self._thread_id = thread_id
        self._takes_tools = takes_tools

    def whole(self, turn: View) -> Json:
        """For a run that has no `error`."""
        said: dict[str, list[str]] = {"content": [], "reasoning_content": [], "refusal": []}
        for message in turn.messages:
            for field, texts in said.items():
                texts.append("".join(b.text or "" for b in message.blocks if _field(b.kind, b.refusal) == field))
        more, reason = self.ending(turn)
        said["content"].append(more.pop("content", ""))
        joined = {field: _BETWEEN_MESSAGES.join(filter(None, texts)) for field, texts in said.items()}
        answer = {"role": "assistant", "content": None, "refusal": None} | {k: v for k, v in joined.items() if v} | more
        choice = {"index": 0, "message": answer, "logprobs": None, "finish_reason": reason}
        return self.head | {"object": "chat.completion", "choices": [choice]} | _usage(turn.runs[-1].usage)

    def ending(self, turn: View) -> tuple[Json, str]:
        """What is sure only once the run has ended, and the finish reason. A call may be refused or held until then."""
        run, asked = turn.runs[-1], [question for question in turn.interrupts if question.status == "open"]
        calls = [self._asking(question, turn) for question in asked] or [
            _call(call.id, call.name, as_text(call.arguments)) for call in turn.waiting_calls()
        ]
        blocks = [block for message in turn.messages for block in message.blocks]
        cited = [
            {"url": b.url, "title": b.title or "", "start_index": 0, "end_index": 0}
            for b in blocks
            if b.kind == "source" and b.url
        ]
        more = {
            "tool_calls": calls,
            "annotations": [{"type": "url_citation", "url_citation": source} for source in cited],
            "images": [{"type": "image_url", "image_url": {"url": b.url}} for b in blocks if b.kind == "image"],
            # A chat app that knows no tools would show nothing at all.
            "content": "" if self._takes_tools else _BETWEEN_MESSAGES.join(q.message or "" for q in asked),
        }
        reason = run.finish if run.finish in ("length", "content_filter") else "stop"
        return {key: value for key, value in more.items() if value}, "tool_calls" if calls else str(reason)

    def _asking(self, question: Interrupt, turn: View) -> Json:
        call = next((call for call in turn.tool_calls if call.id == question.tool_call_id), None)
        shown = {"kind": question.kind, "message": question.message, "schema": question.schema, "data": question.data}
        shown["call"] = call and {"name": call.name, "arguments": call.arguments}
        arguments = dumps({key: value for key, value in shown.items() if value is not None})
        return _call(question_call_id(self._thread_id, question.id), ASK, arguments)


class Chunks:
    """Messages that are written at the same time come one after the other."""

    def __init__(self, completion: Completion, *, with_usage: bool) -> None:
        self.turn: View | None = None  # to be given before the run's ending is encoded
        self.took_back = False
        self._completion = completion
        self._with_usage = with_usage
        self._head = b"data: %b," % encode(completion.head | {"object": "chat.completion.chunk"})[:-1]
        self._held: dict[str, list[tuple[str, str]]] = {}  # by message, oldest first; the first is being sent
        self._ended: set[str] = set()
        self._blocks: dict[str, tuple[str, str]] = {}  # their message and field
        self._last: dict[str, str] = {}  # by field, the message that last wrote to it
        self._sent: set[str] = set()
        self._openings: dict[str, bytes] = {}  # for a block that is being sent: its frame up to the text
        self._finished = False

    def start(self) -> bytes:
        return self._chunk({"role": "assistant", "content": ""})

    def encode(self, events: list[Event], _shared: object = None) -> bytes:
        if (
            len(events) == 1
            and type(delta := events[0]) is ev.BlockDelta
            and (opening := self._openings.get(delta.block_id))
        ):
            return sse.escape(b'%b%b},"finish_reason":null}]}\n\n' % (opening, encode(delta.delta)))
        return sse.escape(
            b"".join([self._encode(event) for event in events if not (event.namespace or self._finished)])
        )

    def close(self) -> bytes:
        return b"" if self._finished else self._fail(CUT)

    def _encode(self, event: Event) -> bytes:
        match event:
            case ev.BlockDelta() if event.block_id in self._blocks:
                message, field = self._blocks[event.block_id]
                self._held[message].append((field, event.delta))
                if message == next(iter(self._held)):
                    self._openings[event.block_id] = b'%b"choices":[{"index":0,"delta":{"%b":' % (
                        self._head,
                        field.encode(),
                    )
                return self._flush()
            case ev.MessageStarted() if _is_answer(event):
                self._held[event.message_id] = []
            case ev.BlockStarted() if event.message_id in self._held and (kept_in := _field(event.kind, event.refusal)):
                self._blocks[event.block_id] = event.message_id, kept_in
            case ev.MessageFinished(discarded=True):
                return self._discard([event.message_id])
            case ev.MessageFinished():
                self._ended.add(event.message_id)
                return self._flush()
            case ev.RunRetrying():
                return self._discard(list(event.discarded))
            case ev.RunFinished() if self.turn:
                return self._finish(self.turn)
        return b""

    def _flush(self) -> bytes:
        frames = []
        while message := next(iter(self._held), None):
            frames += [self._text(message, field, text) for field, text in self._held[message]]
            self._held[message].clear()
            if message not in self._ended:
                break
            del self._held[message]
        return b"".join(frames)

    def _text(self, message: str, field: str, text: str) -> bytes:
        gap = _BETWEEN_MESSAGES if self._last.get(field, message) != message else ""
        self._last[field] = message
        self._sent.add(message)
        return self._chunk({field: gap + text})

    def _discard(self, messages: list[str]) -> bytes:
        if self._sent.intersection(messages):
            self.took_back = True
            return self._fail(_TAKEN_BACK)
        for message in messages:
            self._held.pop(message, None)
        return self._flush()

    def _finish(self, turn: View) -> bytes:
        if failure := error_of(turn):
            return self._fail(failure)
        self._finished = True
        more, reason = self._completion.ending(turn)
        frames = self._text("", "content", more.pop("content")) if "content" in more else b""
        if "tool_calls" in more:
            more["tool_calls"] = [{"index": n} | call for n, call in enumerate(more["tool_calls"])]
        frames += (self._chunk(more) if more else b"") + self._chunk({}, reason)
        if self._with_usage and (usage := _usage(turn.runs[-1].usage)):
            frames += b"%b%b\n\n" % (self._head, encode({"choices": []} | usage)[1:])
        return frames + _DONE

    def _fail(self, error: ev.Error) -> bytes:
        self._finished = True
        self._openings.clear()
        return sse.frames([error_body(error.code, error.message, 500)])

    def _chunk(self, delta: Json, reason: str | None = None) -> bytes:
        return b'%b"choices":[%b]}\n\n' % (self._head, encode({"index": 0, "delta": delta, "finish_reason": reason}))


def answered(tree: Tree, run_id: str) -> View:
    """The run's turn, with only the messages of its answer. The caller's history may be part of the same run."""
    own = {e.message_id for e in tree.own_events(run_id) if type(e) is ev.MessageStarted and _is_answer(e)}
    turn = tree.last_turn(run_id)
    turn.messages = [message for message in turn.messages if message.id in own]
    return turn


def error_of(turn: View) -> ev.Error | None:
    """Why the run, which has ended, is no answer."""
    run = turn.runs[-1]
    if run.status == "cancelled":
        return _CANCELLED
    return _NO_CALL if run.finish == "tool_calls" and not turn.waiting_calls() else run.error


def error_body(code: str, message: str, status: int) -> Json:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def _is_answer(started: ev.MessageStarted) -> bool:
    return started.role == "assistant" and not (started.namespace or is_given(started))


def _field(kind: str, is_refusal: bool) -> str | None:
    return "refusal" if is_refusal else {"text": "content", "reasoning": "reasoning_content"}.get(kind)


def _call(id: str, name: str, arguments: str) -> Json:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _usage(usage: ev.Usage | None) -> Json:
    if usage is None:
        return {}
    sent, made = usage.input or 0, usage.output or 0
    counts: Json = {"prompt_tokens": sent, "completion_tokens": made, "total_tokens": sent + made}
    if usage.cached is not None:
        counts["prompt_tokens_details"] = {"cached_tokens": usage.cached}
    if usage.reasoning is not None:
        counts["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning}
    return {"usage": counts}
