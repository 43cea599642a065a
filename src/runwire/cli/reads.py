"""`reads`: the record of what operators have read."""

import click

from runwire.cli.stores import with_log
from runwire.model.events import encode_lines
from runwire.protocols import sse
from runwire.store.base import ReadFilter
from runwire.store.log import Log

_PAGE = 1000


def print_reads(location: str, thread_id: str | None) -> None:
    async def work(log: Log) -> None:
        before = None
        while reads := await log.store.reads(_PAGE, before, ReadFilter(thread_id=thread_id)):
            click.echo(sse.escape(encode_lines(reads)), nl=False)
            before = reads[-1].id

    with_log(location, work, read_only=True)
