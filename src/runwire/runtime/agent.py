"""An agent: what a client addresses, and the backends behind it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from runwire.backends.adapter import Adapter
from runwire.backends.settings import Sampling
from runwire.model import jsontext
from runwire.model.errors import Problem
from runwire.model.price import Price
from runwire.model.request import Caller, Context, Request, Rule, Tool, context_list, rule_for
from runwire.policy.credentials import login_of
from runwire.policy.masker import Masker
from runwire.policy.masks import DEFAULT
from runwire.policy.policy import Policy
from runwire.policy.visibility import Hidden, fits, strictest
from runwire.runtime.breaker import Breaker
from runwire.runtime.budget import Budget
from runwire.runtime.hooks import guarded

ContextHook = Callable[[Request], Awaitable[dict[str, Any] | None]]


@dataclass(frozen=True)
class Backend:
    name: str
    adapter: Adapter
    weight: float = 1  # with 0, no thread draws it
    price: Price | None = None
    side_effects: bool = True  # whether calling it may do more than answer
    breaker: Breaker = field(default_factory=Breaker)  # shared by the agents that use it


@dataclass(frozen=True)
class Route:
    """Other weights for some callers. A condition that is empty holds for all."""

    weights: dict[str, float]
    tenants: frozenset[str] = frozenset()
    users: frozenset[str] = frozenset()
    roles: frozenset[str] = frozenset()
    headers: dict[str, str] = field(default_factory=dict)
    fallback: list[str] | None = None  # in place of the agent's

    def fits(self, caller: Caller) -> bool:
        return (
            (not self.tenants or caller.tenant in self.tenants)
            and (not self.users or caller.user in self.users)
            and (not self.roles or not self.roles.isdisjoint(caller.roles))
            and all(caller.headers.get(name) == value for name, value in self.headers.items())
        )


@dataclass(frozen=True)
class Role:
    """What holds for a caller of one agent."""

    rules: dict[str, Rule] = field(default_factory=dict)
    hidden: Hidden = field(default_factory=Hidden)


@dataclass(frozen=True)
class Agent:
    name: str
    backends: list[Backend]
    instructions: str | None = None
    client_params: list[str] = field(default_factory=lambda: list(Sampling.__struct_fields__))
    catalogs: list[dict[str, Any]] = field(default_factory=list)  # for A2UI, beside the basic one
    client_tools: list[Tool] = field(default_factory=list)
    anyone: Role = field(default_factory=Role)
    context_hook: ContextHook | None = None
    budget: Budget = field(default_factory=Budget)
    question_timeout: float | None = None
    unread_timeout: float | None = None
    roles: dict[str, Role] = field(default_factory=dict)
    only_roles: list[str] | None = None
    only_tenants: list[str] | None = None
    client_backends: list[str] = field(default_factory=list)
    policy: Policy = field(default_factory=Policy)
    routes: list[Route] = field(default_factory=list)
    fallback: list[str] = field(default_factory=list)

    def admits(self, caller: Caller) -> bool:
        has_role = self.only_roles is None or any(role in self.only_roles for role in caller.roles)
        return has_role and (self.only_tenants is None or caller.tenant in self.only_tenants)

    def role_of(self, caller: Caller) -> Role:
        """The first that the configuration lists and the caller has."""
        return next((role for name, role in self.roles.items() if name in caller.roles), self.anyone)

    def hidden_from(self, caller: Caller) -> Hidden:
        return self._with_client_tools(self.role_of(caller).hidden)

    @cached_property
    def hidden_from_any(self) -> Hidden:
        """What its own rules hide, or any role's."""
        return self._with_client_tools(strictest([role.hidden for role in (self.anyone, *self.roles.values())]))

    @property
    def visibility(self) -> object:
        """All that decides what its threads' readers see."""
        hidden = [(name, role.hidden) for name, role in self.roles.items()]
        return self.hidden_from_any, self.anyone.hidden, hidden, self.only_roles, self.only_tenants

    def route_for(self, caller: Caller) -> Route | None:
        return next((route for route in self.routes if route.fits(caller)), None)

    def backend_named(self, name: str | None) -> Backend | None:
        return next((backend for backend in self.backends if backend.name == name), None)

    def adapter_named(self, name: str | None) -> Adapter | None:
        backend = self.backend_named(name)
        return backend.adapter if backend else None

    def tools_with(self, declared: list[Tool], caller: Caller, backend: Backend) -> list[Tool]:
        """A client cannot redefine a tool of the configuration, nor get round a rule by calling a tool its own."""
        own, role = {tool.name for tool in self.client_tools}, self.role_of(caller)
        added = [tool for tool in declared if tool.name not in own]
        for tool in (tool for tool in added if fits(tool.name, role.hidden.arguments)):
            detail = f"The arguments of {tool.name!r} are hidden, so only the agent's `client_tools` may declare it."
            raise Problem(400, "tool_not_allowed", detail)
        if not getattr(backend.adapter, "obeys_rules", False):
            added = [tool for tool in added if rule_for(tool.name, role.rules) != "deny"]
        return self.client_tools + added

    async def context_for(self, request: Request) -> list[Context]:
        async def ask(hook: ContextHook) -> list[Context]:
            given = jsontext.storable(await hook(request))
            return context_list(msgspec.json.decode(given, type=dict[str, Any] | None)) or []

        return await guarded(ask(self.context_hook), "context hook") if self.context_hook else []

    def check_params(self, params: dict[str, Any]) -> None:
        for name in params:
            if name not in self.client_params:
                allowed = ", ".join(self.client_params) or "none"
                detail = f"The agent {self.name!r} does not let clients set {name!r}. It allows: {allowed}."
                raise Problem(400, "param_not_allowed", detail)
        try:
            msgspec.convert(params, Sampling)
        except msgspec.ValidationError as error:
            raise Problem(400, "invalid_request", f"In params: {error}.") from None

    def _with_client_tools(self, hidden: Hidden) -> Hidden:
        names = tuple(tool.name for tool in self.client_tools) if hidden.spans_runs else ()
        return replace(hidden, client_tools=names) if names else hidden


def masker_for(agents: Mapping[str, Agent], name: str | None, thread_id: str, caller: Caller) -> Masker:
    """For what is added to an agent's thread apart from its runs. One that is gone still has the default masks."""
    agent = agents.get(name or "")
    masker = Masker(agent.policy.masks if agent else DEFAULT, thread_id)
    masker.learn(login_of(caller))
    return masker


def agents_for(agents: Mapping[str, Agent], caller: Caller) -> dict[str, Agent]:
    return {name: agent for name, agent in agents.items() if agent.admits(caller)}


def agent_named(agents: Mapping[str, Agent], name: str, caller: Caller) -> Agent:
    """One that the caller may not use looks like none."""
    if (agent := agents.get(name)) and agent.admits(caller):
        return agent
    usable = ", ".join(agents_for(agents, caller))
    raise Problem(
        404, "unknown_agent", f"There is no agent {name!r}. {f'Use: {usable}' if usable else 'You have none'}."
    )
