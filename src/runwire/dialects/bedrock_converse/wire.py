"""The fields of an event that runwire reads. Any of them may be absent or null."""

from typing import Any

from runwire.dialects.base import Camel


class ToolStart(Camel):
    """Of a call, or of the result of one that Bedrock ran."""

    tool_use_id: str | None = None
    name: str | None = None
    type: str | None = None
    status: str | None = None


class ImageStart(Camel):
    format: str | None = None


class Start(Camel):
    tool_use: ToolStart | None = None
    tool_result: ToolStart | None = None
    image: ImageStart | None = None


class ToolInput(Camel):
    input: Any = None


class Content(Camel):
    text: str | None = None
    json: Any = None


class Reasoning(Camel):
    text: str | None = None
    signature: str | None = None
    redacted_content: str | None = None


class Web(Camel):
    url: str | None = None
    domain: str | None = None


class Location(Camel):
    web: Web | None = None


class Citation(Camel):
    title: str | None = None
    source: str | None = None
    source_content: list[Content] | None = None
    location: Location | None = None


class S3Location(Camel):
    uri: str | None = None


class ImageSource(Camel):
    bytes: str | None = None
    s3_location: S3Location | None = None


class Image(Camel):
    source: ImageSource | None = None
    error: Any = None


class Delta(Camel):
    text: str | None = None
    tool_use: ToolInput | None = None
    tool_result: list[Content] | None = None
    reasoning_content: Reasoning | None = None
    citation: Citation | None = None
    image: Image | None = None


class Tokens(Camel):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None


class Event(Camel):
    content_block_index: int | None = None
    start: Start | None = None
    delta: Delta | None = None
    stop_reason: str | None = None
    usage: Tokens | None = None
