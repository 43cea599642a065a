"""The routes that read, list, label and erase threads."""

import base64
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from runwire.model.errors import Problem
from runwire.model.jsontext import encode
from runwire.model.request import Count, Labels
from runwire.model.tree import Tree
from runwire.model.view import Run, View
from runwire.runtime import remarks
from runwire.runtime.runtime import Runtime
from runwire.server.callers import Callers
from runwire.server.http import json_response, read_body, read_query
from runwire.server.native import Selection, thread_id_of
from runwire.server.openapi import Operation
from runwire.server.reading import reaching
from runwire.store.base import Filter, Head

PageSize = Annotated[int, Meta(ge=1, le=1000)]

_LABELS = msgspec.json.Decoder(Labels)


class ViewQuery(Selection):
    run: str | None = None
    at: Count | None = None
    limit: PageSize = 200
    before: Count | None = None


class ListQuery(Struct, forbid_unknown_fields=True):
    limit: PageSize = 50
    cursor: str | None = None
    agent: str | None = None
    status: Literal["running", "complete", "failed", "cancelled", "interrupted"] | None = None
    asking: bool | None = None
    metadata: Annotated[dict[str, str], Meta(max_length=20)] = {}


class ThreadList(Struct):
    threads: list[Head]
    cursor: str | None  # of the next page, if there is one


class Variant(Struct, rename="camel"):
    run: Run
    latest_run_id: str  # the newest run on any branch through it


class Variants(Struct):
    variants: list[Variant]


class ThreadsApi:
    def __init__(self, runtime: Runtime, callers: Callers) -> None:
        self._callers = callers
        self._runtime = runtime

    def operations(self) -> list[Operation]:
        thread = "/v1/threads/{threadId}"
        return [
            Operation("GET", f"{thread}/runs/{{runId}}/variants", self.list_variants, answer=Variants),
            Operation("GET", thread, self.read_thread, answer=View, query=ViewQuery),
            Operation("PATCH", thread, self.label_thread, 204, body=Labels),
            Operation("DELETE", thread, self.erase_thread, 204),
            Operation("GET", "/v1/threads", self.list_threads, answer=ThreadList, query=ListQuery),
        ]

    async def read_thread(self, request: Request) -> Response:
        """A branch's view and its cursor, newest page first."""
        query, runtime = read_query(request, ViewQuery), self._runtime
        selector = query.selector()
        thread = reaching(await runtime.thread(thread_id_of(request), await self._callers.of(request)), query.at or 0)
        loader = runtime.loader(thread, at=thread.seq if query.at is None else query.at, turns=query.limit / 2)
        page = await loader.ask(lambda tree: tree.page(selector, query.run, query.limit, query.before))
        if head := await runtime.log.head(thread.id):
            page.title, page.metadata = head.title, head.metadata or {}
        return json_response(page)

    async def list_variants(self, request: Request) -> Response:
        """A run and its siblings, oldest first: the retries and edits of one turn."""

        def variants(tree: Tree) -> Variants:
            siblings = tree.children(tree.start_of(request.path_params["runId"]).parent_run_id)
            latest = tree.latest(siblings)
            return Variants([Variant(tree.run(run_id), latest[run_id]) for run_id in siblings])

        thread = await self._runtime.thread(thread_id_of(request), await self._callers.of(request))
        return json_response(await self._runtime.loader(thread).ask(variants))

    async def list_threads(self, request: Request) -> Response:
        """Threads, those with the latest start or end of a run first. Filter by metadata with `metadata.KEY=VALUE`."""
        caller, query = await self._callers.of(request), read_query(request, ListQuery)
        wanted = Filter(caller.owner, query.agent, query.status, query.asking, query.metadata)
        return json_response(await page_of_threads(self._runtime, wanted, query.limit, query.cursor))

    async def label_thread(self, request: Request) -> Response:
        """Change a thread's title, or keys of its metadata."""
        caller, thread_id = await self._callers.of(request), thread_id_of(request)
        await remarks.relabel(self._runtime, thread_id, caller, await read_body(request, _LABELS))
        return Response(status_code=204)

    async def erase_thread(self, request: Request) -> Response:
        """Erase a thread for good, cancelling its active run."""
        await self._runtime.erase(thread_id_of(request), await self._callers.of(request))
        return Response(status_code=204)


async def page_of_threads(runtime: Runtime, wanted: Filter, limit: int, cursor: str | None) -> ThreadList:
    heads = await runtime.log.heads(limit + 1, _place(cursor), wanted)
    page = heads[:limit]
    return ThreadList(list(map(_shown, page)), _cursor(page[-1]) if heads != page else None)


def _shown(head: Head) -> Head:
    return replace(head, owner=None)


def _cursor(last: Head) -> str:
    return base64.urlsafe_b64encode(encode((last.updated_at, last.id))).decode()


def _place(cursor: str | None) -> tuple[int, str] | None:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(cursor), type=tuple[Count, str]) if cursor else None
    except ValueError:
        raise Problem(400, "invalid_query", "The cursor is not one that this route gave out.") from None
