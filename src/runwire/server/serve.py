"""The gateway as a process: listening, signals and shutdown."""

import asyncio
import gc
import os
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

import uvicorn
from uvicorn.loops.auto import auto_loop_factory

from runwire.backends.http import is_loopback
from runwire.backends.settings import ConfigError
from runwire.runtime.agent import Agent
from runwire.runtime.runtime import Runtime
from runwire.server.app import create_app
from runwire.server.config import Config
from runwire.server.direct import DirectHttp
from runwire.server.streams import Streams
from runwire.store.sqlite import SqliteStore

_BACKLOG = 4096
_FAREWELL_SECONDS = 1  # for readers to take the last events
_ACCEPTS_A_TURN = 32  # uvloop accepts one connection a turn for each listening descriptor, and busy turns are long
_LAST_RESORT_SECONDS = 10  # after the drain; for a disk or a name lookup that hangs in a thread


def serve(config: Config, agents: list[Agent], on_ready: Callable[[str], None]) -> None:
    """Run until SIGTERM or SIGINT. `on_ready` gets the server's URL."""
    if not is_loopback(config.host):
        raise ConfigError(f"runwire has no login yet, so it listens on loopback only, not on {config.host!r}.")
    _allow_many_connections()
    with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
        runner.run(_serve(config, agents, on_ready))


async def _serve(config: Config, agents: list[Agent], on_ready: Callable[[str], None]) -> None:
    runtime = await Runtime.open(SqliteStore(config.store), agents)
    try:
        listener = _listen(config.host, config.port)
        streams = Streams(config.heartbeat)
        sweeping = asyncio.create_task(streams.sweep())
        host = f"[{config.host}]" if ":" in config.host else config.host
        server = _Server(config, runtime, streams, lambda: on_ready(f"http://{host}:{listener.getsockname()[1]}"))
        # Nearly all garbage is freed by its reference count, and a full collection would stall every stream.
        gc.freeze()
        gc.set_threshold(20_000, 20, 20)
        await server.serve([listener, *(listener.dup() for _ in range(_ACCEPTS_A_TURN - 1))])
        sweeping.cancel()
    finally:
        await runtime.close()


class _Server(uvicorn.Server):
    """uvicorn waits for open responses before it tells the application anything, so the runs are drained first."""

    def __init__(self, config: Config, runtime: Runtime, streams: Streams, on_ready: Callable[[], None]) -> None:
        settings = uvicorn.Config(
            create_app(runtime, streams, config.origins),
            http=DirectHttp,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_graceful_shutdown=_FAREWELL_SECONDS + 1,
        )
        super().__init__(settings)
        self._runtime = runtime
        self._streams = streams
        self._drain_timeout = config.drain_timeout
        self._on_ready = on_ready
        self._hurry = False

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._hurry = self.should_exit  # a second signal ends the wait for runs
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        last_resort = threading.Timer(self._drain_timeout + _LAST_RESORT_SECONDS, os._exit, [1])
        last_resort.daemon = True
        last_resort.start()
        draining = asyncio.create_task(self._runtime.drain(self._drain_timeout))
        while not draining.done() and not self._hurry:
            await asyncio.wait([draining], timeout=0.1)
        await self._runtime.drain(0)
        self._streams.close()
        asyncio.get_running_loop().call_later(_FAREWELL_SECONDS, self._abort_connections)
        await super().shutdown(sockets)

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
    return listener


def _allow_many_connections() -> None:
    """Each stream takes two descriptors, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 65536 if hard < 0 else min(hard, 65536)), hard))
