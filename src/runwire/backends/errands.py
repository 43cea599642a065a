"""The plain requests around a stream: those that come before it, and those whose answer decides the next."""

import asyncio

import aiohttp
import msgspec

from runwire.backends.outgoing import Envelope
from runwire.backends.transports.http import Http
from runwire.dialects import failures
from runwire.dialects.base import HttpRequest

_MAX_ANSWER = 8 << 20


async def lead_up_to(built: HttpRequest, http: Http, envelope: Envelope) -> HttpRequest | None:
    """Make the requests that `before` and `then` ask for, and return the last one, which is still to be made."""
    step: HttpRequest | None = built
    while step:
        for earlier in step.before:
            await run(earlier, http, envelope)
        if step.then is None:
            return step
        answer = await _answer(step, http, envelope)
        try:
            step = step.then(answer)
        except msgspec.DecodeError as error:
            raise failures.malformed(error, answer) from None
    return None


async def run(built: HttpRequest, http: Http, envelope: Envelope) -> None:
    if last := await lead_up_to(built, http, envelope):
        await http.call(await envelope.wrap(last))


async def _answer(built: HttpRequest, http: Http, envelope: Envelope) -> bytes:
    body = bytearray()
    async with await http.request(await envelope.wrap(built)) as response:
        try:
            async with asyncio.timeout(http.settings.idle_timeout):
                while len(body) < _MAX_ANSWER and (data := await response.content.readany()):
                    body += data
        except (TimeoutError, aiohttp.ClientError) as error:
            raise failures.truncated(type(error).__name__) from None
    return bytes(body)
