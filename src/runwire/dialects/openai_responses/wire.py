"""The fields of an event that runwire reads. Any of them may be absent or null."""

from typing import Any

from runwire.dialects.base import Header, Wire

Json = dict[str, Any]  # kept as it came, because it goes back in the next request


class Annotation(Wire):
    url: str | None = None
    title: str | None = None
    filename: str | None = None


class Part(Wire):
    type: str | None = None
    text: str | None = None
    refusal: str | None = None
    annotations: list[Annotation] | None = None


class Identity(Wire):
    """What any kind of item may say about itself."""

    type: str | None = None
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    status: str | None = None


class Prose(Wire):
    """What a message or a reasoning item says."""

    content: list[Part] | str | None = None
    summary: list[Part] | None = None


class TokenDetails(Wire):
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


class Tokens(Wire):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: TokenDetails | None = None
    output_tokens_details: TokenDetails | None = None


class Incomplete(Wire):
    reason: str | None = None


class Response(Wire):
    id: str | None = None
    status: str | None = None
    output: list[Json] | None = None
    usage: Tokens | None = None
    error: Any = None
    incomplete_details: Incomplete | None = None


class Event(Header):
    output_index: int | None = None
    item_id: str | None = None
    content_index: int | None = None
    summary_index: int | None = None
    delta: str | None = None
    text: str | None = None
    refusal: str | None = None
    arguments: Any = None
    input: str | None = None
    part: Part | None = None
    annotation: Annotation | None = None
    item: Json | None = None
    response: Response | None = None
