"""`runwire.toml`, and the agents that it describes."""

import difflib
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from runwire.backends.model_api import ModelApi
from runwire.backends.settings import BackendSettings, ConfigError, Seconds
from runwire.dialects import registry
from runwire.runtime.agent import Agent, Backend, Sampling


class AgentSettings(Struct, forbid_unknown_fields=True):
    backends: dict[str, Annotated[float, Meta(ge=0)]] = {}
    instructions: str | None = None
    client_params: list[str] = msgspec.field(default_factory=lambda: list(Sampling.__struct_fields__))


class Config(Struct, forbid_unknown_fields=True):
    store: str = "runwire.db"
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8000
    origins: list[str] = []
    heartbeat: Seconds = 15
    drain_timeout: Annotated[float, Meta(ge=0, le=86400)] = 5
    backends: dict[str, BackendSettings] = {}
    agents: dict[str, AgentSettings] = {}


def load(path: Path) -> Config:
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise ConfigError("is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"is not valid TOML: {error}.") from None
    for section, kind in (("backends", BackendSettings), ("agents", AgentSettings)):
        if isinstance(table.get(section), dict):
            table[section] = {name: _read(item, kind, f"{section}.{name}") for name, item in table[section].items()}
    config: Config = _read(table, Config, "")
    if "://" not in config.store:
        config.store = str(path.parent / Path(config.store).expanduser())
    config.origins = [origin_of(text) for text in config.origins]
    return config


def origin_of(text: str) -> str:
    if not re.fullmatch(r"https?://[^/\s*]+/?", text, re.IGNORECASE):
        raise ConfigError(f'origins: {text!r} is not an origin. Write it like "http://localhost:3000".')
    return text.lower().rstrip("/")


def build_agents(config: Config) -> list[Agent]:
    if not config.backends:
        raise ConfigError("there is no backend. Add a [backends.NAME] table, or pass --upstream and --dialect.")
    adapters = {name: _adapter(name, settings) for name, settings in config.backends.items()}
    agents = []
    for name, settings in (config.agents or {"default": AgentSettings()}).items():
        where = f"agents.{name}.backends"
        weights = settings.backends or (dict.fromkeys(adapters, 1.0) if len(adapters) == 1 else {})
        for backend in weights:
            if backend not in adapters:
                raise ConfigError(f"{where}: there is no backend {backend!r}. {_nearest(backend, adapters)}")
        if not any(weights.values()):
            raise ConfigError(f"{where}: say which backend to use, as in backends = {{ {next(iter(adapters))} = 1 }}.")
        backends = [Backend(backend, adapters[backend], weight) for backend, weight in weights.items() if weight]
        agents.append(Agent(name, backends, settings.instructions, settings.client_params))
    return agents


def _adapter(name: str, settings: BackendSettings) -> ModelApi:
    settings.dialect = settings.dialect.strip().lower()
    if settings.dialect not in registry.NAMES:
        hint = _nearest(settings.dialect, registry.NAMES)
        raise ConfigError(f"backends.{name}.dialect: there is no dialect {settings.dialect!r}. {hint}")
    _convert(settings.params, Sampling, f"backends.{name}.params")
    try:
        return ModelApi(settings)
    except ConfigError as error:
        raise ConfigError(f"backends.{name}: {error}") from None


def _read(table: Any, kind: type[Struct], where: str) -> Any:
    for key in table if isinstance(table, dict) else ():
        if key not in kind.__struct_fields__:
            raise ConfigError(f"{_join(where, key)}: there is no such key. {_nearest(key, kind.__struct_fields__)}")
    return _convert(table, kind, where)


def _convert(table: Any, kind: type[Struct], where: str) -> Any:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).partition(" - at `$.")
        problem = problem.replace("Object missing required field", "it needs the key").replace("`object`", "a table")
        raise ConfigError(f"{_join(where, key.rstrip('`'))}: {problem.replace(' | null', '')}.") from None


def _join(where: str, key: str) -> str:
    return ".".join(filter(None, [where, key]))


def _nearest(word: str, valid: Iterable[str]) -> str:
    names = list(valid)
    [nearest] = difflib.get_close_matches(word.lower(), names, n=1, cutoff=0)
    return f"The nearest is {nearest!r}; the choices are {', '.join(names)}."
