"""Opening the store that a path or a URL names."""

import re
from pathlib import Path
from urllib.parse import unquote

from runwire.policy import credentials
from runwire.store.base import Store, StoreError
from runwire.store.sqlite import SqliteStore

LEASE_SECONDS = 10

# A password that is not escaped spills into the host or the database, which errors name. So it must not match.
_HOST = r"(?:\[[^\]@/?#]*\]|[^:,@/?#]*)(?::\d{0,5})?"
_URL = re.compile(rf"(\w+://)(?:[^@/?#]*@)?({_HOST}(?:,{_HOST})*)(/[^@?#]*)?(?:\?[^#=@]*(?:=[^#]*)?)?")
_NO_PATH = re.compile(r"://|^\s*postgres(ql)?:|(^|\s)(password|dbname|host)\s*=", re.I)
_LIKE = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any @ / ? # in the password percent-encoded"


def is_shared(location: str) -> bool:
    return location.lower().startswith(("postgresql://", "postgres://"))


def shown(location: str) -> str:
    """Without a user, a password or a query."""
    if url := _URL.fullmatch(location):
        return "".join(url.groups(""))
    return "that was given" if _NO_PATH.search(location) else location


async def open_store(
    location: str,
    *,
    read_only: bool = False,
    may_be_new: bool = True,
    lease: float = LEASE_SECONDS,
    renews: bool = False,
) -> Store:
    """`renews` is for a command, which has no runtime to keep its lease, and no streams for a read to hold up."""
    if is_shared(location):
        url = _URL.fullmatch(location)
        if not url or any(int(port) > 65535 for port in re.findall(r":(\d+)(?:,|$)", url[2])):
            raise StoreError(f"The store's URL is not like {_LIKE}.")
        try:
            from runwire.store.postgres.store import PostgresStore
        except ImportError:
            raise StoreError("A PostgreSQL store needs the extra `postgres`: pip install '.[postgres]'.") from None
        credentials.configure(map(unquote, re.findall(r"(?<=:)[^:/@]+(?=@)|(?<=password=)[^&]+", location)))
        options = {"read_only": read_only, "may_be_new": may_be_new and not read_only, "renews": renews}
        return await PostgresStore.open(location, shown(location), lease, **options)
    if _NO_PATH.search(location):
        raise StoreError(f"The store {shown(location)} is neither the path of a SQLite file nor a postgresql:// URL.")
    if not (read_only or may_be_new or Path(location).expanduser().exists()):  # noqa: ASYNC240
        raise StoreError(f"There is no store {location}.")
    return SqliteStore(location, read_only=read_only, for_command=renews)
