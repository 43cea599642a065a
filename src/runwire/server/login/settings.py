"""The `[auth]` table."""

from typing import Annotated

from msgspec import Meta, Struct

from runwire.backends.settings import ConfigError, secret

Name = Annotated[str, Meta(min_length=1)]
Claim = Name | Annotated[list[str], Meta(min_length=1)]  # a name, a dotted path, or a path's steps

_SHORTEST_SECRET = 32  # bytes; RFC 7518, section 3.2


class KeySettings(Struct, forbid_unknown_fields=True):
    key_env: str
    roles: list[str] = []
    tenant: Name | None = None
    acts_for_users: bool = False
    user_roles: list[str] = []  # those that it may give to a user


class AuthSettings(Struct, forbid_unknown_fields=True):
    jwt_secret_env: Name | None = None
    jwks_url: Name | None = None
    issuer: Name | None = None
    audience: Name | Annotated[list[Name], Meta(min_length=1)] | None = None
    tenant_claim: Claim = "tenant"
    roles_claim: Claim = "roles"
    keys: dict[str, KeySettings] = {}
    hook: Name | None = None
    ticket_seconds: Annotated[float, Meta(gt=0, le=3600)] = 300
    ticket_secret_env: Name | None = None


def strong_secret(variable: str, key: str) -> bytes:
    value = secret(variable, key).encode(errors="surrogateescape")
    if len(value) < _SHORTEST_SECRET:
        fix = "Make one with `openssl rand -hex 32`."
        raise ConfigError(f"{key}: the secret has fewer than {_SHORTEST_SECRET} bytes, so it could be guessed. {fix}")
    return value
