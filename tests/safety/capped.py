"""A real server with little memory and CPU to spare, and a client that can send it anything."""

import asyncio
import json
import resource
from contextlib import asynccontextmanager, suppress

import psutil

from tests.support.gateway import Gateway

MIB = 1 << 20
SPARE_MEMORY = 1536 * MIB  # of address space. A body at the limit is copied several times on its way to a backend
CPU_SECONDS = 60


@asynccontextmanager
async def capped(folder, url, *dialects):
    """Each dialect is an agent of that name. The first is also the default."""
    agents = {"default": dialects[0]} | {name: name for name in dialects}
    backend = f'url = "{url}"\nmodel = "m"\napi_key_env = "KEY"\nretry_for = 0\n'
    config = [f'[backends.{name}]\ndialect = "{name}"\n{backend}' for name in dialects]
    config += [f"[agents.{name}]\nbackends = {{ {dialect} = 1 }}\n" for name, dialect in agents.items()]
    (folder / "runwire.toml").write_text("".join(config))
    async with Gateway(folder, "serve", env={"KEY": "a2V5" * 8, "MALLOC_ARENA_MAX": "2"}) as gateway:
        gateway.http.timeout = 2 * CPU_SECONDS
        pid = gateway.process.pid
        resource.prlimit(pid, resource.RLIMIT_AS, (psutil.Process(pid).memory_info().vms + SPARE_MEMORY,) * 2)
        resource.prlimit(pid, resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)
        yield gateway


async def refusal(server, opening, endless=b"", pause=0.0):
    """Sends `opening`, and then `endless` again and again. Gives the status and the code that come back."""
    reader, writer = await asyncio.open_connection(*server.url.removeprefix("http://").split(":"))

    async def send():
        writer.write(opening)
        with suppress(ConnectionError):
            while endless:
                writer.write(endless)
                await writer.drain()
                await asyncio.sleep(pause)

    sending = asyncio.create_task(send())
    try:
        await reader.readuntil(b"\r\n\r\n")
        problem = json.loads(await reader.readuntil(b'."}'))
        return problem["status"], problem["code"]
    finally:
        sending.cancel()
        writer.transport.abort()


def start_with(header):
    return b"POST /v1/threads/t/runs HTTP/1.1\r\nHost: localhost\r\n%b\r\n\r\n" % header


def endlessly(opening, piece):
    """A script for `Upstream`."""

    async def script(exchange):
        exchange.send(opening)
        with suppress(ConnectionError):
            while not exchange.closed.is_set():
                exchange.send(piece)
                await exchange.writer.drain()
                await asyncio.sleep(0)

    return script


async def ending(server, thread, agent="default"):
    """A run's status, or else its error."""
    last = (await server.run(thread=thread, agent=agent))[-1]
    return "{code}: {message}".format(**last["error"]) if last.get("error") else last["status"]
