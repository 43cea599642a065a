"""Reading `runwire.toml` as a plain table. A command that needs only a little of it is spared the server's imports."""

import tomllib
from pathlib import Path
from typing import Any

from msgspec import Struct

from runwire.backends.settings import ConfigError, read
from runwire.model.price import Price


class _Priced(Struct):
    price: Price | None = None


def table_in(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise ConfigError("is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"is not valid TOML: {error}.") from None


def store_beside(path: Path, store: str) -> str:
    return store if "://" in store else str(path.parent / Path(store).expanduser())


def prices_in(backends: dict[str, dict[str, Any]]) -> dict[str, Price]:
    """By backend."""
    given = {name: {"price": table["price"]} for name, table in backends.items() if "price" in table}
    return {name: price for name, table in given.items() if (price := read(table, _Priced, f"backends.{name}").price)}
