"""`runwire.toml`, and the agents that it describes."""

import importlib
import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from runwire.backends import registry
from runwire.backends.remote import Remote
from runwire.backends.settings import ConfigError, Seconds, imported, read, secret
from runwire.backends.webhook import Webhook
from runwire.runtime.agent import Agent, Backend
from runwire.runtime.limits import Limits
from runwire.runtime.notices import Listener
from runwire.server.agents import AgentSettings, make_agent
from runwire.server.config_file import store_beside, table_in
from runwire.server.login.login import Identify, Login
from runwire.server.login.settings import AuthSettings, KeySettings
from runwire.server.replay import Replay, beside
from runwire.server.routing import Terms
from runwire.store.opening import LEASE_SECONDS


class NoticeSettings(Struct, forbid_unknown_fields=True):
    url: str | None = None
    secret_env: str | None = None
    hook: str | None = None


class AdapterSettings(Struct, forbid_unknown_fields=True):
    adapter: str
    options: dict[str, Any] = {}


class Config(Struct, forbid_unknown_fields=True):
    store: str = "runwire.db"
    workers: Annotated[int, Meta(ge=1, le=256)] = 1
    lease_seconds: Annotated[float, Meta(ge=1, le=3600)] = LEASE_SECONDS
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8000
    origins: list[str] = []
    console: bool = True
    metrics: bool = True
    log_format: Literal["text", "json"] = "text"
    watch: bool = True
    heartbeat: Seconds = 15
    drain_timeout: Annotated[float, Meta(ge=0, le=86400)] = 5
    retention_days: Annotated[float, Meta(gt=0, le=100_000)] | None = None
    auth: AuthSettings | None = None
    notices: NoticeSettings = msgspec.field(default_factory=NoticeSettings)
    limits: Limits = msgspec.field(default_factory=Limits)
    backends: dict[str, dict[str, Any]] = {}
    agents: dict[str, AgentSettings] = {}


def load(path: Path) -> Config:
    table = table_in(path)
    if isinstance(table.get("agents"), dict):
        table["agents"] = {name: read(item, AgentSettings, f"agents.{name}") for name, item in table["agents"].items()}
    if isinstance(auth := table.get("auth"), dict) and isinstance(auth.get("keys"), dict):
        auth["keys"] = {name: read(item, KeySettings, f"auth.keys.{name}") for name, item in auth["keys"].items()}
    config = read(table, Config)
    hooks = [config.notices.hook, config.auth.hook if config.auth else None]
    for agent in config.agents.values():
        agent.a2ui_catalogs = [str(path.parent / name) for name in agent.a2ui_catalogs]
        for each in agent.filters:
            each.words_file = each.words_file and str(path.parent / each.words_file)
        hooks += [agent.context_hook, agent.event_hook, *(each.hook for each in agent.filters)]
    if any(hooks) or any(
        {"adapter", "hook"} & b.keys() or ":" in str(b.get("dialect")) for b in config.backends.values()
    ):
        # The modules that it names usually stand beside it.
        sys.path[:] = dict.fromkeys([str(path.parent.resolve()), *sys.path])
        importlib.invalidate_caches()
    for backend in config.backends.values():
        backend |= {key: beside(path.parent, backend[key]) for key in ("record", "replay") if backend.get(key)}
    config.store = store_beside(path, config.store)
    config.origins = [origin_of(text) for text in config.origins]
    return config


def origin_of(text: str) -> str:
    if not re.fullmatch(r"https?://[^/\s*]+/?", text, re.IGNORECASE):
        raise ConfigError(f'origins: {text!r} is not an origin. Write it like "http://localhost:3000".')
    return text.lower().rstrip("/")


def build_agents(config: Config, backends: Mapping[str, Backend] | None = None) -> list[Agent]:
    """`backends` are the configuration's, if they have been built."""
    if not config.backends:
        raise ConfigError("there is no backend. Add a [backends.NAME] table, or pass --upstream and --dialect.")
    backends = backends or {name: build_backend(name, table) for name, table in config.backends.items()}
    agents = []
    for name, settings in (config.agents or {"default": AgentSettings()}).items():
        with within(f"agents.{name}"):
            agents.append(make_agent(name, settings, backends, [_catalog(path) for path in settings.a2ui_catalogs]))
    return agents


def build_login(settings: AuthSettings | None, identify: Identify | UnsetType | None) -> Login | None:
    if settings is None and identify is UNSET:
        raise ConfigError(
            "say who is calling: pass `identify`, or a `config` with [auth]. For no login, identify=None."
        )
    if identify is None:
        if settings:
            raise ConfigError("identify=None says that there is no login, but `config` has [auth]. Leave out one.")
        return None
    with within("auth"):
        return Login(settings or AuthSettings(), None if identify is UNSET else identify)


def build_listeners(settings: NoticeSettings, hook: Listener | None) -> list[Listener]:
    with within("notices"):
        listeners = [each for each in (hook, imported(settings.hook) if settings.hook else None) if each]
        if not all(map(inspect.iscoroutinefunction, listeners)):
            raise ConfigError("the hook must be an async function.")
        if settings.url or settings.secret_env:
            if not (settings.url and settings.secret_env):
                raise ConfigError("a webhook needs both `url` and `secret_env`, since every notice is signed.")
            listeners.append(Webhook(settings.url, secret(settings.secret_env, "secret_env")))
        return listeners


def build_backend(name: str, table: dict[str, Any]) -> Backend:
    terms, table = _terms(name, table), {k: v for k, v in table.items() if k not in Terms.__struct_fields__}
    with within(f"backends.{name}"):
        if "adapter" in table:
            settings = read(table, AdapterSettings)
            adapter = registry.load(settings.adapter, settings.options)
        else:
            adapter = Replay(**table) if "replay" in table else Remote(**table)
    return terms.backend(name, adapter)


def _terms(name: str, table: dict[str, Any]) -> Terms:
    return read(table, Terms, f"backends.{name}")


@contextmanager
def within(where: str) -> Iterator[None]:
    """Put a table's place before the key that an error names."""
    try:
        yield
    except ConfigError as error:
        names_a_key = re.match(r"[\w.\[\]-]+: ", str(error))
        raise ConfigError(f"{where}{'.' if names_a_key else ': '}{error}") from None


def _catalog(path: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(Path(path).read_text("utf-8-sig"), type=dict[str, Any])
    except (OSError, ValueError) as error:
        raise ConfigError(f"a2ui_catalogs: {path} is not a readable JSON object: {error}.") from None
