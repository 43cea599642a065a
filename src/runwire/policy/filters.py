"""Content filters: what may not be said, by the user or by the agent."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from runwire.model import events as ev
from runwire.model import jsontext
from runwire.model.events import Event
from runwire.policy.finders import BLOCKED
from runwire.policy.regexes import Regex
from runwire.policy.seals import Alterations
from runwire.policy.words import Words

TextHook = Callable[[str], Awaitable[str | None]]

_SENTENCES = re.compile(r".*(?:[.!?]\s|[。！？\n])", re.DOTALL)
_LONGEST_WAIT = 1000  # characters without the end of a sentence


class Blocked(Exception):
    """A filter's hook raises it to end the run as `content_filter`."""


@dataclass(frozen=True)
class Filters:
    """For one side of the conversation."""

    patterns: list[tuple[str, Regex | Words]] = field(default_factory=list)
    hooks: list[TextHook] = field(default_factory=list)

    @property
    def may_end(self) -> bool:
        return bool(self.hooks) or any(name == BLOCKED for name, _ in self.patterns)

    async def judged(self, text: str) -> str:
        """Raises `Blocked`."""
        for hook in self.hooks if text.strip() else ():
            changed = await hook(text)
            text = text if changed is None else jsontext.whole(changed)
        return text


class OutputFilter:
    """Puts the text of a run's events, which is already masked, through the filters' hooks."""

    def __init__(self, filters: Filters) -> None:
        self.is_hurried = False  # then text that no hook has read is dropped
        self._filters = filters
        self._unread: dict[str, ev.BlockDelta] = {}  # by block: what waits for the end of its sentence
        self._alterations = Alterations()

    async def read(self, event: Event, passed: list[Event]) -> None:
        """Adds what may pass. Raises `Blocked`."""
        if not self._filters.hooks:
            passed.append(event)
        elif type(event) is ev.BlockDelta:
            earlier = self._unread.pop(event.block_id, None)
            text = (earlier.delta if earlier else "") + event.delta
            if (cut := _whole_sentences(text)) < len(text):
                self._unread[event.block_id] = replace(event, delta=text[cut:])
            await self._pass(replace(event, delta=text[:cut]), passed)
        else:
            if type(event) is ev.BlockFinished and (rest := self._unread.pop(event.block_id, None)):
                await self._pass(rest, passed)
            if type(event) is ev.InterruptRaised and event.message:
                event.message = await self._judged(event.message)
            passed.append(self._alterations.follow(event))

    async def flush(self, passed: list[Event]) -> None:
        while self._unread:
            await self._pass(self._unread.popitem()[1], passed)

    async def _pass(self, event: ev.BlockDelta, passed: list[Event]) -> None:
        if (text := await self._judged(event.delta)) != event.delta:
            self._alterations.note(event.block_id)
        if text:
            passed.append(replace(event, delta=text))

    async def _judged(self, text: str) -> str:
        return "" if self.is_hurried else await self._filters.judged(text)


def _whole_sentences(text: str) -> int:
    if found := _SENTENCES.match(text):
        return found.end()
    return (text.rfind(" ") + 1 or len(text)) if len(text) > _LONGEST_WAIT else 0
