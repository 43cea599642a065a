"""`compact`, `erase` and `backup`."""

from collections.abc import Awaitable, Callable
from functools import partial
from math import isnan
from pathlib import Path

import click
from msgspec import Struct

from runwire.backends.capture.folder import Folder
from runwire.backends.settings import ConfigError, read
from runwire.cli.stores import all_heads, progress, run_command, with_log, with_store
from runwire.model import jsontext
from runwire.model.events import now_ms
from runwire.model.request import Caller
from runwire.runtime import erasure
from runwire.runtime.runtime import Runtime
from runwire.server.config_file import table_in
from runwire.store.base import DAY, Filter, StoreError, person_of
from runwire.store.compaction import compact as compact_thread
from runwire.store.log import Log
from runwire.store.opening import open_store, shown


class _Backend(Struct):
    record: str | None = None


class _Config(Struct):
    backends: dict[str, _Backend] = {}


def compact(store: str) -> None:
    """A damaged thread is reported and left as it is, and the others are still packed."""

    async def each_thread(log: Log, label: str, work: Callable[[str], Awaitable[None]]) -> None:
        with progress([head.id async for head in all_heads(log, Filter()) if head.id not in damage], label) as ids:
            for thread_id in ids:
                try:
                    await work(thread_id)
                except StoreError as error:
                    if not error.is_damage:
                        raise
                    damage[thread_id] = f"{thread_id}: {error}"

    async def check(log: Log) -> None:
        async def read(thread_id: str) -> None:
            async for _ in log.whole(thread_id):
                pass

        await each_thread(log, "Checking", read)

    async def pack(log: Log) -> None:
        before = await log.store.size()
        await log.flush()
        await each_thread(log, "Compacting", partial(compact_thread, log.store, fully=True))
        await log.store.shrink()
        click.echo(f"The store took {before:,} bytes, and now takes {await log.store.size():,}.", err=True)

    damage = dict[str, str]()
    with_log(store, check, read_only=True, frozen=True)  # only so does it see what running nodes have written
    with_log(store, pack, read_only=False)
    if damage:
        raise click.ClickException("\n".join(damage.values()))


def erase(
    store: str,
    threads: tuple[str, ...],
    user: str | None,
    tenant: str | None,
    older_than: float | None,
    dry_run: bool,
    record: tuple[Path, ...],
) -> None:
    async def choose(log: Log) -> list[str]:
        for thread_id in named:
            if not await log.head(thread_id):
                raise click.ClickException(f"The thread {thread_id!r} is not in {shown(store)}. Nothing was erased.")
        if user is not None and tenant is None:
            tenants = {person_of(head.owner).tenant async for head in all_heads(log, Filter(user=user))}
            if others := sorted(filter(None, tenants)):
                names = ", ".join(others)
                raise click.ClickException(f"Say which {user!r} with --tenant: {names}, or '' for the one with none.")
        wanted = Filter(Caller(user, tenant or None).owner, tenants=None if tenant is None else [tenant or None])
        return named or [head.id async for head in all_heads(log, wanted, before)]

    async def list_them(log: Log) -> None:
        chosen = await choose(log)
        click.echo("".join(f"{thread_id}\n" for thread_id in chosen), nl=False)
        click.echo(f"Would erase {len(chosen)} thread(s).", err=True)

    async def erase_them() -> None:
        """Through a runtime, since nodes may be writing to them or reading them."""
        runtime = await Runtime.open(await open_store(store, may_be_new=False), [], serves=False)
        count, tried = 0, set[str]()
        try:
            # A thread that has a run while the pages are listed moves to the first page, so they are listed again.
            while chosen := [thread_id for thread_id in await choose(runtime.log) if thread_id not in tried]:
                tried.update(chosen)
                with progress(range(0, len(chosen), erasure.AT_A_TIME), "Erasing") as places:
                    for at in places:
                        some = await erasure.threads_of(runtime, chosen[at : at + erasure.AT_A_TIME])
                        count += await erasure.erase(runtime, some, quiet_since=before)
            await erasure.sweep_recordings(runtime)
            click.echo(f"Erased {count} thread(s).", err=True)
            await runtime.log.store.finish_erasing()
        finally:
            await runtime.close(0)

    named = list(dict.fromkeys(map(jsontext.whole, threads)))
    user, tenant = user and jsontext.whole(user), tenant and jsontext.whole(tenant)
    if tenant == "" and user is None:  # as from a shell variable that is not set
        raise click.UsageError("An empty --tenant goes only with --user.")
    if older_than is not None and isnan(older_than):
        raise click.UsageError("--older-than takes a number of days.")
    before = None if older_than is None else now_ms() - int(older_than * DAY)
    if bool(named) == any(given is not None for given in (user, tenant, older_than)):
        raise click.UsageError("Give either some threads, or any of --user, --tenant and --older-than.")
    try:
        for folder in record or _configured_folders():
            Folder.at(str(folder))  # so that erasure knows of it
    except ConfigError as error:
        raise click.ClickException(f"{error} Nothing was erased.") from None
    with_log(store, list_them, read_only=True) if dry_run else run_command(erase_them())


def _configured_folders() -> list[Path]:
    """Those in which the backends of `runwire.toml` have recorded responses."""
    path = Path("runwire.toml")
    try:
        backends = read(table_in(path), _Config).backends.values() if path.exists() else ()
    except ConfigError as error:
        raise ConfigError(f"{path}, which may name folders of recorded responses: {error}") from None
    return [folder for each in backends if each.record and (folder := Path(each.record).expanduser()).is_dir()]


def backup(store: str, file: Path) -> None:
    """It reads no events, so it copies a damaged store too."""
    with_store(store, lambda opened: opened.back_up(file), read_only=True)
