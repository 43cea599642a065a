"""The log as pydantic-ai's messages."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic_ai import DeferredToolResults, ToolApproved, ToolDenied
from pydantic_ai import messages as ai

from runwire.backends.function.journal import digest
from runwire.backends.pydantic_ai import kept, links
from runwire.dialects.prompt import NOT_RUN, result_of
from runwire.dialects.transcript import Transcript
from runwire.model import jsontext
from runwire.model.media import media_type_of
from runwire.model.placeholders import MARK
from runwire.model.request import Request
from runwire.model.view import Block, Message, ToolCall

ORIGIN = "pydantic-ai"

_OUTCOMES: dict[str, Any] = {"success": "success", "failure": "failed", "denied": "denied", "cancelled": "interrupted"}


def dump(message: ai.ModelMessage) -> Any:
    return ai.ModelMessagesTypeAdapter.dump_python([message], mode="json")[0]


def load(dumped: Any) -> Any:
    return ai.ModelMessagesTypeAdapter.validate_json(jsontext.encode([dumped]))[0]


def call_key(response_id: str | None, call_id: str) -> str:
    """Names a call in questions and subagents' ids. A model may reuse its ids, and a private call is not logged."""
    return digest(response_id, call_id)


class History:
    def __init__(self, request: Request) -> None:
        self.messages: list[ai.ModelMessage] = []
        self.prompt: list[ai.UserContent] | str | None = None
        self.last_response: str | None = None
        self.unapproved: set[str] = set()  # calls that are let through only to take up their subagents
        self.request = request
        self._kept = kept.replies(request)
        self._transcript = Transcript(request, ORIGIN)
        self._deferred = DeferredToolResults()
        said = [message for message in self._transcript.messages() if not (message.private or {}).get("output")]
        if said and said[-1].role == "user":
            self.prompt = _content(said[-1])
        for message in said[:-1] if self.prompt else said:
            if message.role == "user":
                self.messages.append(ai.ModelRequest([ai.UserPromptPart(_content(message))]))
            else:
                self._add_response(message, is_last=message is said[-1])

    @property
    def deferred(self) -> DeferredToolResults | None:
        return self._deferred if self._deferred.approvals or self._deferred.calls else None

    def _add_response(self, message: Message, *, is_last: bool) -> None:
        calls = dict(found for block in message.blocks if (found := self._transcript.call(message, block)))
        private = self._transcript.private(message)
        if "response" in private:
            response = load(private["response"])
            blocks = {block.id: block for block in message.blocks}
            shown = ([blocks[id] for id in ids if id in blocks] for ids in private["blocks"])
            response.parts = [_filled(*pair, calls) for pair in zip(response.parts, shown, strict=True)]
            if _has_broken_signature(response):
                response.parts = [bare for part in response.parts if (bare := _unsigned(part))]
        else:  # another backend's, or one that was cut
            response = ai.ModelResponse([ai.TextPart(message.text)] if message.text else [])
            made = (ai.ToolCallPart(c.name, c.arguments, id) for id, c in calls.items() if c.executor != "provider")
            response.parts = [*response.parts, *made]
        if response.parts:
            self.messages.append(response)
            self.last_response = message.id
            if reply := list(self._reply(message, response, calls, is_last)):
                self.messages.append(ai.ModelRequest(reply))

    def _reply(
        self, message: Message, response: ai.ModelResponse, calls: dict[str, ToolCall], is_last: bool
    ) -> Iterator[ai.ModelRequestPart]:
        told = [part for dumped in self._kept.get(message.id, ()) for part in load(dumped).parts]
        results = {part.tool_call_id: part for part in told if isinstance(part, ai.ToolReturnPart)}
        for part in response.tool_calls:
            id, call = part.tool_call_id, calls.get(part.tool_call_id)
            if id in results:
                yield results[id]
            elif not (is_last and (call is None or call.pending) and self._defer(message, id, call)):
                outcome = _OUTCOMES.get(call.status if call else "", "interrupted")
                content = result_of(call) if call and not call.pending else NOT_RUN
                yield ai.ToolReturnPart(part.tool_name, content, id, outcome=outcome)
        yield from (part for part in told if not isinstance(part, ai.ToolReturnPart))

    def _defer(self, message: Message, id: str, call: ToolCall | None) -> bool:
        """Hand the agent the answer that its call waits for, if there is one."""
        key, view = call_key(message.id, id), self.request.history
        if call is None and view.runs[-1].retry_of:  # the log cannot tell whether the original ran a private call
            return False
        asked = next((q for q in reversed(view.interrupts) if (q.private or {}).get("call") == key), None)
        waiting = (subagent.namespace[-1] for subagent in view.subagents if subagent.status == "interrupted")
        if any(step.partition(":")[2].startswith(key) for step in waiting):
            self._deferred.approvals[id] = True
            if not (asked and asked.approved):
                self.unapproved.add(id)
        elif asked is None:
            return False
        elif asked.kind != "approval":
            self._deferred.calls[id] = asked.answer if asked.status == "resolved" else NOT_RUN
        elif asked.approved:
            self._deferred.approvals[id] = ToolApproved(override_args=asked.edited)
        else:
            self._deferred.approvals[id] = ToolDenied(asked.reason) if asked.reason else False
        return True


def _filled(part: Any, blocks: list[Block], calls: dict[str, ToolCall]) -> Any:
    """A part that was kept without its content, since the log has that."""
    if blocks and isinstance(part, ai.FilePart):
        return replace(part, content=ai.BinaryContent.from_data_uri(blocks[0].url or ""))
    if blocks:
        return replace(part, content="".join(block.text or "" for block in blocks))
    if isinstance(part, ai.BaseToolCallPart) and part.args is None and (call := calls.get(part.tool_call_id)):
        return replace(part, args=call.arguments_text or None)
    return part


def _has_broken_signature(response: ai.ModelResponse) -> bool:
    """Gemini puts a thought's signature on the part that follows it."""
    signed = [part for part in response.parts if _is_signed(part)]
    thoughts = [part for part in response.parts if isinstance(part, ai.ThinkingPart)]
    return bool(signed) and any(MARK in str(vars(part)) for part in (*signed, *thoughts))


def _is_signed(part: Any) -> bool:
    return bool(getattr(part, "signature", None)) or "thought_signature" in (part.provider_details or {})


def _unsigned(part: Any) -> Any:
    """As if another provider had made it. All parts go so, since OpenAI ties its items' ids to its reasoning."""
    if isinstance(part, ai.ThinkingPart | ai.TextPart):
        return type(part)(part.content) if part.content else None
    if isinstance(part, ai.ToolCallPart):
        return replace(part, id=None, provider_name=None, provider_details=None)
    return None if isinstance(part, ai.NativeToolCallPart | ai.NativeToolReturnPart) else part


def _content(message: Message) -> str | list[ai.UserContent]:
    if not any(block.url for block in message.blocks):
        return "\n\n".join(block.text or "" for block in message.blocks)
    return [_media(block, block.url) if block.url else block.text or "" for block in message.blocks]


def _media(block: Block, url: str) -> ai.UserContent:
    mime = media_type_of(block)
    if url.startswith("data:"):
        try:
            return ai.BinaryContent.from_data_uri(f"data:{mime};base64,{url.partition(',')[2]}")
        except ValueError:
            return f"[The attachment {block.name or mime} could not be read.]"
    return links.attachment(url, mime)
