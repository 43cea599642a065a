"""JSON Web Tokens, signed with a shared secret or by an identity provider."""

import logging
from functools import lru_cache
from typing import Any

import jwt
import msgspec

from runwire.backends.settings import ConfigError
from runwire.model.errors import Problem
from runwire.model.request import Caller
from runwire.server.login.jwks import ALGORITHMS, Jwks
from runwire.server.login.settings import AuthSettings, Claim, Name, strong_secret

_REMEMBERED = 4096
_CLOCK_SKEW = 60  # seconds by which `nbf` and `iat` may be ahead


class Tokens:
    def __init__(self, settings: AuthSettings) -> None:
        if settings.jwt_secret_env and settings.jwks_url:
            raise ConfigError("give either `jwt_secret_env` or `jwks_url`.")
        self.secret = strong_secret(settings.jwt_secret_env, "jwt_secret_env") if settings.jwt_secret_env else None
        self._jwks = Jwks(settings.jwks_url) if settings.jwks_url else None
        self._algorithms = ALGORITHMS if self._jwks else ("HS256",)
        self._settings = settings
        self._verified = lru_cache(_REMEMBERED)(self._verify)  # by key too, so a withdrawn key's tokens are not found
        if self._jwks and not settings.audience:
            warning = "auth.audience is not set, so tokens that the provider made for other applications are accepted."
            logging.getLogger("runwire").warning(warning)

    async def caller(self, token: str) -> Caller:
        """Its `expires_at` may have passed."""
        try:
            return self._verified(token, await self._provider_key(self._jwks, token) if self._jwks else self.secret)
        except jwt.InvalidAlgorithmError:
            raise invalid(f"It must be signed with {' or '.join(self._algorithms)}") from None
        except jwt.PyJWTError as error:
            raise invalid(ascii(str(error)[:200])[1:-1]) from None  # it may quote the token's header

    async def _provider_key(self, jwks: Jwks, token: str) -> jwt.PyJWK:
        header = jwt.get_unverified_header(token)
        if header.get("alg") not in ALGORITHMS:
            raise jwt.InvalidAlgorithmError
        if key := await jwks.key(header.get("kid"), header["alg"]):
            return key
        raise invalid("The provider publishes no key with its `kid` and `alg`")

    def _verify(self, token: str, key: Any) -> Caller:
        settings = self._settings
        claims = jwt.decode(
            token,
            key,
            self._algorithms,
            {
                "require": ["sub", "exp"],
                "verify_exp": False,  # it is checked on each use, with no leeway
                "verify_aud": bool(settings.audience),
                "enforce_minimum_key_length": True,
            },
            issuer=settings.issuer,
            audience=settings.audience,
            leeway=_CLOCK_SKEW,
        )
        tenant = _claim(claims, settings.tenant_claim, str | int | None)
        roles = _claim(claims, settings.roles_claim, list[str] | str | None)
        return Caller(
            _claim(claims, "sub", Name),
            None if tenant in (None, "") else str(tenant),
            roles=roles or (),
            expires_at=_claim(claims, "exp", float),
        )


def invalid(reason: str) -> Problem:
    return Problem(401, "invalid_token", f"The token or key is not accepted. {reason.rstrip('.')}.")


def _claim(claims: dict[str, Any], claim: Claim, kind: Any) -> Any:
    """A whole name comes before a path, since Auth0's names are URLs."""
    value: Any = claims
    for step in claim if isinstance(claim, list) else [claim] if claim in claims else claim.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    try:
        return msgspec.json.decode(msgspec.json.encode(value), type=kind)  # which refuses NaN and half a character
    except (ValueError, RecursionError) as error:
        raise invalid(f"Its claim {claim!r} does not fit: {error}") from None
