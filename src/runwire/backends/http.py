"""Posting a request to a backend and streaming its answer, with its credentials kept out of every error."""

import asyncio
import re
import urllib.request
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from time import monotonic

import aiohttp
from yarl import URL

from runwire.backends.body import Relay, timed_out
from runwire.backends.settings import BackendSettings, ConfigError
from runwire.dialects import failures
from runwire.dialects.base import BodyReader
from runwire.model.errors import RunFailure
from runwire.model.writer import Writer

_MAX_ERROR_BODY = 16 << 10
_SHORTEST_SECRET = 6
_OPEN_HEADERS = re.compile(r"content-type|accept.*|user-agent|.*-version|.*-beta|x-amz-date", re.IGNORECASE)


class Endpoint:
    def __init__(self, settings: BackendSettings) -> None:
        try:
            self._base = URL(settings.url.strip())
        except ValueError:
            self._base = URL()
        if self._base.scheme not in ("http", "https") or not self._base.host:
            raise ConfigError("the URL must start with http:// or https:// and name a host.")
        self._settings = settings
        self._proxy = _proxy_for(self._base)
        self._session: aiohttp.ClientSession | None = None

    def url(self, path: str) -> URL:
        """`path` is already quoted, and may have a query."""
        path, _, query = path.partition("?")
        query = "&".join(filter(None, [self._base.raw_query_string, query]))
        root = self._base.with_path(self._base.raw_path.rstrip("/") + path, encoded=True)
        return URL(f"{root}?{query}", encoded=True) if query else root

    async def stream(self, url: URL, headers: dict[str, str], body: bytes, reader: BodyReader, writer: Writer) -> None:
        """Raises `RunFailure`. Cancelling it closes the connection at once."""
        settings = self._settings
        first_byte_at = monotonic() + settings.first_byte_timeout
        try:
            async with await self._post(url, headers, body) as response:
                if not 200 <= response.status < 300:
                    raise failures.reported(await _error_body(response), response.status)
                relay = Relay(response, reader, writer)
                await relay.run(first_byte_at, settings.first_byte_timeout, settings.idle_timeout)
        except RunFailure as failure:
            if failure.cause:
                failure.cause = _scrub(failure.cause, self._secrets(headers))
            raise

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _post(self, url: URL, headers: dict[str, str], body: bytes) -> aiohttp.ClientResponse:
        settings = self._settings
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),  # one jar would be shared by every caller
            timeout=aiohttp.ClientTimeout(connect=settings.connect_timeout, ceil_threshold=86400),
            headers={"User-Agent": "runwire", "Accept-Encoding": "identity"},
            proxy=self._proxy,
        )
        try:
            async with asyncio.timeout(settings.first_byte_timeout):
                # A redirect is not followed: it would take the key along to another address.
                post = partial(self._session.post, url, data=body, headers=headers, allow_redirects=False)
                try:
                    return await post()
                except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
                    return await post()  # the backend may have been closing that pooled connection
        except aiohttp.ConnectionTimeoutError:
            raise timed_out("connect", settings.connect_timeout) from None
        except TimeoutError:
            raise timed_out("first byte", settings.first_byte_timeout) from None
        except aiohttp.ClientError as error:
            message = "runwire could not get an answer from the backend. Check its URL, and that it is running."
            cause = f"{type(error).__name__}: {error}"
            raise RunFailure("upstream_unreachable", message, retryable=True, cause=cause) from None

    def _secrets(self, headers: dict[str, str]) -> list[str]:
        values = [value for name, value in headers.items() if not _OPEN_HEADERS.fullmatch(name)]
        in_urls = [self._base.password, self._proxy and self._proxy.password, *self._base.query.values()]
        return [word for value in [*values, *in_urls] if value for word in value.split() if word != "Bearer"]


async def _error_body(response: aiohttp.ClientResponse) -> bytes:
    body = b""
    with suppress(TimeoutError, aiohttp.ClientError):
        async with asyncio.timeout(2):
            while len(body) < _MAX_ERROR_BODY and (data := await response.content.readany()):
                body += data
    return body


def _scrub(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[secret]")
    return text


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _proxy_for(url: URL) -> URL | None:
    """Looked up once; aiohttp's own `trust_env` would do it on a thread for every request."""
    host = url.host or ""
    proxy = urllib.request.getproxies().get(url.scheme)
    return URL(proxy) if proxy and not is_loopback(host) and not urllib.request.proxy_bypass(host) else None
