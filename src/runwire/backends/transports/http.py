"""HTTP: the connection pool that every transport uses, and streams in a response's body."""

import asyncio
import email.utils
import time
import urllib.request
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_address

import aiohttp
from yarl import URL

from runwire.backends.settings import BackendSettings
from runwire.backends.transports.base import Outgoing, Watch, timed_out, unsent
from runwire.backends.transports.chunks import Response
from runwire.backends.transports.relay import Relay
from runwire.dialects import failures
from runwire.dialects.framing import check_payload, check_size
from runwire.dialects.reader import BodyReader
from runwire.model.errors import RunFailure

_MAX_ERROR_BODY = 16 << 10


class Refusal(RunFailure):
    """An answer whose status is not 2xx."""

    def __init__(self, body: bytes, status: int) -> None:
        meant = failures.reported(body, status)
        super().__init__(meant.code, meant.message, retryable=meant.retryable, cause=meant.cause)
        self.body, self.status = body, status


class Http:
    def __init__(self, settings: BackendSettings, base: URL, may_repeat: bool) -> None:
        # A request that meets a closing connection is lost. Where it cannot be repeated, idle ones are soon dropped.
        self._keep_alive = 15 if may_repeat else 1
        self.settings = settings
        self.proxy = proxy_for(base)
        self._session: aiohttp.ClientSession | None = None
        self._keeper: asyncio.Task[None] | None = None

    @property
    def session(self) -> aiohttp.ClientSession:
        if self._session and not self._session.closed:
            return self._session
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=self._keep_alive),
            cookie_jar=aiohttp.DummyCookieJar(),  # one jar would be shared by every caller
            timeout=aiohttp.ClientTimeout(connect=self.settings.connect_timeout, ceil_threshold=86400),
            headers={"User-Agent": "runwire", "Accept-Encoding": "identity"},
            proxy=self.proxy,
            response_class=Response,
            middlewares=(_raise_refusals,),
        )
        self._keeper = asyncio.create_task(_close_with_loop(self._session))
        return self._session

    async def stream(self, outgoing: Outgoing, reader: BodyReader, watch: Watch) -> RunFailure | None:
        async with await self.request(outgoing) as response:
            reader.status = response.status
            return await Relay(response, reader, watch).run()

    async def call(self, outgoing: Outgoing) -> None:
        """A request whose answer is not needed."""
        (await self.request(outgoing)).release()

    async def fetch(self, outgoing: Outgoing) -> bytes:
        """A request's whole answer."""
        body = bytearray()
        async with await self.request(outgoing) as response, self.connecting():
            async for data in response.content.iter_any():
                body += data
                check_size(len(body))
        check_payload(answer := bytes(body))
        return answer

    async def request(self, outgoing: Outgoing) -> aiohttp.ClientResponse:
        """A 2xx response whose body is still to be read, or `RunFailure`."""
        async with self.connecting():
            return await self.session.request(
                outgoing.method, outgoing.url, data=outgoing.data, headers=outgoing.headers
            )

    @asynccontextmanager
    async def connecting(self) -> AsyncIterator[None]:
        """Bounds the wait for an answer's head, and turns aiohttp's errors into ours."""
        try:
            async with asyncio.timeout(self.settings.first_byte_timeout):
                yield
        except aiohttp.ConnectionTimeoutError:
            raise unsent(timed_out("connect_timeout", self.settings.connect_timeout)) from None
        except TimeoutError:
            raise timed_out("first_byte_timeout", self.settings.first_byte_timeout) from None
        except aiohttp.ClientConnectorCertificateError as error:
            message = "The backend's TLS certificate was refused. For a private authority, set SSL_CERT_FILE."
            raise RunFailure("upstream_unreachable", message, cause=str(error.certificate_error)) from None
        except aiohttp.ClientError as error:
            message = "runwire could not get an answer from the backend. Check its URL, and that it is running."
            said = error.message if isinstance(error, aiohttp.ClientResponseError) else error  # without its URL
            failure = RunFailure(
                "upstream_unreachable", message, retryable=True, cause=f"{type(error).__name__}: {said}"
            )
            failure.unsent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ClientHttpProxyError)
            raise failure from None

    async def close(self) -> None:
        if self._session and self._keeper:
            await self._session.close()
            self._keeper.cancel()


async def _close_with_loop(session: aiohttp.ClientSession) -> None:
    """Nobody closes a backend that only an agent's own code knows of, but a loop cancels its tasks as it ends."""
    try:
        await asyncio.Event().wait()
    finally:
        await session.close()


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


async def _raise_refusals(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """A redirect is one too: following it would take the key along to another address."""
    try:
        response = await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        # On either of these aiohttp would send a GET or a PUT again, and the first may have started an agent.
        raise aiohttp.ClientConnectionError(f"{type(error).__name__}: {error}") from None
    if response.status < 300:
        return response
    async with response:
        failure = Refusal(await _error_body(response), response.status)
    failure.retry_after = _seconds(response.headers.get("Retry-After"))
    raise failure


async def _error_body(response: aiohttp.ClientResponse) -> bytes:
    body = b""
    with suppress(TimeoutError, aiohttp.ClientError):
        async with asyncio.timeout(2):
            while len(body) < _MAX_ERROR_BODY and (data := await response.content.readany()):
                body += data
    return body


def _seconds(retry_after: str | None) -> float:
    with suppress(ValueError):
        return max(0.0, float(retry_after or 0))
    with suppress(ValueError):
        return max(0.0, email.utils.parsedate_to_datetime(retry_after or "").timestamp() - time.time())
    return 0


def proxy_for(url: URL) -> URL | None:
    """Looked up once; aiohttp's own `trust_env` would do it on a thread for every request."""
    host = url.host or ""
    proxy = urllib.request.getproxies().get(url.scheme.replace("ws", "http"))
    if not proxy or is_loopback(host) or urllib.request.proxy_bypass(f"{host}:{url.port}"):
        return None
    return URL(proxy if "://" in proxy else f"http://{proxy}")
