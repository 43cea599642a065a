"""Content filters: what may not be said, by the user or by the agent."""

import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby

from msgspec.structs import replace

from runwire.model import events as ev
from runwire.model import jsontext
from runwire.model.events import Event
from runwire.policy.finders import BLOCKED
from runwire.policy.regexes import Regex
from runwire.policy.seals import Alterations

TextHook = Callable[[str], Awaitable[str | None]]

_SENTENCES = re.compile(r".*(?:[.!?]\s|[。！？\n])", re.DOTALL)
_EDGE, _SPACE = r"\b", r"[\s\u00a0\u2000-\u200b\u202f\u3000]+"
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
    """In any case, and not within a longer word, as far as the script has spaces.

    Words that begin alike share their beginning, or a long list would take quadratic time to compile.
    """

    def edge(character: str) -> list[str]:
        return [_EDGE] if character.isascii() and character.isalnum() else []

    def steps(phrase: str) -> list[str]:
        return [*edge(phrase[0]), *(_SPACE if each == " " else re.escape(each) for each in phrase), *edge(phrase[-1])]

    def joined(phrases: list[list[str]], at: int) -> str:
        if len(phrases) == 1:
            return "".join(phrases[0][at:])
        groups = groupby(phrases, lambda phrase: phrase[at : at + 1])
        ways = [step[0] + joined(list(alike), at + 1) if step else "" for step, alike in groups]
        return f"(?:{'|'.join(sorted(ways, key=lambda way: way in ('', _EDGE)))})"  # the longest that fits

    phrases = {" ".join(map(_folded, word.split())) for word in words} - {""}
    return Regex("(?i)" + joined(sorted(map(steps, phrases)), 0))


def _folded(word: str) -> str:
    return lower if len(lower := word.lower()) == len(word) else word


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
