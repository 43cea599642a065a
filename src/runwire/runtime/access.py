"""Who may read a thread. Only its owner may change it."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Literal

from runwire.model.errors import Problem
from runwire.model.request import Caller
from runwire.runtime.agent import Agent, agents_for
from runwire.runtime.thread import Thread
from runwire.store.base import Filter, Person, person_of

Standing = Literal["owner", "guest", "operator"]

OPERATOR = "operator"
GLOBAL_OPERATOR = "global-operator"


def standing_of(caller: Caller, thread: Thread, agents: Mapping[str, Agent]) -> Standing | None:
    """With no login, every thread is the caller's. So is one that does not exist yet."""
    if not thread.exists or caller.owner in (None, thread.owner):
        return "owner"
    is_same_tenant = thread.owner is not None and person_of(thread.owner).tenant == caller.tenant
    sharing = thread.sharing if is_same_tenant else None
    if sharing and (sharing.tenant or caller.user in sharing.users) and thread.agents <= {*agents_for(agents, caller)}:
        return "guest"
    return "operator" if is_global_operator(caller) or (is_same_tenant and OPERATOR in caller.roles) else None


def check_access(caller: Caller, thread: Thread, agents: Mapping[str, Agent], *, may_be_new: bool) -> None:
    """For changing it."""
    standing = standing_of(caller, thread, agents)
    if standing is None or not (thread.exists or may_be_new):
        raise thread.unknown()
    thread.check_not_erased()
    if standing != "owner":
        raise read_only(thread)


def read_only(thread: Thread) -> Problem:
    return Problem(403, "read_only", f"You may read the thread {thread.id!r}, but only its owner may change it.")


def check_not_expired(caller: Caller) -> None:
    if caller.expires_at is not None and caller.expires_at <= time.time():
        raise _expired()


@asynccontextmanager
async def until_expiry(caller: Caller) -> AsyncIterator[None]:
    """Refuses a request that is still waiting when its login ends."""
    try:
        async with asyncio.timeout(None if caller.expires_at is None else caller.expires_at - time.time()):
            yield
    except TimeoutError:
        raise _expired() from None


def _expired() -> Problem:
    return Problem(401, "token_expired", "The login ended while the request waited. Send it again with a new token.")


def is_global_operator(caller: Caller) -> bool:
    """It takes a role of its own: a token may lack its tenant by mistake, and a tenant may hand out its own roles."""
    return GLOBAL_OPERATOR in caller.roles and caller.tenant is None


def overseen_tenants(caller: Caller) -> list[str | None] | None:
    """None is all of them."""
    if caller.user is None or is_global_operator(caller):
        return None
    if OPERATOR not in caller.roles:
        raise Problem(403, "not_an_operator", f"Only a caller with the role {OPERATOR!r} may look across users.")
    return [caller.tenant]


def shared_with(caller: Caller, agents: Mapping[str, Agent]) -> Filter:
    """Finds the threads in which `standing_of` makes the caller a guest."""
    guest = Person(caller.tenant, caller.user)
    return Filter(tenants=[caller.tenant], guest=guest, only_agents=list(agents_for(agents, caller)))
