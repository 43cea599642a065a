"""Agents that speak A2A 1.0 or 0.3, over JSON-RPC or REST."""

from typing import Any

from runwire.dialects.a2a import request
from runwire.dialects.a2a.decoder import A2aDecoder
from runwire.dialects.a2a.framer import EventsOrJson
from runwire.dialects.a2a.wire import A2aOptions
from runwire.dialects.base import Dialect


def _recognises(_: bytes, record: dict[str, Any]) -> bool:
    if "jsonrpc" in record or "statusUpdate" in record or "artifactUpdate" in record:
        return True
    inner = record.get("task") or record.get("message") or record
    if not isinstance(inner, dict):
        return False
    is_task = "contextId" in inner and ("status" in inner or "artifact" in inner)
    return is_task or ("messageId" in inner and ("parts" in inner or inner.get("role") == "ROLE_AGENT"))


DIALECT = Dialect(
    "a2a",
    EventsOrJson,
    A2aDecoder,
    _recognises,
    request.build,
    options=A2aOptions,
    numbering="none",  # some servers count each connection's events afresh
    takes_history=lambda options: "text",
    rejoin=request.rejoin,
    replays=False,
    cancel=request.cancel,
)
