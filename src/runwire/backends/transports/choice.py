"""Which transport a backend's settings name."""

from collections.abc import Callable

from yarl import URL

from runwire.backends.settings import ConfigError
from runwire.backends.transports.base import Transport
from runwire.backends.transports.graphql import GraphQL
from runwire.backends.transports.http import Http
from runwire.backends.transports.push import Push
from runwire.backends.transports.websocket import WebSocket

_BESIDE_HTTP: dict[str | None, Callable[[Http], Transport]] = {"websocket": WebSocket, "graphql": GraphQL, "push": Push}


def transport_for(http: Http, url: URL) -> Transport:
    settings, is_socket = http.settings, url.scheme.startswith("ws")
    name = settings.transport or ("websocket" if is_socket else None)
    for key, owner in (("query", "graphql"), ("public_url", "push")):
        if bool(getattr(settings, key)) != (name == owner):
            raise ConfigError(f'{key}: this key and transport = "{owner}" go together. Set both or neither.')
    if is_socket and name not in ("websocket", "graphql"):
        raise ConfigError(f"transport: {name} needs an http:// or https:// URL.")
    if name == "push" and settings.resumes:
        raise ConfigError("resume: a backend that pushes makes its own connections, so there is none to resume.")
    return _BESIDE_HTTP[name](http) if name in _BESIDE_HTTP else http
