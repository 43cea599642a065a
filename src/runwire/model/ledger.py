"""What the writers of one run share."""

from collections import defaultdict
from collections.abc import Callable, Sequence, Sized
from typing import TYPE_CHECKING, Any

from runwire.model import sizes
from runwire.model.errors import RunFailure
from runwire.model.events import Event, InterruptRaised, Namespace, Usage
from runwire.model.outbox import Outbox
from runwire.model.patches import Patcher
from runwire.model.surfaces import Surfaces
from runwire.model.view import View

if TYPE_CHECKING:
    from runwire.model.messages import MessageWriter
    from runwire.model.parts import OpenCall
    from runwire.model.writer import Writer

MAX_OPEN = 5000


def check_room(those_open: Sized, what: str) -> None:
    """Closing one of them looks through the others."""
    if len(those_open) >= MAX_OPEN and sizes.is_limited():
        raise RunFailure("invalid_output", f"A run has at most {MAX_OPEN} {what} open at once.")


class Scope:
    """One agent of the tree, and what is open in it."""

    __slots__ = (
        "children",
        "ended",
        "lanes",
        "namespace",
        "previous",
        "state",
        "state_is_logged",
        "state_is_masked",
        "steps",
    )

    def __init__(self, namespace: Namespace, history: View | None) -> None:
        self.namespace = namespace
        self.ended = False
        self.lanes: dict[MessageWriter, None] = {}  # the writers that have a message open
        self.children: dict[Namespace, Writer] = {}
        self.steps: list[str] = []
        messages = reversed(history.messages) if history and (not namespace or history.subagents) else ()
        self.previous = next((message.id for message in messages if message.namespace == namespace), None)
        self.state: Any = {}  # may be the history's own object, so it is never changed in place until `state_is_logged`
        self.state_is_logged = False
        self.state_is_masked = False  # by this run, whose masks may be stricter than those of the one that left it


class Ledger:
    def __init__(self, outbox: Outbox, history: View | None, catalogs: Sequence[dict[str, Any]]) -> None:
        self.outbox = outbox
        self.history = history
        self.scopes: dict[Namespace, Scope] = {}  # those that are open
        self.calls: dict[str, OpenCall] = {}  # those with no result yet
        self.questions: list[InterruptRaised] = []
        self.usages: list[Usage] = []
        self.surfaces = Surfaces(history.surfaces, catalogs, history.messages) if history else Surfaces(None, catalogs)
        self.patcher = Patcher()
        self.withdrawals = 0
        self.messages: list[str] = []  # all that were begun
        self.attempt = 1
        self.attempts_before = 0  # on other backends
        self.has_spare: Callable[[RunFailure], bool] | None = None  # whether another backend would take over
        self.scrubbers: list[Callable[[str], str]] = []  # each takes credentials out of a failure's cause
        self.memos: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self.unsaved: defaultdict[str, dict[str, Any]] = defaultdict(dict)  # rides on the next event

    def put(self, event: Event, namespace: Namespace) -> None:
        event.namespace = namespace
        if self.unsaved and not getattr(event, "transient", False):
            unsaved, self.unsaved = self.unsaved, defaultdict(dict)
            event.private = (event.private or {}) | {"memo": dict(unsaved)}
        if not ((takeover := self.outbox.takeover) and takeover.holds(event)):
            self.outbox.put(event)

    def scrubbed(self, text: str) -> str:
        for scrub in self.scrubbers:
            text = scrub(text)
        return text

    def usage(self) -> Usage | None:
        return total_of(self.usages)


def total_of(usages: list[Usage]) -> Usage | None:
    total = Usage()
    for name in Usage.__struct_fields__:
        if known := [count for usage in usages if (count := getattr(usage, name)) is not None]:
            setattr(total, name, sum(known))
    return None if total == Usage() else total
