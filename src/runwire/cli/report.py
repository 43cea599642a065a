"""`report`: how each backend has done, and the runs behind a figure."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
from msgspec import Struct

from runwire.backends.settings import ConfigError, nearest, read
from runwire.cli import report_text as text
from runwire.cli.stores import with_store
from runwire.evals.report import report
from runwire.evals.report_figures import FIGURES, FigureName
from runwire.evals.report_runs import runs_behind
from runwire.evals.report_scope import Scope, times_of
from runwire.model import jsontext
from runwire.model.codes import CODES, known
from runwire.model.errors import Problem
from runwire.model.price import Price
from runwire.protocols import sse
from runwire.server.config_file import prices_in, store_beside, table_in
from runwire.store.base import Store


class _Needed(Struct):
    store: str = "runwire.db"
    backends: dict[str, dict[str, Any]] = {}


def print_report(
    store: str | None,
    config: Path | None,
    agent: str | None,
    backend: str | None,
    since: str | None,
    until: str | None,
    form: str,
    runs: str | None,
    error: str | None,
    limit: int,
) -> None:
    configured, prices = _configured(config)
    figure = _figure(runs) if runs is not None else "failures" if error is not None else None
    agent, backend, error = (name and jsontext.whole(name) for name in (agent, backend, error))
    if error is not None and known(error) != error:
        raise click.UsageError(
            f"--error: the report has no code {error!r}. {nearest(error, [*sorted(CODES), 'other'])}"
        )
    try:
        scope = Scope(agent, backend, *times_of(since, until), None, lambda _, name: prices.get(name))
    except Problem as problem:
        raise click.UsageError(str(problem)) from None

    async def work(store: Store) -> None:
        await _check_names(store, scope)
        if figure is None:
            made = await report(store, scope)
            lines = {"table": text.report_table, "csv": text.report_csv, "json": _json}[form](made)
        else:
            page, more = await runs_behind(store, scope, figure, limit, error=error)
            lines = {"table": text.runs_table, "csv": text.runs_csv, "json": _json}[form](page)
            if more:
                click.echo(f"These are the first {limit:,}. For more, raise --limit.", err=True)
        click.echo("\n".join(lines))

    with_store(store or configured, work, read_only=True)


def _configured(config: Path | None) -> tuple[str, dict[str, Price]]:
    """The store and the prices."""
    path = config or Path("runwire.toml")
    try:
        table = table_in(path) if config or path.exists() else {}
        needed = read({key: table[key] for key in _Needed.__struct_fields__ if key in table}, _Needed)
        return store_beside(path, needed.store), prices_in(needed.backends)
    except ConfigError as error:
        raise click.ClickException(f"{path}: {error}") from None


def _figure(given: str) -> FigureName:
    for name in FIGURES:
        if name.lower() == given.lower().replace("-", "").replace("_", ""):
            return name
    raise click.UsageError(f"--runs: there is no figure {given!r}. {nearest(given, FIGURES)}")


async def _check_names(store: Store, scope: Scope) -> None:
    """A misspelt name must not look like a quiet day."""
    if scope.agent is None and scope.backend is None:
        return
    async with store.figures() as source:
        left = await source.series()
    for what, wanted in (("agent", scope.agent), ("backend", scope.backend)):
        names = sorted({getattr(series, what) for series in left})
        if names and wanted not in (None, *names):
            subject = "The store" if what == "agent" or scope.agent is None else f"The agent {scope.agent!r}"
            raise click.ClickException(
                f"{subject} has no run of the {what} {wanted!r}. It has: {', '.join(map(repr, names))}."
            )
        left = [series for series in left if wanted in (None, getattr(series, what))]


def _json(value: Struct | Sequence[Struct]) -> Iterator[str]:
    yield sse.escape(jsontext.encode(value)).decode()
