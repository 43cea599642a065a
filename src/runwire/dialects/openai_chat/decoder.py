from typing import Any

import msgspec

from runwire.dialects import failures
from runwire.dialects.base import Decoder, ModelOptions
from runwire.dialects.openai_chat.calls import Calls
from runwire.dialects.openai_chat.wire import Chunk, ContentPart, Delta, ExecutedTool, Fragment, Link, Tokens
from runwire.dialects.think import ThinkTags
from runwire.model import jsontext
from runwire.model.events import Finish
from runwire.model.parts import OpenCall
from runwire.model.writer import Writer

_FINISH: dict[str, Finish] = {
    "stop": "stop",
    "eos": "stop",
    "eos_token": "stop",
    "end_turn": "stop",
    "stop_sequence": "stop",
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "tool_calls": "tool_calls",
    "function_call": "tool_calls",
    "content_filter": "content_filter",
}
_FAILED = ("error", "insufficient_system_resource", "network_error")
_JOINED = ("text", "summary")  # the fields of a reasoning detail that come in pieces
_CHUNK = msgspec.json.Decoder(Chunk)


class ChatDecoder(Decoder):
    def __init__(self, writer: Writer, options: ModelOptions) -> None:
        super().__init__(writer, options)
        self._content = ThinkTags(writer, options.starts_in_reasoning)
        self._calls = Calls(writer)
        self._executed: dict[int | None, OpenCall] = {}
        self._cited: set[str] = set()
        self._reasoning_field: str | None = None
        self._details: list[dict[str, Any]] = []

    def feed(self, name: bytes, payload: bytes) -> None:
        if name == b"error":
            raise failures.reported(payload)
        if payload[0] == 91 and payload.strip() == b"[DONE]":
            self.ended = True
            return
        chunk = jsontext.parse(payload, _CHUNK)
        if chunk.usage:
            self._count(chunk.usage)
        failed = chunk.error or (chunk.choices is None and chunk.message and b'"error"' in payload)
        for choice in chunk.choices or ():
            if choice.index:
                continue
            if choice.delta:
                self._read(choice.delta)
            if reason := choice.finish_reason:
                self.writer.stopped(_FINISH.get(reason.lower(), "other"), reason)
            failed = failed or choice.error or reason in _FAILED
        if chunk.x_groq:
            failed = failed or chunk.x_groq.error
            if chunk.x_groq.usage:
                self._count(chunk.x_groq.usage)
        for link in chunk.search_results or chunk.citations or ():
            self._cite(Link(link) if isinstance(link, str) else link)
        if failed:
            raise failures.reported(payload)

    def flush(self) -> None:
        self._calls.flush()
        self._content.flush()

    def message_private(self) -> dict[str, Any] | None:
        details = [{k: "".join(v) if k in _JOINED else v for k, v in detail.items()} for detail in self._details]
        private = {"reasoning_field": self._reasoning_field, "reasoning_details": details}
        return {key: value for key, value in private.items() if value} or None

    def _read(self, delta: Delta) -> None:
        if delta.reasoning_content is not None or delta.reasoning or delta.thinking or delta.reasoning_details:
            self._read_reasoning(delta)
        if content := delta.content:
            if isinstance(content, str):
                self._content.write(content)
            else:
                self._read_parts(content)
        if delta.refusal:
            self.writer.refusal(delta.refusal)
        if delta.images:
            self._read_parts(delta.images)
        if delta.annotations:
            for annotation in delta.annotations:
                self._cite(annotation.url_citation)
        if delta.executed_tools:
            for tool in delta.executed_tools:
                self._read_executed(tool)
        if delta.tool_calls:
            self._content.flush()
            for fragment in delta.tool_calls:
                self._calls.add(fragment)
        if delta.function_call:
            self._calls.add(Fragment(function=delta.function_call))

    def _read_reasoning(self, delta: Delta) -> None:
        if delta.reasoning_content is not None:
            self._reasoning_field = "reasoning_content"
        described = "".join(self._keep_detail(detail) for detail in delta.reasoning_details or ())
        self.writer.reasoning(delta.reasoning_content or delta.reasoning or delta.thinking or described)

    def _keep_detail(self, detail: dict[str, Any]) -> str:
        """OpenRouter streams each reasoning block in pieces, and wants it back whole. Returns the piece's text."""
        last = self._details[-1] if self._details else None
        if last is None or "data" in detail or any(last.get(key) != detail.get(key) for key in ("type", "index")):
            self._details.append(last := {})
        for key, value in detail.items():
            if key in _JOINED:
                last.setdefault(key, []).append(value if isinstance(value, str) else "")
            elif value or key not in last:
                last[key] = value
        return next((text for key in _JOINED if isinstance(text := detail.get(key), str)), "")

    def _read_parts(self, parts: list[ContentPart]) -> None:
        for part in parts:
            thinking = part.thinking or ""
            self.writer.reasoning(thinking if isinstance(thinking, str) else "".join(p.text or "" for p in thinking))
            self._content.write(part.text or "")
            if url := part.image_url.url if isinstance(part.image_url, Link) else part.image_url:
                self._content.flush()
                self.writer.block("image", url=url).close()

    def _cite(self, link: Link | None) -> None:
        if link and link.url and link.url not in self._cited:  # Perplexity repeats its list in every chunk
            self._cited.add(link.url)
            self.writer.source(link.url, link.title, link.content)

    def _read_executed(self, tool: ExecutedTool) -> None:
        call = self._executed.get(tool.index)
        if call is None:
            call = self._executed[tool.index] = self.writer.call(tool.type, executor="provider")
            call.write(jsontext.as_text(tool.arguments))
            call.ready()
        if tool.output is not None:
            call.finish(tool.output)

    def _count(self, tokens: Tokens) -> None:
        output = tokens.completion_tokens
        reasoning = tokens.completion_tokens_details.reasoning_tokens if tokens.completion_tokens_details else None
        if reasoning and output is not None and (tokens.prompt_tokens or 0) + output + reasoning == tokens.total_tokens:
            output += reasoning  # xAI counts reasoning apart
        details = tokens.prompt_tokens_details
        cached = details.cached_tokens if details else tokens.prompt_cache_hit_tokens
        self.count(input=tokens.prompt_tokens, output=output, cached=cached, reasoning=reasoning)
