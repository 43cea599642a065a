"""What one user may take: requests a second, and open streams. With no login there are no users, and no limit."""

import math
import time
from collections.abc import Hashable

from runwire.model.errors import Problem
from runwire.model.request import Caller
from runwire.runtime.limits import Limits
from runwire.server.recent import Recent

BURST_SECONDS = 10  # a full bucket holds this long's worth of requests
_REMEMBERED = 100_000  # whoever is forgotten was quiet longest, and gets a full bucket


class Allowance:
    def __init__(self, limits: Limits) -> None:
        self._rate = limits.requests_per_second
        self._burst = max(1, self._rate * BURST_SECONDS)
        self._most_streams = limits.streams_per_user
        self._buckets: Recent[Hashable, tuple[float, float]] = Recent(_REMEMBERED)  # what was left, and when
        self._streams: dict[Hashable, set[Hashable]] = {}

    def spend(self, caller: Caller, requests: float = 1) -> None:
        if caller.user is None:
            return
        who, now = (caller.tenant, caller.user), time.monotonic()
        self._buckets.forget_while(lambda bucket: (now - bucket[1]) * self._rate >= self._burst)  # full again
        left, then = self._buckets.get(who, (self._burst, now))
        left = min(self._burst, left + (now - then) * self._rate)
        self._buckets.put(who, (left - requests if left >= requests else left, now))
        if left < requests:
            wait = math.ceil((requests - left) / self._rate)
            detail = f"A user may make {self._rate:g} requests a second (limits.requests_per_second). Wait {wait} s."
            raise Problem(429, "rate_limited", detail, retryAfter=wait)

    def hold(self, caller: Caller, stream: Hashable) -> None:
        """Count a stream until it is released. To hold it again, or release it again, changes nothing."""
        if caller.user is None:
            return
        held = self._streams.setdefault((caller.tenant, caller.user), set())
        if len(held) >= self._most_streams and stream not in held:
            most = f"{self._most_streams} streams, sockets, subscriptions and waiting requests"
            raise Problem(429, "too_many_streams", f"A user may have {most} open (limits.streams_per_user). Close one.")
        held.add(stream)

    def release(self, caller: Caller, stream: Hashable) -> None:
        if held := self._streams.get(who := (caller.tenant, caller.user)):
            held.discard(stream)
            if not held:
                del self._streams[who]


class Places:
    """What a WebSocket counts as: one stream for each subscription, and one while it has none."""

    def __init__(self, allowance: Allowance, caller: Caller) -> None:
        self._allowance = allowance
        self._caller = caller
        self._ids: set[str] = set()
        allowance.hold(caller, (self, 0))

    def take(self, id: str) -> None:
        self._allowance.hold(self._caller, (self, len(self._ids) - (id in self._ids)))
        self._ids.add(id)

    def free(self, id: str) -> None:
        self._ids.discard(id)
        if self._ids:
            self._allowance.release(self._caller, (self, len(self._ids)))

    def close(self) -> None:
        for place in range(len(self._ids) or 1):
            self._allowance.release(self._caller, (self, place))
