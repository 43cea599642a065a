"""The fields of an event that runwire reads. Any of them may be absent or null."""

from typing import Any

from runwire.dialects.base import Wire


class _Camel(Wire, rename="camel", omit_defaults=True):
    pass


class ToolStart(_Camel):
    """Of a call, or of the result of one that Bedrock ran."""

    tool_use_id: str | None = None
    name: str | None = None
    type: str | None = None
    status: str | None = None


class ImageStart(_Camel):
    format: str | None = None


class Start(_Camel):
    tool_use: ToolStart | None = None
    tool_result: ToolStart | None = None
    image: ImageStart | None = None


class ToolInput(_Camel):
    input: Any = None


class Content(_Camel):
    text: str | None = None
    json: Any = None


class Reasoning(_Camel):
    text: str | None = None
    signature: str | None = None
    redacted_content: str | None = None


class Web(_Camel):
    url: str | None = None
    domain: str | None = None


class Location(_Camel):
    web: Web | None = None


class Citation(_Camel):
    title: str | None = None
    source: str | None = None
    source_content: list[Content] | None = None
    location: Location | None = None


class S3Location(_Camel):
    uri: str | None = None


class ImageSource(_Camel):
    bytes: str | None = None
    s3_location: S3Location | None = None


class Image(_Camel):
    source: ImageSource | None = None
    error: Any = None


class Delta(_Camel):
    text: str | None = None
    tool_use: ToolInput | None = None
    tool_result: list[Content] | None = None
    reasoning_content: Reasoning | None = None
    citation: Citation | None = None
    image: Image | None = None


class Tokens(_Camel):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None


class Event(_Camel):
    content_block_index: int | None = None
    start: Start | None = None
    delta: Delta | None = None
    stop_reason: str | None = None
    usage: Tokens | None = None
