"""A backend in a process of its own, so that its work is neither counted nor held up by the benchmark's."""

import asyncio
import multiprocessing
from contextlib import contextmanager

from tests.support.upstream import Upstream


@contextmanager
def apart(main, *args):
    """Runs `main(pipe, *args)`, which may be async, in a new process. Yields the pipe's other end."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_run, args=(main, theirs, *args), daemon=True)
    process.start()
    theirs.close()
    try:
        yield ours
    finally:
        process.kill()
        process.join()


def _run(main, *args):
    if work := main(*args):
        asyncio.run(work)


@contextmanager
def upstream(script):
    """Yields the URL of a backend that answers each request by `await script(exchange)`, as the tests' does."""
    with apart(_serve, script) as pipe:
        yield pipe.recv()


async def _serve(pipe, script):
    async def answer(exchange):
        backend.exchanges.clear()  # or it would keep every request
        await script(exchange)

    async with Upstream() as backend:
        backend.script = answer
        pipe.send(backend.url)
        await asyncio.Future()
