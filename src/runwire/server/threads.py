"""The routes that read, list, label, share and erase threads."""

import base64
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from runwire.model.errors import Problem
from runwire.model.events import Record, Sharing
from runwire.model.jsontext import encode
from runwire.model.request import Caller, Count, Labels
from runwire.model.tree import Tree
from runwire.model.view import View
from runwire.protocols.native import Variant, Variants
from runwire.runtime import access, remarks
from runwire.runtime.erasure import erase_all
from runwire.runtime.runtime import Runtime
from runwire.runtime.sight import Sight
from runwire.server.callers import Callers
from runwire.server.http import json_response, read_body, read_query
from runwire.server.native import Selection, thread_id_of
from runwire.server.openapi import Operation
from runwire.server.payloads import payload_response
from runwire.server.reading import giving, reaching, what_of
from runwire.store.base import Filter, Head, Person, Read, ReadFilter, person_of

PageSize = Annotated[int, Meta(ge=1, le=1000)]


class Share(Record):
    users: Annotated[tuple[Annotated[str, Meta(min_length=1, max_length=256)], ...], Meta(max_length=1000)] = ()
    tenant: bool = False


_LABELS = msgspec.json.Decoder(Labels)
_SHARE = msgspec.json.Decoder(Share)


class ViewQuery(Selection):
    run: str | None = None
    at: Count | None = None
    limit: PageSize = 50
    before: Count | None = None


class ListQuery(Struct, forbid_unknown_fields=True):
    limit: PageSize = 50
    cursor: str | None = None
    agent: str | None = None
    status: Literal["running", "complete", "failed", "cancelled", "interrupted"] | None = None
    asking: bool | None = None
    metadata: Annotated[dict[str, str], Meta(max_length=20)] = {}
    scope: Literal["own", "shared", "all"] = "own"
    user: str | None = None  # the owner


class ReadsQuery(Struct, forbid_unknown_fields=True):
    limit: PageSize = 50
    before: Count | None = None
    thread: str | None = None


class Reads(Struct):
    reads: list[Read]
    before: int | None  # of the next page, if there is one


class EraseQuery(Struct, forbid_unknown_fields=True):
    all: Literal["true"]  # so that a thread's id that is left out by mistake erases nothing


class Erased(Struct):
    erased: int


class ThreadList(Struct):
    threads: list[Head]
    cursor: str | None  # of the next page, if there is one


