"""The fields of a chunk that runwire reads. Any of them may be absent or null."""

from typing import Any

from runwire.dialects.base import Camel


class PartialArg(Camel):
    json_path: str | None = None
    string_value: str | None = None
    number_value: int | float | None = None
    bool_value: bool | None = None
    will_continue: bool | None = None


class FunctionCall(Camel):
    id: str | None = None
    name: str | None = None
    args: Any = None
    partial_args: list[PartialArg] | None = None
    will_continue: bool | None = None


class Code(Camel):
    id: str | None = None
    language: str | None = None
    code: str | None = None


class CodeResult(Camel):
    id: str | None = None
    outcome: str | None = None
    output: str | None = None


class ServerTool(Camel):
    """A call of one of Google's own tools, or its response."""

    id: str | None = None
    tool_type: str | None = None
    tool_name: str | None = None
    args: dict[str, Any] | None = None
    response: Any = None


class Media(Camel):
    mime_type: str | None = None
    data: str | None = None
    file_uri: str | None = None


class Part(Camel):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    function_call: FunctionCall | None = None
    executable_code: Code | None = None
    code_execution_result: CodeResult | None = None
    tool_call: ServerTool | None = None
    tool_response: ServerTool | None = None
    inline_data: Media | None = None
    file_data: Media | None = None


class Content(Camel):
    parts: list[Part] | None = None


class Source(Camel):
    uri: str | None = None
    source_uri: str | None = None
    title: str | None = None
    text: str | None = None


class GroundingChunk(Camel):
    web: Source | None = None
    retrieved_context: Source | None = None
    maps: Source | None = None
    image: Source | None = None


class Grounding(Camel):
    grounding_chunks: list[GroundingChunk] | None = None


class Citations(Camel):
    citation_sources: list[Source] | None = None
    citations: list[Source] | None = None  # Vertex AI's name for them


class Candidate(Camel):
    index: int | None = None
    content: Content | None = None
    finish_reason: str | None = None
    finish_message: str | None = None
    grounding_metadata: Grounding | None = None
    citation_metadata: Citations | None = None


class Feedback(Camel):
    block_reason: str | None = None


class Tokens(Camel):
    prompt_token_count: int | None = None
    tool_use_prompt_token_count: int | None = None
    cached_content_token_count: int | None = None
    candidates_token_count: int | None = None
    thoughts_token_count: int | None = None
    total_token_count: int | None = None


class Chunk(Camel):
    candidates: list[Candidate] | None = None
    prompt_feedback: Feedback | None = None
    usage_metadata: Tokens | None = None
    error: Any = None
