"""What the commands that work on a store share."""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

import click

from runwire.store.base import Filter, Head, StoreError
from runwire.store.log import Log
from runwire.store.sqlite import SqliteStore

T = TypeVar("T")

_PAGE = 1000


def with_log(
    location: str, work: Callable[[Log], Awaitable[None]], *, read_only: bool, may_be_new: bool = False
) -> None:
    async def run() -> None:
        store = SqliteStore(location, read_only=read_only)
        try:
            await work(await Log.open(store))
        finally:
            await store.close()

    if not (read_only or may_be_new or Path(location).expanduser().exists()):
        raise click.ClickException(f"There is no store {location}.")
    try:
        asyncio.run(run())
    except StoreError as error:
        raise click.ClickException(str(error)) from None


async def all_heads(log: Log, wanted: Filter, before: int | None = None) -> AsyncIterator[Head]:
    """Newest first; with `before`, those that have had no run since that time."""
    place = None if before is None else (before, "")
    while heads := await log.heads(_PAGE, place, wanted):
        place = heads[-1].updated_at, heads[-1].id
        for head in heads:
            yield head


def progress(items: Sequence[T], label: str) -> AbstractContextManager[Any]:
    return click.progressbar(items, label=label, file=sys.stderr, hidden=not sys.stderr.isatty())
