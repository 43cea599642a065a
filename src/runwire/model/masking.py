"""What a run's writer and outbox need of a policy's masks."""

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from runwire.model.events import Event


class Masking:
    """This one masks nothing."""

    is_blocked = False  # the last events were cut at a word that ends the run

    def events(self, events: list[Event]) -> list[Event]:
        """A run's next events as the log is to have them. It changes them in place, and may hold back some text."""
        return events

    def value(self, value: Any) -> Any:
        """The same object, if there is nothing to mask in it."""
        return value

    def patch(self, patch: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """One that does to the masked state what this one does to the backend's."""
        return patch

    def text(self, text: str) -> str:
        return text

    def name(self, name: str) -> str:
        """For what identifies something, in which only a secret is masked."""
        return name

    def objection(self, tool: str, arguments: Any) -> str | None:
        """Why a call must fail, if masking has changed its arguments or would."""
        return None

    def learn(self, credentials: Iterable[str]) -> None:
        """Values that are secret in this run."""


UNMASKED = Masking()
MASKING = ContextVar("masking", default=UNMASKED)  # of the run that this task works for
