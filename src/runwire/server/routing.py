"""An agent's weights, routes and fallbacks, from its settings."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from runwire.backends.settings import ConfigError, nearest
from runwire.model.price import Price
from runwire.runtime.agent import Backend, Route
from runwire.runtime.breaker import Breaker, BreakerSettings

Weights = dict[str, Annotated[float, Meta(ge=0, le=10**12)]]
Names = str | Annotated[list[str], Meta(min_length=1)] | None


class RouteSettings(Struct, forbid_unknown_fields=True):
    backends: Weights
    tenant: Names = None
    user: Names = None
    role: Names = None
    header: dict[str, str] = {}
    fallback: list[str] | None = None


class Terms(Struct):
    """The keys of a backend's table that are not its adapter's."""

    price: Price | None = None
    side_effects: bool | None = None
    breaker: BreakerSettings = field(default_factory=BreakerSettings)

    def backend(self, name: str, adapter: Any) -> Backend:
        side_effects = getattr(adapter, "side_effects", True) if self.side_effects is None else self.side_effects
        return Backend(name, adapter, 0, self.price, side_effects, Breaker(self.breaker))


def backends_of(
    known: Mapping[str, Backend], weights: Weights, routes: list[RouteSettings], fallback: list[str], chosen: list[str]
) -> list[Backend]:
    """All that an agent names anywhere, each with its weight."""
    weights = weights or (dict.fromkeys(known, 1.0) if len(known) == 1 else {})
    tables = {"backends": weights} | {f"routes[{n}].backends": route.backends for n, route in enumerate(routes)}
    lists = {"fallback": fallback} | {f"routes[{n}].fallback": route.fallback or [] for n, route in enumerate(routes)}
    named = {**tables, **lists, "client_backends": chosen}
    for key, names in named.items():
        for name in (name for name in names if name not in known):
            raise ConfigError(f"{key}: there is no backend {name!r}. {nearest(name, known)}")
    for key in (key for key, table in tables.items() if not any(table.values())):
        raise ConfigError(f"{key}: say which backend to use, as in backends = {{ {next(iter(known))} = 1 }}.")
    for key in (key for key, names in lists.items() if len(set(names)) < len(names)):
        raise ConfigError(f"{key}: it names a backend twice.")
    used = dict.fromkeys(name for names in named.values() for name in names)
    return [replace(known[name], weight=weights.get(name, 0)) for name in used]


def routes_of(given: list[RouteSettings]) -> list[Route]:
    routes = []
    for n, route in enumerate(given):
        tenants, users, roles = map(_set, (route.tenant, route.user, route.role))
        if not (tenants or users or roles or route.header):
            raise ConfigError(f"routes[{n}]: it needs a `tenant`, a `user`, a `role` or a `header`.")
        headers = {name.lower(): value for name, value in route.header.items()}
        routes.append(Route(route.backends, tenants, users, roles, headers, route.fallback))
    return routes


def _set(names: Names) -> frozenset[str]:
    return frozenset([names] if isinstance(names, str) else names or ())
