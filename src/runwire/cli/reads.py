"""`reads`: the record of what operators have read."""

import asyncio

import click

from runwire.model.events import encode_lines
from runwire.protocols import sse
from runwire.store.base import ReadFilter, StoreError
from runwire.store.sqlite import SqliteStore

_PAGE = 1000


def print_reads(location: str, thread_id: str | None) -> None:
    async def run() -> None:
        store, before = SqliteStore(location, read_only=True), None
        try:
            while reads := await store.reads(_PAGE, before, ReadFilter(thread_id=thread_id)):
                click.echo(sse.escape(encode_lines(reads)), nl=False)
                before = reads[-1].id
        finally:
            await store.close()

    try:
        asyncio.run(run())
    except StoreError as error:
        raise click.ClickException(str(error)) from None
