"""The gateway as a process: listening, signals and shutdown."""

import asyncio
import gc
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, nullcontext, suppress
from functools import partial
from time import monotonic
from typing import Any

import uvicorn
from uvicorn.loops.auto import auto_loop_factory

from runwire.backends.settings import ConfigError
from runwire.backends.transports.http import is_loopback
from runwire.server.direct import DirectHttp, DirectWebSocket
from runwire.server.library import Runwire
from runwire.server.otel import exporting, wanted_exporters
from runwire.server.signals import TICK, Signals, finishes
from runwire.server.websocket import MAX_MESSAGE
from runwire.server.workers import Workers
from runwire.store.opening import is_shared

_BACKLOG = 4096
_MOST_UNSENT = 128 << 10
_FAREWELL_SECONDS = 1  # for readers to take the last events
_ACCEPTS_A_TURN = 32  # uvloop accepts one connection a turn for each listening descriptor, and busy turns are long
_GREETING_SECONDS = 0.5  # for a connection that has just been made to send its request


def serve(wire: Runwire, on_ready: Callable[[str], None]) -> None:
    """Run until SIGTERM or SIGINT. `on_ready` gets the server's URL."""
    if not (wire.login or is_loopback(wire.config.host)):
        raise ConfigError(
            f"with no login, runwire listens on loopback only, not on {wire.config.host!r}. To turn one on, add an "
            '[auth] table to runwire.toml, with jwt_secret_env = "RUNWIRE_JWT_SECRET" or a jwks_url.'
        )
    config = wire.config
    if config.workers > 1 and not is_shared(wire.store):
        raise ConfigError(
            "several workers need PostgreSQL, since a SQLite file serves one process. "
            "Give a postgresql:// URL in --store or RUNWIRE_STORE."
        )
    if config.workers > 1 and not hasattr(os, "fork"):
        raise ConfigError("this system cannot fork workers. Run several servers on the same database instead.")
    wanted_exporters()  # so that one which is missing is told of once, before anything starts
    wire.metrics.share(config.workers)
    signals = Signals(config.drain_timeout)
    if wire.reloader and hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, wire.reloader.ask)
    _allow_many_connections()
    with _listen(config.host, config.port) as listener:  # first, so that a port in use costs no run its life
        url = f"http://{f'[{config.host}]' if ':' in config.host else config.host}:{listener.getsockname()[1]}"
        work, announce = partial(_run, wire, listener, signals), partial(on_ready, url)
        if config.workers == 1:
            work(0, announce)
        else:
            with Workers(work, signals) as workers:
                workers.keep(config.workers, announce, partial(_keep_current, wire))
                listener.close()  # or the port would take connections after the last worker has stopped answering


def _keep_current(wire: Runwire) -> None:
    """A worker that takes another's place starts with its parent's agents."""
    if wire.reloader and (agents := wire.reloader.look()):
        wire.use(agents)


def _run(wire: Runwire, listener: socket.socket, signals: Signals, place: int, on_ready: Callable[[], None]) -> None:
    async def until_told() -> None:
        async with AsyncExitStack() as stack:
            opening = asyncio.create_task(stack.enter_async_context(wire.opened()))
            if await finishes(opening, unless=lambda: signals.count):
                opening.result()
                # Nearly all garbage is freed by its reference count, and a full collection would stall every stream.
                gc.freeze()
                gc.set_threshold(50_000, 20, 20)
                await _Server(wire, listener, signals, on_ready).serve([listener.dup() for _ in range(_ACCEPTS_A_TURN)])

    signals.exit_if_stuck()
    wire.metrics.take_place(place)
    with exporting(wanted_exporters()), asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
        runner.run(until_told())


class _Server(uvicorn.Server):
    """uvicorn waits for open responses before it tells the application anything, so the runs are drained first."""

    def __init__(self, wire: Runwire, listener: socket.socket, signals: Signals, on_ready: Callable[[], None]) -> None:
        settings = uvicorn.Config(
            wire,
            http=DirectHttp,
            ws=DirectWebSocket,
            ws_max_size=MAX_MESSAGE,
            ws_per_message_deflate=False,  # it would be paid for each reader, in CPU and in memory
            ws_ping_interval=None,  # the sweep sends heartbeats, with no timer for each connection
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_graceful_shutdown=_FAREWELL_SECONDS + 1,
        )
        super().__init__(settings)
        self._wire = wire
        self._on_ready = on_ready
        self._listener = listener
        self._signals = signals

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    def capture_signals(self) -> Any:
        return nullcontext()

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._signals.count > 0

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if not self._signals.count_for_all:
            await asyncio.sleep(TICK)  # the parent may be about to get the same signal
        if not self._signals.count_for_all:  # the other workers go on, and can take what this one would refuse
            await self._stop_listening()
        await finishes(asyncio.create_task(self._wire.drain()), unless=lambda: self._signals.count > 1)
        await self._stop_listening()
        await self._wire.drain(0)
        asyncio.get_running_loop().call_later(_FAREWELL_SECONDS, self._abort_connections)
        await super().shutdown(sockets)

    async def _stop_listening(self) -> None:
        """Whoever has connected gets an answer. After a reset, a proxy could not tell whether a run had started."""
        for server in self.servers:
            server.close()
        waiting = []
        with self._listener, suppress(OSError):
            self._listener.setblocking(False)
            while True:
                waiting.append(self._listener.accept()[0])
        loop, deadline = asyncio.get_running_loop(), monotonic() + _GREETING_SECONDS
        protocol = partial(DirectHttp, self.config, self.server_state, self.lifespan.state)
        await asyncio.gather(
            *(loop.connect_accepted_socket(protocol, each) for each in waiting), return_exceptions=True
        )
        while True:
            await asyncio.sleep(TICK / 10)
            if monotonic() > deadline or all(getattr(each, "cycle", True) for each in self.server_state.connections):
                return

    def _abort_connections(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise ConfigError(f"cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}. Try --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted connections inherit it
    if sys.platform == "linux":  # or the kernel would hold up to 4 MB for each reader that has stopped reading
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _MOST_UNSENT)
    return listener


def _allow_many_connections() -> None:
    """Each stream takes two descriptors, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 65536 if hard < 0 else min(hard, 65536)), hard))
