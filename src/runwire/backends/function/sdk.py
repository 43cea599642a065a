"""The `openai` and `anthropic` SDKs: their streams in, and the history in their form."""

from collections.abc import AsyncIterable
from typing import Any

from msgspec.structs import replace

from runwire.dialects import failures, registry
from runwire.dialects.base import Dialect, Target
from runwire.dialects.reader import BodyReader
from runwire.model import jsontext
from runwire.model.request import Request
from runwire.model.writer import Writer

_DIALECTS = ("openai-chat", "openai-responses", "anthropic")
_PATHS = {"completions": "openai-chat", "responses": "openai-responses", "messages": "anthropic"}


def request_body(dialect: str, request: Request) -> dict[str, Any]:
    request = replace(request, lane="sdk")  # the thread's state is the function's, and no part of the prompt
    body: dict[str, Any] = registry.load(dialect).request(request, Target(origin=f"sdk {dialect}")).body
    return body


async def relay(stream: Any, writer: Writer) -> None:
    """The SDK's own parsing is skipped where its response can be read directly: it costs thirty times ours."""
    response = getattr(stream, "response", None)
    dialect = response is not None and _PATHS.get(response.url.path.rpartition("/")[2])
    try:
        if response is not None and dialect and not response.is_stream_consumed:
            reader = _reader(registry.load(dialect), writer)
            await _read_bytes(response.aiter_bytes(), reader)
        else:
            await _read_chunks(stream, writer)
    finally:
        await close(stream)


async def close(stream: Any) -> None:
    if closing := getattr(stream, "aclose", None) or getattr(stream, "close", None):
        await closing()


def _reader(dialect: Dialect, writer: Writer) -> BodyReader:
    writer.origin = f"sdk {dialect.name}"
    return BodyReader(dialect, writer)


async def _read_bytes(body: AsyncIterable[bytes], reader: BodyReader) -> None:
    cut = None
    reads = aiter(body)
    while not reader.ended:
        try:
            data = await anext(reads)
        except StopAsyncIteration:
            break
        except Exception as error:  # the SDK's HTTP client has errors of its own
            cut = failures.truncated(type(error).__name__)
            break
        reader.feed(data)
        await reader.writer.drain()
    reader.close(cut)


async def _read_chunks(chunks: AsyncIterable[Any], writer: Writer) -> None:
    """A stream that the application has wrapped, or is making itself."""
    reader = None
    async for chunk in chunks:
        value = chunk.model_dump(mode="json", exclude_unset=True) if hasattr(chunk, "model_dump") else chunk
        record = (b"", jsontext.storable(value), b"")
        if reader is None and (
            dialect := next((d for name in _DIALECTS if (d := registry.load(name)).owns(record)), None)
        ):
            reader = _reader(dialect, writer)
        if reader:
            reader.feed_records([record])
            await writer.drain()
    if reader is None:
        raise failures.not_a_stream("openai or anthropic", b"")
    reader.close()
