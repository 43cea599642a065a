"""What a function shows. Each method is awaited, so that one that outruns the disk can be slowed."""

import asyncio
import base64
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from runwire.backends.function.journal import Journal
from runwire.model.events import BlockKind
from runwire.model.writer import FULL, Writer

_WRITES_A_TURN = 500  # before other work gets the event loop


class Output:
    def __init__(self, writer: Writer, journal: Journal) -> None:
        self._writer = writer
        self._journal = journal
        self._outbox = writer.outbox
        self._writes = 0

    async def text(self, delta: str) -> None:
        """Add to the answer."""
        if not (self._journal.any_muted and self._journal.is_muted()):
            self._writer.text(delta)
            self._writes += 1
            if self._writes >= _WRITES_A_TURN or self._outbox.size >= FULL:
                await self._pause()

    async def reasoning(self, delta: str) -> None:
        await self._show(self._writer.reasoning, delta, weight=1)

    async def status(self, line: str) -> None:
        """A line about what is going on. It is no part of the answer."""
        await self._show(self._writer.status, line)

    async def source(self, url: str, title: str | None = None, quote: str | None = None) -> None:
        await self._show(self._writer.source, url, title, quote)

    async def image(self, content: bytes | str, media_type: str = "image/png") -> None:
        """An image, as its bytes or a URL."""
        await self._show(self._media, "image", content, media_type, None)

    async def file(self, content: bytes | str, media_type: str, name: str | None = None) -> None:
        """A file, as its bytes or a URL."""
        await self._show(self._media, "file", content, media_type, name)

    async def custom(self, name: str, data: Any, *, id: str | None = None, transient: bool = False) -> None:
        """Data on the channel `custom:NAME`. It replaces earlier data with its `id`; transient data is not stored."""
        await self._show(self._writer.custom, name, data, id, transient=transient)

    async def ui(self, *messages: dict[str, Any]) -> None:
        """A2UI messages that create or change a surface."""
        for message in messages:
            await self._show(self._writer.ui, message)

    @property
    def state(self) -> Any:
        """A copy of this agent's state."""
        return deepcopy(self._writer.state)

    async def set_state(self, state: Any) -> None:
        """Publish the whole state. The log keeps only what changed."""
        await self._show(self._writer.set_state, state)

    async def _show(self, write: Callable[..., None], *args: Any, weight: int = 20, **keywords: Any) -> None:
        if not (self._journal.any_muted and self._journal.is_muted()):
            write(*args, **keywords)
            self._writes += weight
            if self._writes >= _WRITES_A_TURN or self._writer.full:
                await self._pause()

    async def _pause(self) -> None:
        self._writes = 0
        await (self._outbox.drain() if self._writer.full else asyncio.sleep(0))

    def _media(self, kind: BlockKind, content: bytes | str, media_type: str, name: str | None) -> None:
        url = content if isinstance(content, str) else f"data:{media_type};base64,{base64.b64encode(content).decode()}"
        self._writer.block(kind, url=url, media_type=media_type, name=name).close()
