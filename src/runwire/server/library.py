"""runwire as an ASGI application, to mount in a host's or to serve alone."""

import asyncio
import signal
import threading
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from os import PathLike
from pathlib import Path
from types import FrameType
from typing import Any

from msgspec import UNSET, UnsetType
from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from runwire.backends.settings import ConfigError
from runwire.model.errors import Problem
from runwire.model.price import Price
from runwire.runtime.agent import Agent, Backend
from runwire.runtime.erasure import keep_for, keep_sweeping
from runwire.runtime.notices import Listener
from runwire.runtime.runtime import Runtime
from runwire.server import config as configuration
from runwire.server.agents import from_python
from runwire.server.app import create_app
from runwire.server.config import Config, build_backend
from runwire.server.guard import ON_REFUSAL, LocalOnly, refuse
from runwire.server.login import tickets
from runwire.server.login.login import Identify
from runwire.server.logs import masking_logs
from runwire.server.metrics import Metrics
from runwire.server.reloading import Reloader
from runwire.server.streams import Streams
from runwire.store.opening import open_store


class Runwire:
    def __init__(
        self,
        agents: Mapping[str, Any] | Any = None,
        *,
        identify: Identify | UnsetType | None = UNSET,
        store: str | PathLike[str] | None = None,
        config: str | PathLike[str] | Config | None = None,
        origins: Sequence[str] = (),
        on_notice: Listener | None = None,
    ) -> None:
        """`agents` is a backend or an `Agent`, or several by name; `config` adds those of a `runwire.toml`.

        `identify` is an async function from the HTTP request to its user. Leave it out if `config` has `[auth]`, or
        pass None to say that there is no login.
        `origins` are those of other sites' pages that may call it. With no login, list the host's own too.
        `on_notice` is an async function that is told, at least once, of each run that ends or asks.
        """
        self.reloader = Reloader(Path(config), self._build) if config and not isinstance(config, Config) else None
        self.config = config if isinstance(config, Config) else configuration.load(Path(config)) if config else Config()
        self.store = str(store or self.config.store)
        self.config.origins = [*self.config.origins, *map(configuration.origin_of, origins)]
        self.login = configuration.build_login(self.config.auth, identify)
        given = agents if isinstance(agents, Mapping) else {} if agents is None else {"default": agents}
        self._given = [from_python(name, agent) for name, agent in given.items()]
        self._built: dict[str, tuple[dict[str, Any], Backend]] = {}  # the configuration's, with their tables
        self.agents = self._build(self.config)
        self._listeners = configuration.build_listeners(self.config.notices, on_notice)
        self.metrics = Metrics(lambda: self.reloads)
        self._app: ASGIApp | None = None
        self._open: tuple[Runtime, Streams] | None = None

    @property
    def reloads(self) -> Counter[str]:
        return self.reloader.counts if self.reloader else Counter()

    async def reload(self) -> None:
        """Read the configuration's backends and agents again, now. If it raises, the old ones stay."""
        if self.reloader is None:
            raise ConfigError("there is no file to reload. Give a path as `config`.")
        self.use(await asyncio.to_thread(self.reloader.load))

    def use(self, agents: list[Agent]) -> None:
        self.agents = agents
        if self._open:
            self._open[0].reconfigure(agents)

    def _prices(self) -> dict[str, Price | None]:
        return {name: backend.price for name, (_, backend) in self._built.items()}

    def _build(self, config: Config) -> list[Agent]:
        """A backend whose table is as it was keeps its connections and its breaker."""
        if self._given and not (config.backends or config.agents):
            return self._given
        built = {
            name: old if (old := self._built.get(name)) and old[0] == table else (table, build_backend(name, table))
            for name, table in config.backends.items()
        }
        agents = configuration.build_agents(config, {name: backend for name, (_, backend) in built.items()})
        self._built, taken = built, {agent.name for agent in self._given}
        return self._given + [agent for agent in agents if agent.name not in taken]

    @asynccontextmanager
    async def lifespan(self, _host: object = None) -> AsyncIterator[None]:
        """Give this to the host application: a mounted one's own lifespan is never run."""
        async with self.opened():
            with self._draining_on_signals():
                yield

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        with masking_logs(lambda: [agent.policy.masks for agent in self.agents]):
            async with self._serving():
                yield

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        metrics = self.metrics if self.config.metrics else None
        store = await open_store(self.store, lease=self.config.lease_seconds)
        try:
            runtime = await Runtime.open(store, self.agents, self._listeners, self.config.limits, meter=metrics)
        except BaseException:
            await store.close()
            raise
        if self.login and runtime.threads.node:
            self.login.tickets.share(runtime.threads.node.secret)
        if self.config.retention_days:
            runtime.spawn(keep_for(runtime, self.config.retention_days))
        runtime.spawn(keep_sweeping(runtime))
        if self.reloader:
            runtime.spawn(self.reloader.follow(self.use))
        streams = Streams(self.config.heartbeat)
        sweeping = asyncio.create_task(streams.sweep())
        if metrics:
            metrics.watch(runtime, streams)
        app = create_app(
            runtime,
            streams,
            self.login,
            self.config.origins,
            metrics,
            has_console=self.config.console,
            prices=self._prices,
        )
        self._open, self._app = (runtime, streams), app if self.login else LocalOnly(app, self.config.origins)
        try:
            yield
        finally:
            self._open = self._app = None
            sweeping.cancel()
            await runtime.close(self.config.drain_timeout)
            streams.close()

    async def drain(self, seconds: float | None = None) -> None:
        """Refuse new runs, let the active ones finish for `drain_timeout`, and then end them and every stream."""
        if self._open:
            runtime, streams = self._open
            await runtime.drain(self.config.drain_timeout if seconds is None else seconds)
            streams.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        tickets.take_from_query(scope)
        ON_REFUSAL.set(self.metrics.count_refusal)
        if scope["type"] == "lifespan":  # served alone, with no host around it
            await Router(lifespan=self.lifespan)(scope, receive, send)
        elif self._app:
            await self._app(scope, receive, send)
        else:
            detail = "runwire is not open. Give its `lifespan` to the host, as in FastAPI(lifespan=wire.lifespan)."
            await refuse(Problem(503, "not_open", detail), scope, receive, send)

    @contextmanager
    def _draining_on_signals(self) -> Iterator[None]:
        """A host's server waits for open streams before it ends the lifespan, so they must be ended on its signal."""
        loop, tasks = asyncio.get_running_loop(), []
        on_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGTERM, signal.SIGINT) if on_main_thread else ()
        earlier = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}

        def on_signal(number: int, frame: FrameType | None) -> None:
            loop.call_soon_threadsafe(lambda: tasks.append(loop.create_task(self.drain())))
            earlier[signal.Signals(number)](number, frame)

        for number in earlier:
            signal.signal(number, on_signal)
        try:
            yield
        finally:
            for number, handler in earlier.items():
                if signal.getsignal(number) is on_signal:
                    signal.signal(number, handler)
