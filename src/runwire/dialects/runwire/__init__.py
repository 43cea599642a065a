"""Another runwire, through its native API."""

from runwire.dialects.base import Dialect
from runwire.dialects.framing import ServerSentEvents
from runwire.dialects.runwire import questions, request
from runwire.dialects.runwire.decoder import RunwireDecoder

DIALECT = Dialect(
    "runwire",
    ServerSentEvents,
    RunwireDecoder,
    lambda _, record: record.keys() >= {"type", "channel", "runId"},
    request.build,
    takes_history=lambda options: "text",
    rejoin=request.rejoin,
    cancel=request.cancel,
    feedback=request.feedback,
    early_answer=questions.early_answer,
)
