import msgspec

from runwire.dialects import failures
from runwire.dialects.base import Decoder, ModelOptions
from runwire.dialects.gemini.calls import FunctionCalls, ServerCalls, signed
from runwire.dialects.gemini.wire import Candidate, Chunk, Media, Part, Source, Tokens
from runwire.model import jsontext
from runwire.model.events import BlockKind, Finish
from runwire.model.writer import Writer

_FINISH: dict[str, Finish] = {
    "STOP": "stop",
    "MAX_TOKENS": "length",
    "CONTINUATION": "length",
    "SAFETY": "content_filter",
    "RECITATION": "content_filter",
    "BLOCKLIST": "content_filter",
    "PROHIBITED_CONTENT": "content_filter",
    "SPII": "content_filter",
    "IMAGE_SAFETY": "content_filter",
    "IMAGE_PROHIBITED_CONTENT": "content_filter",
    "IMAGE_RECITATION": "content_filter",
    "MODEL_ARMOR": "content_filter",
    "ESCALATION": "content_filter",
}
_FAILED = (
    "MALFORMED_FUNCTION_CALL",
    "MALFORMED_RESPONSE",
    "MISSING_THOUGHT_SIGNATURE",
    "TOO_MANY_TOOL_CALLS",
    "UNEXPECTED_TOOL_CALL",
)
_CHUNK = msgspec.json.Decoder(Chunk)


class GeminiDecoder(Decoder):
    """There is no terminal marker, and usage or even more content can follow a finish reason."""

    def __init__(self, writer: Writer, options: ModelOptions) -> None:
        super().__init__(writer, options)
        self._functions = FunctionCalls(writer)
        self._server_calls = ServerCalls(writer)
        self._flow: BlockKind | None = None
        self._signature: str | None = None  # of the flow; held to its end, so that it does not break the text
        self._cited: set[tuple[str | None, str | None]] = set()

    def feed(self, name: bytes, payload: bytes) -> None:
        if name == b"error":
            raise failures.reported(payload)
        if payload[0] == 91 and payload.strip() == b"[DONE]":  # a gateway's addition
            self.ended = True
            return
        chunk = jsontext.parse(payload, _CHUNK)
        if chunk.usage_metadata:
            self._count(chunk.usage_metadata)
        for candidate in chunk.candidates or ():
            if not candidate.index:
                self._read(candidate)
        blocked = chunk.prompt_feedback and chunk.prompt_feedback.block_reason
        if blocked and not blocked.endswith("UNSPECIFIED"):
            self.writer.stopped("content_filter", blocked)
        if chunk.error:
            raise failures.reported(payload)

    def flush(self) -> None:
        if self.writer.reason or self.ended:
            self._end_flow()
        if self.writer.reason == "stop":
            self._functions.stop()
            self._server_calls.stop()

    def _read(self, candidate: Candidate) -> None:
        if candidate.content:
            for part in candidate.content.parts or ():
                self._read_part(part)
        if grounding := candidate.grounding_metadata:
            for chunk in grounding.grounding_chunks or ():
                self._cite(chunk.web or chunk.retrieved_context or chunk.maps or chunk.image or Source())
        if citations := candidate.citation_metadata:
            for source in citations.citation_sources or citations.citations or ():
                self._cite(source)
        if (reason := candidate.finish_reason) and reason != "FINISH_REASON_UNSPECIFIED":
            if reason in _FAILED:
                raise failures.reported(jsontext.whole(f"{reason}: {candidate.finish_message or ''}"))
            self.writer.stopped(_FINISH.get(reason, "other"), reason)

    def _read_part(self, part: Part) -> None:
        media = part.inline_data or part.file_data
        is_server_tool = part.executable_code or part.code_execution_result or part.tool_call or part.tool_response
        if not (media or is_server_tool or part.function_call):
            self._read_text(part, part.thought_signature)
            return
        self._read_text(part, None)
        self._end_flow()
        if part.function_call:
            self._functions.read(part.function_call, part.thought_signature)
        if is_server_tool:
            self._server_calls.read(part)
        if media and not part.thought:  # drafts, of which the last comes again as the answer
            self._show(media, part.thought_signature)

    def _read_text(self, part: Part, signature: str | None) -> None:
        # A signature with no text field belongs to a step that is hidden or unknown, and is refused if sent back.
        if not (part.text or (signature and (part.thought or part.text is not None))):
            return
        kind: BlockKind = "reasoning" if part.thought else "text"
        if kind != self._flow or (signature and self._signature):
            self._end_flow()
        if part.text:
            self._flow = kind
            if part.thought:
                self.writer.reasoning(part.text)
            else:
                self.writer.text(part.text)
        if self._flow:
            self._signature = signature or self._signature
        elif part.thought:
            self.writer.block("reasoning").close(signed(signature))
        else:
            self.writer.block("data", name="signature").close(signed(signature))

    def _end_flow(self) -> None:
        self.writer.end_flow(signed(self._signature))
        self._flow = self._signature = None

    def _show(self, media: Media, signature: str | None) -> None:
        media_type = media.mime_type or "application/octet-stream"
        if url := f"data:{media_type};base64,{media.data}" if media.data else media.file_uri:
            kind: BlockKind = "image" if media_type.startswith("image/") else "file"
            self.writer.block(kind, url=url, media_type=media_type).close(signed(signature))

    def _cite(self, source: Source) -> None:
        url = source.uri or source.source_uri
        key = (url or source.title, source.text)
        if any(key) and key not in self._cited:
            self._cited.add(key)
            self.writer.source(url, source.title, source.text)

    def _count(self, tokens: Tokens) -> None:
        """Nearly every chunk has counts, so this skips `count` for speed. Google leaves out those that are zero."""
        usage, thoughts = self.usage, tokens.thoughts_token_count
        if tokens.prompt_token_count is not None:
            usage.input = tokens.prompt_token_count + (tokens.tool_use_prompt_token_count or 0)
        if tokens.cached_content_token_count is not None:
            usage.cached = tokens.cached_content_token_count
        if tokens.candidates_token_count is not None or thoughts is not None:
            usage.output, usage.reasoning = (tokens.candidates_token_count or 0) + (thoughts or 0), thoughts
        elif usage.output is None and usage.input is not None and usage.input == tokens.total_token_count:
            usage.output = 0