class ThreadsApi:
    def __init__(self, runtime: Runtime, callers: Callers) -> None:
        self._callers = callers
        self._runtime = runtime

    def operations(self) -> list[Operation]:
        thread = "/v1/threads/{threadId}"
        return [
            Operation("GET", f"{thread}/runs/{{runId}}/variants", self.list_variants, answer=Variants),
            Operation("GET", thread, self.read_thread, answer=View, query=ViewQuery),
            Operation("GET", f"{thread}/payloads/{{hash}}", self.read_payload, takes_ticket=True),
            Operation("PATCH", thread, self.label_thread, 204, body=Labels),
            Operation("DELETE", thread, self.erase_thread, 204),
            Operation("DELETE", "/v1/threads", self.erase_threads, answer=Erased, query=EraseQuery),
            Operation("GET", "/v1/threads", self.list_threads, answer=ThreadList, query=ListQuery),
            Operation("GET", f"{thread}/sharing", self.read_sharing, answer=Sharing),
            Operation("PUT", f"{thread}/sharing", self.share_thread, 204, body=Share),
            Operation("DELETE", f"{thread}/sharing", self.stop_sharing, 204),
            Operation("GET", "/v1/reads", self.list_reads, answer=Reads, query=ReadsQuery),
        ]

    async def read_thread(self, request: Request) -> Response:
        """A branch's view and its cursor, newest page first."""
        query = read_query(request, ViewQuery)
        selector, sight = query.selector(), giving(await self._sight(request), query.payloads)
        thread = reaching(sight.thread, query.at or 0)
        page = await sight.ask(
            lambda tree: tree.page(selector, query.run, query.limit, query.before),
            at=query.at,
            turns=query.limit / 2,
            only_folded=True,
        )
        if head := await self._runtime.log.head(thread.id):
            page.title, page.metadata = head.title, head.metadata or {}
        page.read_only = not sight.is_owner
        return json_response(page)

    async def read_payload(self, request: Request) -> Response:
        """The content that a pointer stands for, as a file."""
        # Other operators read the record, and it outlives the thread, so it must not hold the hash.
        what = what_of(request).rpartition("/")[0]
        sight = await self._runtime.sight(thread_id_of(request), await self._callers.of(request), what)
        return await payload_response(request, sight, request.path_params["hash"])

    async def list_variants(self, request: Request) -> Response:
        """A run and its siblings, oldest first: the retries and edits of one turn."""

        def variants(tree: Tree) -> Variants:
            siblings = tree.children(tree.start_of(request.path_params["runId"]).parent_run_id)
            latest = tree.latest(siblings)
            return Variants([Variant(tree.run(run_id), latest[run_id]) for run_id in siblings])

        return json_response(await (await self._sight(request)).with_pointers().ask(variants, only_folded=True))

    async def list_threads(self, request: Request) -> Response:
        """Threads, those with the latest start or end of a run first. Filter by metadata with `metadata.KEY=VALUE`."""
        caller, query = await self._callers.of(request), read_query(request, ListQuery)
        given = {name: getattr(query, name) for name in ("agent", "status", "asking", "metadata", "user")}
        wanted = replace(self._scope(caller, query.scope), **given)
        page = await page_of_threads(self._runtime, caller, wanted, query.limit, query.cursor)
        if query.scope == "all" and caller.user is not None:
            seen: list[tuple[str | None, Person]] = [(head.id, head.owned_by) for head in page.threads if head.owned_by]
            await self._runtime.record_reads(caller, what_of(request), seen or [(None, Person(caller.tenant, None))])
        return json_response(page)

    async def read_sharing(self, request: Request) -> Response:
        """Who else may read a thread. Only its owner is told."""
        thread = await self._runtime.thread(thread_id_of(request), await self._callers.of(request))
        return json_response(thread.sharing or Sharing())

    async def share_thread(self, request: Request) -> Response:
        """Let these users of the owner's tenant read a thread, or all of them, in place of whoever could before."""
        caller, given = await self._callers.of(request), await read_body(request, _SHARE)
        sharing = Sharing(tuple(dict.fromkeys(given.users)), given.tenant)
        await remarks.share(self._runtime, thread_id_of(request), caller, sharing)
        return Response(status_code=204)

    async def stop_sharing(self, request: Request) -> Response:
        """Take back every share of a thread, which ends those readers' streams."""
        await remarks.share(self._runtime, thread_id_of(request), await self._callers.of(request), Sharing())
        return Response(status_code=204)

    async def list_reads(self, request: Request) -> Response:
        """For operators: the record of what operators have read, newest first."""
        caller, query = await self._callers.of(request), read_query(request, ReadsQuery)
        wanted = ReadFilter(access.overseen_tenants(caller), query.thread)
        reads = await self._runtime.log.store.reads(query.limit + 1, query.before, wanted)
        page = reads[: query.limit]
        return json_response(Reads(page, page[-1].id if reads != page else None))

    async def label_thread(self, request: Request) -> Response:
        """Change a thread's title, or keys of its metadata."""
        caller, thread_id = await self._callers.of(request), thread_id_of(request)
        await remarks.relabel(self._runtime, thread_id, caller, await read_body(request, _LABELS))
        return Response(status_code=204)

    async def erase_threads(self, request: Request) -> Response:
        """Erase all of the caller's threads for good."""
        read_query(request, EraseQuery)
        return json_response(Erased(await erase_all(self._runtime, Filter((await self._callers.of(request)).owner))))

    async def erase_thread(self, request: Request) -> Response:
        """Erase a thread for good, cancelling its active run."""
        await self._runtime.erase(thread_id_of(request), await self._callers.of(request))
        return Response(status_code=204)

    async def _sight(self, request: Request) -> Sight:
        return await self._runtime.sight(thread_id_of(request), await self._callers.of(request), what_of(request))

    def _scope(self, caller: Caller, scope: str) -> Filter:
        if scope == "shared":
            return access.shared_with(caller, self._runtime.agents)
        return Filter(tenants=access.overseen_tenants(caller)) if scope == "all" else Filter(caller.owner)


async def page_of_threads(
    runtime: Runtime, caller: Caller, wanted: Filter, limit: int, cursor: str | None
) -> ThreadList:
    heads = await runtime.log.heads(limit + 1, place_of(cursor, tuple[Count, str]), wanted)
    page = heads[:limit]
    later = cursor_of((page[-1].updated_at, page[-1].id)) if heads != page else None
    return ThreadList([_shown(head, caller) for head in page], later)


def _shown(head: Head, caller: Caller) -> Head:
    shown = replace(head, owner=None, agents=[], status_seq=0)
    return shown if caller.owner in (None, head.owner) else replace(shown, sharing=None, owned_by=person_of(head.owner))


def cursor_of(place: tuple[Any, ...]) -> str:
    return base64.urlsafe_b64encode(encode(place)).decode()


def place_of(cursor: str | None, kind: Any) -> Any:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(cursor), type=kind) if cursor else None
    except ValueError:
        raise Problem(400, "invalid_query", "The cursor is not one that this route gave out.") from None
