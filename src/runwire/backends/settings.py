"""A backend's section of the configuration."""

import os
from typing import Annotated, Any

from msgspec import Meta, Struct

Seconds = Annotated[float, Meta(gt=0, le=86400)]


class ConfigError(Exception):
    """A mistake in the configuration. The message names the key and the fix."""


class BackendSettings(Struct, forbid_unknown_fields=True):
    dialect: str
    url: str
    model: str | None = None
    api_key_env: str | None = None
    api_key_header: str | None = None  # send the bare key in this header, rather than as the dialect does
    headers: dict[str, str] = {}
    params: dict[str, Any] = {}
    omit: list[str] = []  # fields to leave out of the request, for a server that refuses them
    starts_in_reasoning: bool = False
    region: str | None = None
    connect_timeout: Seconds = 10
    first_byte_timeout: Seconds = 300
    idle_timeout: Seconds = 120

    def api_key(self) -> str | None:
        if self.api_key_env is None:
            return None
        key = os.environ.get(self.api_key_env, "").strip()
        if not key:
            # The value is not repeated unless it looks like a name: people paste the key itself here.
            name = self.api_key_env if self.api_key_env.isidentifier() and self.api_key_env.isupper() else "that"
            raise ConfigError(f"api_key_env must name an environment variable that is set, and {name} is not.")
        return key
