"""Content filters: what may not be said, by the user or by the agent."""

import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from runwire.model import events as ev
from runwire.model import jsontext
from runwire.model.events import Event
from runwire.policy.regexes import Regex
from runwire.policy.seals import Alterations
from runwire.policy.texts import placeholder

MASKED = "filter"  # the name of the mask that a filter's words get
BLOCKED = "blocked"  # the same, for a filter that ends the run

TextHook = Callable[[str], Awaitable[str | None]]

_SENTENCES = re.compile(r".*(?:[.!?]\s|[。！？\n])", re.DOTALL)
_LONGEST_WAIT = 1000  # characters without the end of a sentence


class Blocked(Exception):
    """A filter's hook raises it to end the run as `content_filter`."""


@dataclass(frozen=True)
class Filters:
    """For one side of the conversation."""

    patterns: list[tuple[str, Regex]] = field(default_factory=list)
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


def any_of(words: Iterable[str]) -> Regex:
    """In any case, and not within a longer word, as far as the script has spaces."""

    def edge(character: str) -> str:
        return r"\b" if character.isascii() and character.isalnum() else ""

    phrases = sorted({" ".join(word.split()) for word in words} - {""}, key=lambda phrase: (-len(phrase), phrase))
    ways = (edge(phrase[0]) + r"\s+".join(map(re.escape, phrase.split())) + edge(phrase[-1]) for phrase in phrases)
    return Regex("(?i)" + "|".join(ways))


class OutputFilter:
    """Reads the text of a run's events, in which the filters' patterns have already been masked."""

    def __init__(self, filters: Filters) -> None:
        self._filters = filters
        self._ends_at = placeholder(BLOCKED) if any(name == BLOCKED for name, _ in filters.patterns) else None
        self._unread: dict[str, ev.BlockDelta] = {}  # by block: what waits for the end of its sentence
        self._alterations = Alterations()

    async def read(self, event: Event, passed: list[Event]) -> None:
        """Adds what may pass. Raises `Blocked`."""
        if type(event) is ev.BlockDelta:
            earlier = self._unread.pop(event.block_id, None)
            text = (earlier.delta if earlier else "") + event.delta
            before, blocked, _ = text.partition(self._ends_at) if self._ends_at else (text, "", "")
            cut = len(before) if blocked or not self._filters.hooks else _whole_sentences(text)
            await self._pass(replace(event, delta=text[:cut]), passed)
            if blocked:
                raise Blocked
            if cut < len(text):
                self._unread[event.block_id] = replace(event, delta=text[cut:])
            return
        if type(event) is ev.BlockFinished and (rest := self._unread.pop(event.block_id, None)):
            await self._pass(rest, passed)
        passed.append(self._alterations.follow(event))

    async def _pass(self, event: ev.BlockDelta, passed: list[Event]) -> None:
        if (text := await self._filters.judged(event.delta)) != event.delta:
            self._alterations.note(event.block_id)
        if text:
            passed.append(replace(event, delta=text))


def _whole_sentences(text: str) -> int:
    if found := _SENTENCES.match(text):
        return found.end()
    return (text.rfind(" ") + 1 or len(text)) if len(text) > _LONGEST_WAIT else 0
