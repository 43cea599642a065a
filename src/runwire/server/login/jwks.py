"""An identity provider's public keys, from its JWKS URL."""

import asyncio
import logging
import time
from contextlib import suppress
from math import inf
from typing import Any

import aiohttp
import jwt
import msgspec

from runwire.backends.outgoing import parse_url
from runwire.backends.settings import ConfigError
from runwire.backends.transports.http import proxy_for
from runwire.model.errors import Problem

logger = logging.getLogger("runwire")

ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
FRESH_SECONDS = 300
PAUSE_SECONDS = 5  # between fetches that a caller can cause
_FETCH_SECONDS = 5
_MAX_DOCUMENT = 1 << 20

Keys = dict[tuple[str | None, str], jwt.PyJWK]  # by `kid` and algorithm


class _Document(msgspec.Struct):
    keys: list[dict[str, Any]]


class Jwks:
    def __init__(self, url: str) -> None:
        self._url = parse_url(url, "jwks_url: it")
        if not self._url.scheme.startswith("http"):
            raise ConfigError("jwks_url: it must start with https:// or http://.")
        self._keys: Keys = {}
        self._fetched_at = self._paused_until = -inf
        self._failing = False
        self._fetching: asyncio.Task[None] | None = None

    async def key(self, kid: str | None, algorithm: str) -> jwt.PyJWK | None:
        """Raises `Problem` if the key may exist, but the provider cannot be asked."""
        age, is_held = time.monotonic() - self._fetched_at, (kid, algorithm) in self._keys
        if not is_held or age > FRESH_SECONDS:
            fetching = self._fetch_once()
            # A busy server renews its keys in the background. One that was idle must not trust a withdrawn key.
            if fetching and (not is_held or (age > 2 * FRESH_SECONDS and not self._failing)):
                await asyncio.shield(fetching)
        key = self._keys.get((kid, algorithm))
        if key is None and self._failing:
            detail = "The keys that sign tokens cannot be fetched. Try again; the server's log says why."
            raise Problem(503, "login_unavailable", detail)
        return key

    def _fetch_once(self) -> asyncio.Task[None] | None:
        if self._fetching and not self._fetching.done():
            return self._fetching
        if time.monotonic() < self._paused_until:
            return None
        self._fetching = asyncio.create_task(self._fetch())
        return self._fetching

    async def _fetch(self) -> None:
        is_first = self._fetched_at == -inf
        try:
            self._keys = _usable(msgspec.json.decode(await self._download(), type=_Document).keys)
            self._fetched_at, self._failing = time.monotonic(), False
        except (aiohttp.ClientError, OSError, ValueError, RecursionError) as error:
            logger.error("Cannot fetch auth.jwks_url: %s: %s", type(error).__name__, error)
            self._failing = True
        if self._failing or not is_first:
            self._paused_until = time.monotonic() + PAUSE_SECONDS

    async def _download(self) -> bytearray:
        timeout, body = aiohttp.ClientTimeout(_FETCH_SECONDS), bytearray()
        async with (
            aiohttp.ClientSession(timeout=timeout, proxy=proxy_for(self._url)) as session,
            session.get(self._url, allow_redirects=False) as response,
        ):
            if response.status != 200:
                raise ValueError(f"it answered with status {response.status}")
            async for data in response.content.iter_any():
                body += data
                if len(body) > _MAX_DOCUMENT:
                    raise ValueError(f"its answer is over {_MAX_DOCUMENT >> 20} MiB")
        return body


def _usable(published: list[dict[str, Any]]) -> Keys:
    """Public keys for signatures. One that names no algorithm serves each of its type."""
    keys: Keys = {}
    for jwk in published:
        is_usable = jwk.get("use", "sig") == "sig" and "d" not in jwk
        for algorithm in ALGORITHMS:
            if is_usable and jwk.get("alg", algorithm) == algorithm:
                with suppress(jwt.PyJWTError, TypeError):
                    keys[jwk.get("kid"), algorithm] = key = jwt.PyJWK(jwk, algorithm)
                    keys.setdefault((None, algorithm), key)  # for tokens that name no key
    return keys
