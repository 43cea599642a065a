"""Service keys, and the users that they act for."""

import hmac
from hashlib import sha256

from starlette.datastructures import Headers

from runwire.backends.settings import ConfigError
from runwire.model.errors import Problem
from runwire.model.request import Caller
from runwire.server.login.settings import KeySettings, strong_secret

KEY_USER = "service-key:"  # with its name, a key's own user; no other caller's may start so
_USER, _ROLES = "x-runwire-user", "x-runwire-roles"


class Keys:
    def __init__(self, settings: dict[str, KeySettings], jwt_secret: bytes | None) -> None:
        self._settings = settings
        self._names: dict[bytes, str] = {}  # by digest, so that not even a key's length shows in the time
        for name, key in settings.items():
            value = strong_secret(key.key_env, f"keys.{name}.key_env")
            if self._names.setdefault(sha256(value).digest(), name) != name or value == jwt_secret:
                raise ConfigError(f"keys.{name}.key_env: another key, or the JWT secret, has the same value.")
            if key.user_roles and not key.acts_for_users:
                raise ConfigError(f"keys.{name}.user_roles: it needs acts_for_users = true.")

    def caller(self, credential: str, headers: Headers) -> Caller | None:
        digest = sha256(credential.encode("latin-1")).digest()
        found = [name for known, name in self._names.items() if hmac.compare_digest(known, digest)]
        if not found:
            return None
        key = self._settings[found[0]]
        if key.acts_for_users and names_a_user(headers):
            return _acted_for(key, headers)
        check_names_no_user(headers)
        return Caller(KEY_USER + found[0], key.tenant, roles=tuple(key.roles))


def names_a_user(headers: Headers) -> bool:
    return _USER in headers or _ROLES in headers


def check_names_no_user(headers: Headers) -> None:
    """To ignore the header would put several people's threads under one owner."""
    if names_a_user(headers):
        raise _refused("Only a service key with acts_for_users = true may send X-Runwire-User or X-Runwire-Roles.")


def _acted_for(key: KeySettings, headers: Headers) -> Caller:
    """The key's own roles are not passed on, or an operator's key would make each of its users an operator."""
    try:
        (user,) = (value.encode("latin-1").decode() for value in headers.getlist(_USER))
        listed = ",".join(headers.getlist(_ROLES)).encode("latin-1").decode()
    except ValueError:
        raise _refused("Send X-Runwire-User once, and it and X-Runwire-Roles in UTF-8.") from None
    if not user or user.startswith(KEY_USER):
        raise _refused(f"X-Runwire-User must not be empty, or start with {KEY_USER!r}.")
    roles = tuple(filter(None, map(str.strip, listed.split(","))))
    for role in roles:
        if role not in key.user_roles:
            raise _refused(f"This key may not give the role {role!r}. Add it to the key's `user_roles`.")
    return Caller(user, key.tenant, roles=roles)


def _refused(detail: str) -> Problem:
    return Problem(403, "may_not_act", detail)
