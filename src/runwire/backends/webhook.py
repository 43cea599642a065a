"""Posting notices to a URL, signed as Standard Webhooks specifies."""

import base64
import hashlib
import hmac
import time
from typing import Any

import aiohttp

from runwire.backends.outgoing import parse_url
from runwire.backends.settings import ConfigError
from runwire.backends.transports.http import proxy_for
from runwire.model import jsontext

_SHORTEST_KEY = 24  # bytes


class NotTaken(Exception):
    """It never quotes the URL, which may hold a token."""


class Webhook:
    def __init__(self, url: str, secret: str) -> None:
        self._url = parse_url(url, "url")
        self._proxy = proxy_for(self._url)
        self._session: aiohttp.ClientSession | None = None
        try:
            self._key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
        except ValueError:
            self._key = b""
        if len(self._key) < _SHORTEST_KEY:
            raise ConfigError(
                f"secret_env: it needs {_SHORTEST_KEY} bytes or more in base64. Try `openssl rand -base64 32`."
            )

    async def __call__(self, notice: dict[str, Any]) -> None:
        body, now = jsontext.encode(notice), str(int(time.time()))
        id = hashlib.sha256(notice["id"].encode()).hexdigest()[:32]  # a thread's id need not fit in a header
        signature = base64.b64encode(hmac.digest(self._key, f"{id}.{now}.".encode() + body, "sha256")).decode()
        headers = {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{signature}",
        }
        self._session = self._session or aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())
        try:
            post = self._session.post(self._url, data=body, headers=headers, allow_redirects=False, proxy=self._proxy)
            async with post as response:
                if not 200 <= response.status < 300:
                    raise NotTaken(f"the webhook answered {response.status}")
        except aiohttp.ClientError as error:
            raise NotTaken(f"the webhook could not be reached ({type(error).__name__})") from None

    async def close(self) -> None:
        if self._session:
            await self._session.close()
