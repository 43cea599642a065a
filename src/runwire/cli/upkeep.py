"""`compact`, `erase` and `backup`."""

from pathlib import Path

import click

from runwire.cli.stores import all_heads, progress, with_log
from runwire.model import jsontext
from runwire.model.events import now_ms
from runwire.model.request import Caller
from runwire.store.base import DAY, Filter, StoreError, person_of
from runwire.store.compaction import compact as compact_thread
from runwire.store.log import Log


def compact(store: str) -> None:
    """A damaged thread is reported and left as it is, and the others are still packed."""

    async def work(log: Log) -> None:
        await log.flush()
        with progress([head.id async for head in all_heads(log, Filter())], "Compacting") as thread_ids:
            for thread_id in thread_ids:
                try:
                    await compact_thread(log.store, thread_id, fully=True)
                except StoreError as error:
                    if not error.is_damage:
                        raise
                    damage.append(f"{thread_id}: {error}")
        await log.store.shrink()

    def size() -> int:
        return sum(file.stat().st_size for file in (path, path.with_name(f"{path.name}-wal")) if file.exists())

    path, damage = Path(store).expanduser(), list[str]()
    before = size()
    with_log(store, work, read_only=False)
    click.echo(f"The store took {before:,} bytes, and now takes {size():,}.", err=True)
    if damage:
        raise click.ClickException("\n".join(damage))


def erase(
    store: str, threads: tuple[str, ...], user: str | None, tenant: str | None, older_than: float | None, dry_run: bool
) -> None:
    async def work(log: Log) -> None:
        for thread_id in named:
            if not await log.head(thread_id):
                raise click.ClickException(f"The thread {thread_id!r} is not in {store}. Nothing was erased.")
        if user is not None and tenant is None:
            tenants = {person_of(head.owner).tenant async for head in all_heads(log, Filter(user=user))}
            if others := sorted(filter(None, tenants)):
                names = ", ".join(others)
                raise click.ClickException(f"Say which {user!r} with --tenant: {names}, or '' for the one with none.")
        wanted = Filter(Caller(user, tenant or None).owner, tenants=None if tenant is None else [tenant or None])
        before = None if older_than is None else now_ms() - int(older_than * DAY)
        chosen = named or [head.id async for head in all_heads(log, wanted, before)]
        if dry_run:
            click.echo("".join(f"{thread_id}\n" for thread_id in chosen), nl=False)
        else:
            await log.erase(chosen)
        click.echo(f"{'Would erase' if dry_run else 'Erased'} {len(chosen)} thread(s).", err=True)
        if not dry_run:
            await log.store.shrink()

    named = list(dict.fromkeys(map(jsontext.whole, threads)))
    if bool(named) == any(given is not None for given in (user, tenant, older_than)):
        raise click.UsageError("Give either some threads, or any of --user, --tenant and --older-than.")
    with_log(store, work, read_only=dry_run)


def backup(store: str, file: Path) -> None:
    with_log(store, lambda log: log.store.back_up(file), read_only=True)
