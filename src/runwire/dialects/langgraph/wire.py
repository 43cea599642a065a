"""LangGraph's stream parts, limited to the fields in use. They are read from a server's JSON or a graph's objects."""

from typing import Any

from runwire.dialects.base import Wire

Path = tuple[str, ...]  # LangGraph's namespace: `node:task` for each subgraph

_OF_BARE_TEXT = {"type", "text", "index", "id"}


class CallPiece(Wire):
    name: str | None = None
    id: str | None = None
    index: int | str | None = None
    args: Any = None


class InputDetails(Wire):
    cache_read: int | None = None


class OutputDetails(Wire):
    reasoning: int | None = None


class Tokens(Wire):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_token_details: InputDetails | None = None
    output_token_details: OutputDetails | None = None


class Extras(Wire):
    reasoning_content: Any = None
    refusal: Any = None


class Message(Wire):
    type: str = ""
    id: str | None = None
    content: str | list[Any] | None = None
    additional_kwargs: Extras | None = None
    tool_calls: list[CallPiece] | None = None
    invalid_tool_calls: list[CallPiece] | None = None
    tool_call_chunks: list[CallPiece] | None = None
    usage_metadata: Tokens | None = None
    chunk_position: str | None = None
    tool_call_id: str | None = None
    status: str | None = None

    @property
    def is_chunk(self) -> bool:
        """LangGraph.js calls a chunk "ai" too."""
        return self.type == "AIMessageChunk" or (self.type == "ai" and self.tool_call_chunks is not None)


def bare_text(content: Any) -> str | None:
    """A chunk's content, if it is text and no more. Anthropic's models and OpenAI's Responses put that in a block."""
    if type(content) is list and len(content) == 1 and type(block := content[0]) is dict:
        content = block.get("text") if block.get("type") == "text" and block.keys() <= _OF_BARE_TEXT else None
    return content if type(content) is str else None


class Origin(Wire):
    """Where a message was made."""

    langgraph_checkpoint_ns: str | None = None
    ls_model_type: Any = None  # if a model made it, and not a node


class Interrupt(Wire):
    value: Any = None
    id: str | None = None
    response_schema: Any = None


class Task(Wire):
    """The start of a node, which alone has `triggers`, or its end."""

    id: str
    name: str = ""
    triggers: Any = None
    input: Any = None
    result: Any = None
    error: Any = None
    interrupts: list[Interrupt] | None = None


class PlannedTask(Wire):
    id: str = ""
    name: str = ""
    result: Any = None
    state: Any = None  # if LangGraph knows of a subgraph in it
    interrupts: tuple[Interrupt, ...] = ()

    @property
    def names(self) -> tuple[str, str]:
        """A subgraph of it has the first for its namespace if it keeps its own memory, and otherwise the second."""
        return self.name, f"{self.name}:{self.id}"


class Address(Wire):
    checkpoint_id: str | None = None
    checkpoint_ns: str | None = None


class Config(Wire):
    configurable: Address | None = None


class Progress(Wire):
    source: str | None = None
    step: int | None = None


class Checkpoint(Wire):
    config: Config | None = None
    metadata: Progress | None = None
    next: tuple[str, ...] = ()
    tasks: tuple[PlannedTask, ...] = ()

    @property
    def id(self) -> str | None:
        return self.config.configurable.checkpoint_id if self.config and self.config.configurable else None

    @property
    def namespace(self) -> str:
        return (self.config and self.config.configurable and self.config.configurable.checkpoint_ns) or ""

    @property
    def source(self) -> str | None:
        return self.metadata.source if self.metadata else None

    @property
    def step(self) -> int | None:
        return self.metadata.step if self.metadata else None


class Stored(Wire):
    """An entry of a thread's history. Its tasks have their last questions, answered or not."""

    checkpoint: Address | None = None
    tasks: tuple[PlannedTask, ...] = ()


class RunInfo(Wire):
    run_id: str | None = None
    attempt: int = 1
