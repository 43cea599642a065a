"""The answer that gives a payload to a browser or a program."""

import re

from starlette.requests import Request
from starlette.responses import Response

from runwire.model.errors import Problem
from runwire.runtime.sight import Sight
from runwire.store.payloads import read_file

# A thread's content must not become a page, a script or a style sheet of this origin, whatever type it claims.
_PASSIVE = re.compile(r"(image|audio|video)/[\w.-]+|application/json|text/plain", re.ASCII)
_DOWNLOADED = ("image/svg+xml", "application/pdf", "text/csv", "text/markdown")  # an <img> still shows the first


async def payload_response(request: Request, sight: Sight, hash: str) -> Response:
    """A hash is no key: the caller must be able to see an event that points to it."""
    # For others, an answer's speed would tell whether the thread has something that is hidden from them.
    place = await sight.log.store.place_of(sight.thread.id, hash) if sight.sees_all(sight.rules) else 0
    at = place if 0 < place < sight.thread.seq else None
    if (pointer := await sight.with_pointers().ask(lambda tree: tree.pointer(hash), at=at, only_folded=True)) is None:
        raise Problem(404, "unknown_payload", "The thread has no such payload. Use the hash of one of its pointers.")
    # A browser may keep it but must ask each time, since the thread may be erased or its share taken back.
    headers = {"ETag": f'"{hash}"', "Cache-Control": "private, no-cache"}
    if headers["ETag"] in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    try:
        content = await read_file(sight.log.store, sight.thread.id, pointer)
    finally:
        sight.check()
    media_type = pointer.media_type.partition(";")[0].strip().lower()
    if not _PASSIVE.fullmatch(media_type):
        headers["Content-Disposition"] = "attachment"
        media_type = media_type if media_type in _DOWNLOADED else "application/octet-stream"
    return Response(content, headers=headers, media_type=media_type)
