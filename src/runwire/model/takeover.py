"""One backend in the place of another, within a run."""

from typing import TYPE_CHECKING, Any

from runwire.model import events as ev

if TYPE_CHECKING:
    from runwire.model.writer import Writer


class Takeover:
    """What a failed attempt wrote stands until another has something to put in its place, and for good if none has.

    The switches wait here meanwhile, since the first of them names what it discards.
    """

    def __init__(self, failed: "Writer", messages: list[str], state: Any) -> None:
        """`messages` are those that the attempt wrote, and `state` is the one that it began with."""
        self.is_over = False
        self._failed = failed
        self._messages = messages
        self._state = state
        self._held: list[ev.RunRetrying] = []

    @property
    def has_output(self) -> bool:
        return bool(self._messages)

    def holds(self, event: ev.Event) -> bool:
        """Is shown each event of the attempts that follow, before that is written."""
        if self.is_over:
            return False
        if type(event) is ev.RunRetrying and not event.discarded:
            event.private = (event.private or {}) | {"at": ev.now_ms()}
            self._held.append(event)
            return True
        is_cut = type(event) is ev.RunFinished and event.status in ("failed", "cancelled")
        self.finish(discard=not is_cut)
        return False

    def finish(self, *, discard: bool = True) -> None:
        self.is_over = True
        if discard:
            self._failed.put_state_back(self._state)
            self._held[0].discarded = tuple(self._messages)
        self._failed.give_up(discard=discard)
        for retrying in self._held:
            self._failed.outbox.put(retrying)
