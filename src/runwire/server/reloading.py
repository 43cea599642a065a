"""Following `runwire.toml` while the server runs."""

import asyncio
import logging
import mmap
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic

from runwire.backends.settings import ConfigError
from runwire.runtime.agent import Agent
from runwire.server import config as configuration
from runwire.server.config import Config

logger = logging.getLogger("runwire")

_LOOK_SECONDS = 0.5
_RELOADED = ("backends", "agents")


class Reloader:
    def __init__(self, path: Path, build: Callable[[Config], list[Agent]]) -> None:
        self.path = path.absolute()
        self.counts: Counter[str] = Counter()  # "applied" and "refused"
        self._build = build
        self._tried = self._seen = self._read()
        self._first = configuration.load(self.path)
        self._has_agents = bool(self._first.agents)
        self._asked, self._heeded = mmap.mmap(-1, 1), 0  # a count that forks share
        self._looked = 0.0
        self._loading = threading.Lock()

    def ask(self, *_: object) -> None:
        """Reload at the next look, in every worker, even if the file is the same. A signal's handler may call it."""
        self._asked[0] = (self._asked[0] + 1) % 256

    def look(self) -> list[Agent] | None:
        """The new agents, if the file has changed and is good. It must be the same twice, or it may be half written."""
        if monotonic() < self._looked + _LOOK_SECONDS:
            return None
        before, self._seen, self._looked = self._seen, self._read(), monotonic()
        heeded, self._heeded = self._heeded, self._asked[0]
        has_changed = self._first.watch and self._seen == before != self._tried
        if not (has_changed or heeded != self._heeded):
            return None
        try:
            return self.load()
        except Exception as error:  # a module that it names may raise anything
            said = f" {error}" if isinstance(error, ConfigError) else ""
            logger.error("%s was not reloaded, and the old settings stay.%s", self.path, said, exc_info=not said)
            return None

    def load(self) -> list[Agent]:
        with self._loading:
            self._tried = self._read()
            try:
                agents = self._checked(config := configuration.load(self.path))
            except Exception:
                self.counts["refused"] += 1
                raise
        self.counts["applied"] += 1
        fixed = (key for key in Config.__struct_fields__ if key not in _RELOADED)
        waiting = [key for key in fixed if getattr(config, key) != getattr(self._first, key)]
        but = f" These take a restart, and are as they were: {', '.join(waiting)}." if waiting else ""
        logger.warning("%s was reloaded.%s", self.path, but)
        return agents

    async def follow(self, apply: Callable[[list[Agent]], None]) -> None:
        while True:
            await asyncio.sleep(1.1 * _LOOK_SECONDS)
            if agents := await asyncio.to_thread(self.look):
                apply(agents)

    def _checked(self, config: Config) -> list[Agent]:
        if self._has_agents and not config.agents:  # the agent that stands in for none would hide nothing
            raise ConfigError("it has no [agents.NAME] table left, as if it were cut short. That takes a restart.")
        try:
            agents = self._build(config)
        except SystemExit as error:
            raise ConfigError(f"a module that it names exits when it is imported: {error}") from None
        self._has_agents = bool(config.agents)
        return agents

    def _read(self) -> tuple[int, bytes] | None:
        with suppress(OSError):
            return self.path.stat().st_mtime_ns, self.path.read_bytes()
        return None
