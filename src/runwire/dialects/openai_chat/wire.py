"""The fields of a chunk that runwire reads. Any of them may be absent or null."""

from typing import Any

from runwire.dialects.base import Wire


class Function(Wire):
    name: str | None = None
    arguments: Any = None


class Fragment(Wire):
    index: int | None = None
    id: str | int | None = None
    function: Function | None = None
    extra_content: Any = None  # Gemini's signature


class ExecutedTool(Wire):
    index: int | None = None
    type: str = "tool"
    arguments: Any = None
    output: Any = None


class Link(Wire):
    url: str | None = None
    title: str | None = None
    content: str | None = None


class Annotation(Wire):
    url_citation: Link | None = None


class ContentPart(Wire):
    text: str | None = None
    thinking: "str | list[ContentPart] | None" = None
    image_url: str | Link | None = None


class Delta(Wire):
    content: str | list[ContentPart] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    thinking: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    refusal: str | None = None
    tool_calls: list[Fragment] | None = None
    function_call: Function | None = None
    executed_tools: list[ExecutedTool] | None = None
    annotations: list[Annotation] | None = None
    images: list[ContentPart] | None = None


class Choice(Wire):
    index: int | None = None
    delta: Delta | None = None
    finish_reason: str | None = None
    error: Any = None


class TokenDetails(Wire):
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


class Tokens(Wire):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_cache_hit_tokens: int | None = None
    prompt_tokens_details: TokenDetails | None = None
    completion_tokens_details: TokenDetails | None = None


class Groq(Wire):
    usage: Tokens | None = None
    error: Any = None


class Chunk(Wire):
    choices: list[Choice] | None = None
    usage: Tokens | None = None
    error: Any = None
    message: Any = None  # older vLLM puts an error's fields at the top
    x_groq: Groq | None = None
    search_results: list[Link] | None = None
    citations: list[str | Link] | None = None
