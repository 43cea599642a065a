"""`eval`: cases from a file or a store, tried on backends."""

import asyncio
import logging
import signal
import sys
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import click
import msgspec

from runwire.backends.settings import ConfigError, read
from runwire.cli.stores import all_heads, progress, with_log
from runwire.evals.cases import Case, read_cases
from runwire.evals.evaluation import Evaluation, Setup
from runwire.evals.expectations import Expect
from runwire.evals.page import page
from runwire.evals.picking import Wanted, cases_in
from runwire.evals.results import Results
from runwire.evals.table import table
from runwire.model import jsontext
from runwire.model.cells import spelled_out
from runwire.protocols import sse
from runwire.server import config as configuration
from runwire.server.evaluation import Options, agent_of, expectations, set_up
from runwire.server.logs import masking_logs
from runwire.store.base import Filter, StoreError
from runwire.store.log import Log

_FAILED, _INTERRUPTED = 1, 130
_SCORES = {"good": 1, "bad": -1}
_LIMIT = 100


class BadInput(click.ClickException):
    exit_code = 2


@dataclass
class Stored:
    """The options that pick stored turns."""

    stored: bool
    feedback: str | None
    failed: bool
    from_backend: str | None
    since: int | None
    until: int | None
    threads: tuple[str, ...]
    tenant: str | None
    limit: int | None

    @property
    def is_used(self) -> bool:
        return any(vars(self).values())


def evaluate(
    file: str | None,
    config: Path,
    backends: tuple[str, ...],
    expect: tuple[str, ...],
    store: str | None,
    save_cases: Path | None,
    html: Path | None,
    json: Path | None,
    verbose: bool,
    **others: Any,
) -> None:
    stored = Stored(**{name: others.pop(name) for name in Stored.__dataclass_fields__})
    if stored.is_used == bool(file) or (file and save_cases):
        raise click.UsageError("Give either a file of cases, or pick stored turns, as with --feedback bad or --stored.")
    with _refusing(f"{config}: "):
        loaded = configuration.load(config)
    with _refusing():
        options, location = read(others, Options), store or loaded.store
        _check_outputs([html, json, save_cases], [file, config, location, *expect])
        if save_cases:
            if save_cases.exists():
                raise ConfigError(f"{save_cases} exists, and may hold checks that were added to it. Name a new file.")
            picked = _picked(location, agent_of(loaded, options.agent), stored)
            _write(save_cases, (f"{jsontext.dumps(case)}\n" for case in picked), is_private=True)
            return
        sys.path += [str(path.resolve()) for path in (Path(), config.parent, Path(file or "").parent)]  # for scorers
        setup = set_up(loaded, backends, options, list(map(_expected, expect)))
        cases = _read(file, setup) if file else _vetted(_picked(location, setup.agent, stored), setup)
    logging.getLogger("runwire").disabled = not verbose  # the results say what failed
    # Leaving the runner waits for any thread in which an agent is stuck, so the results come first.
    with masking_logs(setup.masks), _refusing(), asyncio.Runner() as runner:
        results, was_stopped = runner.run(_run(Evaluation(setup, cases)))
        click.echo(table(results), err="-" in (str(json), str(html)))
        if json:
            _write(json, [msgspec.json.format(jsontext.dumps(results)), "\n"], is_private=not file)
        if html:
            _write(html, page(results), is_private=not file)
    sys.exit(_INTERRUPTED if was_stopped else 0 if results.passed else _FAILED)


async def _run(evaluation: Evaluation) -> tuple[Results, bool]:
    loop = asyncio.get_running_loop()

    def stop(*_: object) -> None:
        for number in earlier:  # a second one ends the process at once
            signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(work.cancel)

    with progress(None, "Evaluating", evaluation.size) as bar:
        work = asyncio.create_task(evaluation.run(lambda: bar.update(1)))
        earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        await asyncio.wait([work])
    if work.cancelled():
        return evaluation.so_far(), True
    for number, handler in earlier.items():
        signal.signal(number, handler)
    return work.result(), False


@contextmanager
def _refusing(before: str = "") -> Iterator[None]:
    try:
        yield
    except (ConfigError, StoreError, click.ClickException) as error:
        raise BadInput(spelled_out(f"{before}{error}")) from None
    except OSError as error:
        raise BadInput(spelled_out(f"{error.filename or 'A file cannot be written'}: {error.strerror}.")) from None


def _expected(given: str) -> Expect:
    try:
        return expectations(given if given.lstrip().startswith("{") else Path(given).read_text("utf-8-sig"))
    except (OSError, UnicodeError):
        raise ConfigError(f"--expect: {given!r} is neither a JSON object nor a UTF-8 file that holds one.") from None
    except ConfigError as error:
        raise ConfigError(f"--expect: {error}") from None


def _read(file: str, setup: Setup) -> list[Case]:
    with click.open_file(file, "rb") as lines:
        return read_cases("standard input" if file == "-" else file, lines, setup.vet)


def _vetted(cases: list[Case], setup: Setup) -> list[Case]:
    for case in cases:
        try:
            setup.vet(case)
        except ConfigError as error:
            raise ConfigError(f"{case.id}: {error} To edit the cases, use --save-cases.") from None
    return cases


def _picked(location: str, agent: str, stored: Stored) -> list[Case]:
    score, limit = _SCORES.get(stored.feedback or ""), stored.limit or _LIMIT
    wanted, cases = Wanted(agent, score, stored.failed, stored.from_backend, stored.since, stored.until), list[Case]()

    async def pick(log: Log) -> None:
        with progress(count(), "Reading threads") as bar:
            async for thread_id in _threads(log, stored):
                cases.extend(await cases_in(log, thread_id, wanted, limit - len(cases)))
                bar.update(1)
                if len(cases) == limit:
                    break

    with_log(location, pick, read_only=True, frozen=True)
    if not cases:
        raise ConfigError(f"no stored turn of the agent {agent!r} fits.")
    more = ", which is the --limit" if len(cases) == limit else ""
    click.echo(f"Picked {len(cases)} turn(s){more}.", err=True)
    return cases


async def _threads(log: Log, stored: Stored) -> AsyncIterator[str]:
    named = dict.fromkeys(map(jsontext.whole, stored.threads))
    for thread_id in named:
        if (head := await log.head(thread_id)) is None or head.status == "erased":
            raise ConfigError(f"the thread {thread_id!r} {'was erased' if head else 'is not in the store'}.")
    if named and not stored.tenant:
        for thread_id in named:
            yield thread_id
        return
    async for head in all_heads(log, Filter(tenants=[stored.tenant] if stored.tenant else None)):
        if head.updated_at < (stored.since or 0):
            return
        if head.id in named or not named:
            yield head.id


def _check_outputs(outputs: list[Path | None], inputs: list[str | Path | None]) -> None:
    """Before the work, which may take hours."""
    taken = {Path(each).resolve() for each in inputs if each}
    for path in (each for each in outputs if each and str(each) != "-"):
        if path.resolve() in taken:
            raise ConfigError(f"{path} is another of this command's files, and would be overwritten.")
        taken.add(path.resolve())
        is_new = not path.exists()
        path.open("a").close()
        if is_new:
            path.unlink()


def _write(path: Path, texts: Iterable[str], *, is_private: bool) -> None:
    """What comes from a store is, like the store, for its owner only."""
    if str(path) == "-":
        for text in texts:
            click.echo(sse.escape(text.encode()), nl=False)
        return
    path.touch(0o600 if is_private else 0o666)
    if is_private and path.is_file():  # it may have been there, and may be a device
        path.chmod(0o600)
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.writelines(texts)
