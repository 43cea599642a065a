"""A thread's title and metadata."""

from runwire.model import jsontext
from runwire.model.errors import Problem
from runwire.model.events import ThreadUpdated
from runwire.model.request import Labels
from runwire.store.base import Head

_MAX_METADATA = 16 << 10


def relabelled(head: Head | None, labels: Labels) -> ThreadUpdated | None:
    """The event for what changes, if anything does. `head` is None for a thread that is only now beginning."""
    event = ThreadUpdated(run_id=(head and head.run_id) or "")
    if labels.title != (head and head.title):
        event.title = labels.title
    old = (head and head.metadata) or {}
    new = {key: value for key, value in (old | (labels.metadata or {})).items() if value is not None}
    if len(jsontext.encode(new)) > _MAX_METADATA:
        raise Problem(413, "metadata_too_large", f"A thread's metadata is limited to {_MAX_METADATA >> 10} KiB.")
    if not jsontext.same(old, new):
        event.metadata = new
    return None if event.title is None and event.metadata is None else event
