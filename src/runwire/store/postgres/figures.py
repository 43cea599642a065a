"""Reading the attempts' rows of a PostgreSQL store."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from itertools import count
from typing import Any

from runwire.store.base import Series
from runwire.store.postgres.lines import Connection, Lines, escaped, plain

_SECONDS = 120
_SETTINGS = f"""
SET LOCAL enable_seqscan = on; SET LOCAL work_mem = '64MB'; SET LOCAL plan_cache_mode = force_custom_plan;
SET LOCAL statement_timeout = '{_SECONDS}s'; SET LOCAL idle_in_transaction_session_timeout = '{_SECONDS}s'
"""
# One look in the index for each, where DISTINCT would read every row.
_SERIES = """
WITH RECURSIVE found AS (
    (SELECT series, agent, backend FROM attempts ORDER BY series LIMIT 1)
    UNION ALL SELECT next.* FROM found, LATERAL (
        SELECT series, agent, backend FROM attempts WHERE series > found.series ORDER BY series LIMIT 1
    ) AS next
) SELECT * FROM found
"""


class PostgresFigures:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def fetch(self, query: str, values: Sequence[Any] = ()) -> list[Any]:
        numbers = count(1)
        numbered = re.sub(r"\?", lambda _: f"${next(numbers)}", query)
        return [plain(row) for row in await self._connection.fetch(numbered, *escaped([*values]))]

    async def series(self) -> list[Series]:
        return [Series(*row) for row in await self.fetch(_SERIES)]

    def of_tenants(self, tenants: list[str | None]) -> tuple[str, list[Any]]:
        return "has_owner AND array_position(?::text[], tenant) > 0", [tenants]

    def in_lots(self, threads: int) -> tuple[str, str]:
        return "attempts", "thread"

    def run_id(self, stored: Any, secret: Any) -> str | None:
        return str(stored)


@asynccontextmanager
async def figures_on(lines: Lines) -> AsyncIterator[PostgresFigures]:
    async with lines.connection() as connection, connection.transaction(isolation="repeatable_read", readonly=True):
        await connection.execute(_SETTINGS)
        yield PostgresFigures(connection)
