"""The fields of an event that runwire reads. Any of them may be absent or null."""

from typing import Any

from runwire.dialects.base import Header, Wire

Json = dict[str, Any]  # kept as it came, because it goes back in the next request


class Citation(Wire):
    url: str | None = None
    source: str | None = None
    title: str | None = None
    document_title: str | None = None
    cited_text: str | None = None


class Block(Wire):
    type: str | None = None
    text: str | None = None
    citations: list[Json] | None = None
    thinking: str | None = None
    signature: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None


class Container(Wire):
    id: str | None = None


class Delta(Wire):
    """What is added to a block, or to the message."""

    type: str | None = None
    text: str | None = None
    partial_json: str | None = None
    thinking: str | None = None
    signature: str | None = None
    citation: Json | None = None
    content: Any = None
    encrypted_content: Any = None
    stop_reason: str | None = None
    container: Container | None = None


class OutputDetails(Wire):
    thinking_tokens: int | None = None


class Tokens(Wire):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    output_tokens_details: OutputDetails | None = None


class Message(Wire):
    content: list[Json] | None = None
    stop_reason: str | None = None
    container: Container | None = None
    usage: Tokens | None = None


class Event(Header):
    index: int | None = None
    delta: Delta | None = None
    content_block: Json | None = None
    incomplete: bool | None = None
    message: Message | None = None
    usage: Tokens | None = None
