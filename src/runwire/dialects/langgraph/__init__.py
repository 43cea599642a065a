"""A LangGraph server. `Translator` and `turn` also serve a graph in the same process."""

from runwire.dialects.base import Dialect
from runwire.dialects.langgraph import request
from runwire.dialects.langgraph.decoder import GraphDecoder, recognises
from runwire.dialects.langgraph.framer import StampedEvents
from runwire.dialects.langgraph.options import GraphOptions

DIALECT = Dialect(
    "langgraph",
    StampedEvents,
    GraphDecoder,
    recognises,
    request.start,
    authorise=lambda key: {"X-Api-Key": key},
    options=GraphOptions,
    numbering="opaque",
    needs_model=True,
    rejoin=request.rejoin,
    cancel=request.cancel,
)
