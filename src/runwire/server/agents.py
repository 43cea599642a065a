"""An agent's settings, from a `[agents.NAME]` table or from Python, and the agent that they make."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from runwire.backends.registry import as_adapter
from runwire.backends.settings import ConfigError, Sampling, Seconds, read
from runwire.model.request import Rule, Tool
from runwire.policy.visibility import Hidden
from runwire.runtime import agent as runtime_agent
from runwire.runtime.agent import ContextHook, Role
from runwire.runtime.budget import Budget
from runwire.server.policies import PolicySettings, hook_of, policy_of
from runwire.server.routing import RouteSettings, Terms, Weights, backends_of, routes_of

Positive = Annotated[int, Meta(ge=1)]


class _Tool(Tool, forbid_unknown_fields=True):
    pass


class RoleSettings(Struct, forbid_unknown_fields=True):
    tools: dict[str, Rule] = {}  # laid over the agent's
    hide: list[str] | None = None  # in place of the agent's


class AgentSettings(PolicySettings, Struct, kw_only=True):
    backends: Weights = {}
    routes: list[RouteSettings] = []
    fallback: list[str] = []
    client_backends: list[str] = []
    instructions: str | None = None
    client_params: list[str] = msgspec.field(default_factory=lambda: list(Sampling.__struct_fields__))
    a2ui_catalogs: list[str] = []
    client_tools: list[_Tool] = []
    tools: dict[str, Rule] = {}
    context_hook: Any = None  # an async function, or its import path
    history_turns: Positive | None = None
    history_tokens: Positive | None = None
    question_timeout: Annotated[float, Meta(gt=0, le=10**9)] | None = None
    unread_timeout: Seconds | None = None
    hide: list[str] = []
    roles: dict[str, RoleSettings] = {}
    only_roles: list[str] | None = None
    only_tenants: list[str] | None = None


@dataclass(frozen=True)
class Backend:
    """A backend with those keys of a `[backends.NAME]` table that any backend can have."""

    backend: Any
    _: KW_ONLY
    price: Mapping[str, float] | None = None
    side_effects: bool | None = None
    breaker: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Agent:
    """A backend, or several by name, with the settings of an `[agents.NAME]` table."""

    backend: Any
    _: KW_ONLY
    backends: Mapping[str, float] = field(default_factory=dict)  # weights; by default all is the first one's
    routes: Sequence[Mapping[str, Any]] = ()
    fallback: Sequence[str] = ()
    client_backends: Sequence[str] = ()
    instructions: str | None = None
    client_params: Sequence[str] = Sampling.__struct_fields__
    a2ui_catalogs: Sequence[dict[str, Any]] = ()
    client_tools: Sequence[dict[str, Any]] = ()
    tools: Mapping[str, Rule] = field(default_factory=dict)
    context_hook: ContextHook | None = None
    history_turns: int | None = None
    history_tokens: int | None = None
    question_timeout: float | None = None
    unread_timeout: float | None = None
    hide: Sequence[str] = ()
    roles: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    only_roles: Sequence[str] | None = None
    only_tenants: Sequence[str] | None = None
    mask: Sequence[str] = ()
    mask_secrets: bool = True
    mask_patterns: Mapping[str, str] = field(default_factory=dict)
    unmasked: Mapping[str, Sequence[str]] = field(default_factory=dict)
    filters: Sequence[Mapping[str, Any]] = ()
    event_hook: Any = None


def from_python(name: str, given: Any) -> runtime_agent.Agent:
    agent = given if isinstance(given, Agent) else Agent(given)
    named = agent.backend if isinstance(agent.backend, Mapping) else {name: agent.backend}
    table = {key: getattr(agent, key) for key in AgentSettings.__struct_fields__ if key != "a2ui_catalogs"}
    try:
        if not named:
            raise ConfigError("it has no backend.")
        table["backends"] = agent.backends or {next(iter(named)): 1}
        known = {
            key: _backend(key, each if isinstance(each, Backend) else Backend(each)) for key, each in named.items()
        }
        return make_agent(name, read(table, AgentSettings), known, list(agent.a2ui_catalogs))
    except ConfigError as error:
        raise ConfigError(f"agent {name!r}: {error}") from None


def _backend(name: str, given: Backend) -> runtime_agent.Backend:
    terms = read({key: getattr(given, key) for key in Terms.__struct_fields__}, Terms)
    return terms.backend(name, as_adapter(given.backend))


def make_agent(
    name: str, settings: AgentSettings, known: Mapping[str, runtime_agent.Backend], catalogs: list[dict[str, Any]]
) -> runtime_agent.Agent:
    backends = backends_of(known, settings.backends, settings.routes, settings.fallback, settings.client_backends)
    for where, role in {"": RoleSettings(), **{f"roles.{k}.": v for k, v in settings.roles.items()}}.items():
        _check_enforceable(settings.tools | role.tools, settings, backends, f"{where}tools")
    return runtime_agent.Agent(
        name,
        backends,
        settings.instructions,
        settings.client_params,
        catalogs,
        list(settings.client_tools),
        _role(settings, RoleSettings(), ""),
        hook_of(settings.context_hook, "context_hook"),
        Budget(settings.history_turns, settings.history_tokens),
        settings.question_timeout,
        settings.unread_timeout,
        {role: _role(settings, given, f"roles.{role}.") for role, given in settings.roles.items()},
        settings.only_roles,
        settings.only_tenants,
        settings.client_backends,
        policy_of(settings),
        routes_of(settings.routes),
        settings.fallback,
    )


def _role(agent: AgentSettings, role: RoleSettings, where: str) -> Role:
    try:
        return Role(agent.tools | role.tools, Hidden.parse(agent.hide if role.hide is None else role.hide))
    except ValueError as error:
        raise ConfigError(f"{where}hide: {error}") from None


def _check_enforceable(
    rules: dict[str, Rule], settings: AgentSettings, backends: list[runtime_agent.Backend], key: str
) -> None:
    """A question that a backend's own tools would not wait for must not look like a guard."""
    clients = {tool.name for tool in settings.client_tools}
    own = {pattern: rule for pattern, rule in rules.items() if pattern not in clients}
    for backend in backends:
        if check := getattr(backend.adapter, "check_rules", None):
            check(own)
        for pattern in (pattern for pattern, rule in own.items() if rule == "ask"):
            if not getattr(backend.adapter, "obeys_rules", False):
                raise ConfigError(
                    f"{key}: the backend {backend.name!r} runs its own tools, so the rule for {pattern!r} cannot be "
                    "enforced. Ask for approval in that agent, or name one of `client_tools`."
                )
