"""Dify's service API: chat, agent, chatflow and workflow apps."""

from runwire.dialects.base import Dialect
from runwire.dialects.dify import request
from runwire.dialects.dify.decoder import DifyDecoder
from runwire.dialects.framing import ServerSentEvents

DIALECT = Dialect(
    "dify",
    ServerSentEvents,
    DifyDecoder,
    lambda _, record: "event" in record and bool(record.keys() & {"task_id", "workflow_run_id", "conversation_id"}),
    request.build,
    options=request.DifyOptions,
    takes_history=lambda options: "text" if options.app != "workflow" or options.history_input else "none",
    cancel=request.cancel,
    feedback=request.feedback,
)
