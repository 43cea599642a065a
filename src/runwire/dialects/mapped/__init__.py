"""An in-house format, described in the backend's `options`."""

from runwire.dialects.base import Dialect
from runwire.dialects.framing import ServerSentEvents
from runwire.dialects.mapped.decoder import MappedDecoder
from runwire.dialects.mapped.options import Mapping
from runwire.dialects.mapped.request import build

# Only its rules can tell whether a stream is of this dialect, so the decoder decides that.
DIALECT = Dialect(
    "mapped",
    ServerSentEvents,
    MappedDecoder,
    lambda name, value: True,
    build,
    options=Mapping,
    takes_history=lambda mapping: (
        "text" if mapping.sends & {"history", "messages"} or mapping.names_conversation else "none"
    ),
)
