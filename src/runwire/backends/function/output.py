"""What a function shows. Each method is awaited, so that one that outruns the disk can be slowed."""

import asyncio
import base64
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from time import monotonic
from typing import Any

import jsonpatch

from runwire.backends.function.journal import Journal
from runwire.backends.turns import give_way
from runwire.model import jsontext
from runwire.model.events import BlockKind
from runwire.model.writer import FULL, Writer

_WRITES_A_TURN = 500  # before other work gets the event loop
_HEAVY = 20  # what anything but a delta counts for
_SLOW = 0.001  # seconds


class Output:
    def __init__(self, writer: Writer, journal: Journal) -> None:
        self._writer = writer
        self._journal = journal
        self._outbox = writer.outbox
        self._writes = 0
        # Code that runs again must see the state as it saw it the first time, until it gets to something new.
        notes = journal.notes
        self._old_state = [self._outbox.state_at(notes.since, writer.namespace)] if notes.goes_on else None

    async def text(self, delta: str) -> None:
        """Add to the answer."""
        if self._journal.should_say(delta, self._writer):
            self._writer.text(delta)
            self._writes += 1
            if self._writes >= _WRITES_A_TURN or self._outbox.size >= FULL:
                await self._pause()

    async def reasoning(self, delta: str) -> None:
        await self._say(self._writer.reasoning, delta, weight=1)

    async def status(self, line: str) -> None:
        """A line about what is going on. It is no part of the answer."""
        await self._say(self._writer.status, line)

    async def source(self, url: str, title: str | None = None, quote: str | None = None) -> None:
        await self._say(self._writer.source, url, title, quote)

    async def image(self, content: bytes | str, media_type: str = "image/png") -> None:
        """An image, as its bytes or a URL."""
        await self._say(self._media, "image", content, media_type, None)

    async def file(self, content: bytes | str, media_type: str, name: str | None = None) -> None:
        """A file, as its bytes or a URL."""
        await self._say(self._media, "file", content, media_type, name)

    async def custom(self, name: str, data: Any, *, id: str | None = None, transient: bool = False) -> None:
        """Data on the channel `custom:NAME`. It replaces earlier data with its `id`; transient data is not stored."""
        await self._send(partial(self._writer.custom, transient=transient), name, data, id, is_stored=not transient)

    async def ui(self, *messages: dict[str, Any]) -> None:
        """A2UI messages that create or change a surface."""
        for message in messages:
            await self._say(self._writer.ui, message)

    @property
    def state(self) -> Any:
        """A copy of this agent's state."""
        return deepcopy(self._old_state[0]) if self._old_state else jsontext.copy(self._writer.state)

    async def set_state(self, state: Any) -> None:
        """Publish the whole state. The log keeps only what changed."""
        began = monotonic()
        if await self._send(self._writer.set_state, state):
            self._old_state = None
        elif self._old_state:
            self._old_state = [deepcopy(state)]
        if (worked := monotonic() - began) > _SLOW:  # a large state takes long, even where nothing is written
            await give_way(worked)

    async def patch_state(self, *patch: dict[str, Any]) -> None:
        """Change the state by RFC 6902 operations, at a cost that does not depend on its size."""
        if await self._send(self._writer.patch_state, list(patch)):
            self._old_state = None
        elif self._old_state:
            self._old_state = [jsonpatch.apply_patch(self._old_state[0], deepcopy(list(patch)), in_place=True)]

    async def _say(self, write: Callable[..., None], *args: Any, weight: int = _HEAVY) -> None:
        if self._journal.should_say(args, self._writer):
            write(*args)
            await self._wrote(weight)

    async def _send(self, write: Callable[..., None], *args: Any, is_stored: bool = True) -> bool:
        if is_new := self._journal.should_send(args, is_stored=is_stored):
            write(*args)
            await self._wrote(_HEAVY)
        return is_new

    async def _wrote(self, weight: int) -> None:
        self._writes += weight
        if self._writes >= _WRITES_A_TURN or self._writer.full:
            await self._pause()

    async def _pause(self) -> None:
        self._writes = 0
        await (self._outbox.drain() if self._writer.full else asyncio.sleep(0))

    def _media(self, kind: BlockKind, content: bytes | str, media_type: str, name: str | None) -> None:
        url = content if isinstance(content, str) else f"data:{media_type};base64,{base64.b64encode(content).decode()}"
        self._writer.block(kind, url=url, media_type=media_type, name=name).close()
