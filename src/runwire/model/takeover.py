"""One backend in the place of another, within a run."""

from typing import TYPE_CHECKING, Any

from runwire.model import events as ev

if TYPE_CHECKING:
    from runwire.model.writer import Writer


class Takeover:
    """What a failed attempt wrote stands until another has something to put in its place, and for good if none has.

    The switch waits here meanwhile, since it names what it discards. So do later events that say nothing.
    """

    def __init__(self, failed: "Writer", state: Any) -> None:
        """`state` is the one that the attempt began with."""
        self._failed = failed
        self._state = state
        self._held: list[ev.Event] = []

    def holds(self, event: ev.Event) -> bool:
        """Is shown each event of the attempts that follow, before that is written."""
        if type(event) is ev.RunRetrying and not event.discarded:
            event.private = (event.private or {}) | {"at": ev.now_ms()}
        elif not (isinstance(event, ev.StepStarted | ev.StepFinished) or getattr(event, "patch", None) == []):
            self.finish(discard=not (type(event) is ev.RunFinished and event.status in ("failed", "cancelled")))
            return False
        self._held.append(event)
        return True

    def finish(self, *, discard: bool = True) -> None:
        failed, switch = self._failed, self._held[0]
        assert isinstance(switch, ev.RunRetrying)
        failed.outbox.takeover = None
        if discard:
            failed.put_state_back(self._state)
            switch.discarded = tuple(failed.ledger.messages)
        failed.give_up(discard=discard)
        for event in self._held:
            failed.outbox.put(event)
