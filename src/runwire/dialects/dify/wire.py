from typing import Any

import msgspec

from runwire.dialects.base import Wire


class File(Wire):
    url: str | None = None
    remote_url: str | None = None
    type: str | None = None
    filename: str | None = None
    mime_type: str | None = None
    belongs_to: str | None = None
    transfer_method: str | None = None


class Usage(Wire):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Citation(Wire):
    document_name: str | None = None
    content: str | None = None


class Metadata(Wire):
    usage: Usage | None = None
    retriever_resources: list[Citation] | None = None


class Field(Wire):
    output_variable_name: str
    type: str = ""


class Action(Wire):
    id: str
    title: str = ""


class Form(Wire):
    form_id: str
    form_token: str | None = None
    node_title: str | None = None
    form_content: str | None = None
    inputs: list[Field] | None = None
    actions: list[Action] | None = None
    resolved_default_values: dict[str, Any] | None = None


class FormEvent(Wire):
    data: Form


class Data(Wire):
    """Of a workflow's events."""

    text: str | None = None
    reasoning: str | None = None
    from_variable_selector: list[str] | None = None
    node_id: str | None = None
    node_type: str | None = None
    title: str | None = None
    iteration_id: str | None = None
    loop_id: str | None = None
    status: str | None = None
    error: str | None = None
    outputs: Any = None
    process_data: Any = None
    files: list[File] | None = None


class Event(File):
    """`message_file` has a file's fields as its own."""

    event: str = ""
    conversation_id: str | None = None
    message_id: str | None = None
    task_id: str | None = None
    workflow_run_id: str | None = None
    id: str | None = None
    answer: str | None = None
    from_variable_selector: list[str] | None = None
    thought: str | None = None
    tool: str | None = None
    tool_input: Any = None
    observation: Any = None
    metadata: Metadata | None = None
    files: list[File] | None = None
    data: Data | None = None


class Head(Wire):
    event: str = ""


EVENT = msgspec.json.Decoder(Event)
FORM = msgspec.json.Decoder(FormEvent)
HEAD = msgspec.json.Decoder(Head)
