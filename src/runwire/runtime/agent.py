"""An agent: what a client addresses, and the backends behind it."""

import hashlib
import math
from dataclasses import dataclass, field
from typing import Any

import msgspec

from runwire.backends.adapter import Adapter
from runwire.backends.settings import Sampling
from runwire.model.errors import Problem


@dataclass(frozen=True)
class Backend:
    name: str
    adapter: Adapter
    weight: float = 1


@dataclass(frozen=True)
class Agent:
    name: str
    backends: list[Backend]
    instructions: str | None = None
    client_params: list[str] = field(default_factory=lambda: list(Sampling.__struct_fields__))
    catalogs: list[dict[str, Any]] = field(default_factory=list)  # for A2UI, beside the basic one

    def backend_for(self, thread_id: str) -> Backend:
        """A weighted draw that always comes out the same for one thread (rendezvous hashing)."""

        def score(backend: Backend) -> float:
            digest = hashlib.blake2b(f"{backend.name} {thread_id}".encode(), digest_size=6).digest()
            return backend.weight / -math.log((int.from_bytes(digest) + 1) / (2**48 + 1))

        return max(self.backends, key=score)

    def adapter_named(self, name: str | None) -> Adapter | None:
        return next((backend.adapter for backend in self.backends if backend.name == name), None)

    def check_params(self, params: dict[str, Any]) -> None:
        for name in params:
            if name not in self.client_params:
                allowed = ", ".join(self.client_params) or "none"
                detail = f"The agent {self.name!r} does not let clients set {name!r}. It allows: {allowed}."
                raise Problem(400, "param_not_allowed", detail)
        try:
            msgspec.convert(params, Sampling)
        except msgspec.ValidationError as error:
            raise Problem(400, "invalid_request", f"In params: {error}.") from None
