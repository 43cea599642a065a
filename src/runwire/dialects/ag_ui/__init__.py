"""A remote agent that speaks AG-UI."""

from runwire.dialects.ag_ui.decoder import TYPES, AgUiDecoder
from runwire.dialects.ag_ui.request import build
from runwire.dialects.base import Dialect
from runwire.dialects.framing import ServerSentEvents
from runwire.dialects.transcript import ToolOptions

DIALECT = Dialect(
    "ag-ui",
    ServerSentEvents,
    AgUiDecoder,
    lambda _, record: isinstance(kind := record.get("type"), str) and kind in TYPES,
    build,
    options=ToolOptions,
)
