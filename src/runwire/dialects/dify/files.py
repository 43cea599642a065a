"""Attachments. Dify fetches a link itself, but inline content has to be uploaded first."""

import base64
import hashlib
import mimetypes
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

import msgspec

from runwire.dialects import failures
from runwire.dialects.base import HttpRequest, Wire
from runwire.dialects.prompt import unsupported
from runwire.model.media import media_type_of
from runwire.model.view import Block

Files = list[dict[str, Any]]


class _Uploaded(Wire):
    id: str


def with_files(blocks: list[Block], user: str, send: Callable[[Files], HttpRequest]) -> HttpRequest:
    """The uploads that are needed, each leading to the next, and then the request that `send` makes."""

    def after(files: Files) -> HttpRequest:
        for block in blocks[len(files) :]:
            if (block.url or "").startswith("data:"):
                break
            if not (block.url or "").startswith(("http://", "https://")):
                raise unsupported("dify", "a link that is not HTTP")
            files = [*files, {"type": _kind(block), "transfer_method": "remote_url", "url": block.url}]
        else:
            return send(files)
        local = {"type": _kind(block), "transfer_method": "local_file"}
        return _upload(block, user, lambda answer: after([*files, local | {"upload_file_id": _id_in(answer)}]))

    return after([])


def _kind(block: Block) -> str:
    kind = media_type_of(block).partition("/")[0]
    return kind if kind in ("image", "audio", "video") else "document"


def _upload(block: Block, user: str, then: Callable[[bytes], HttpRequest]) -> HttpRequest:
    try:
        content = base64.urlsafe_b64decode((block.url or "").partition(",")[2] + "==")
    except ValueError:
        raise unsupported("dify", "an attachment that is not valid base64") from None
    media_type = re.sub(r"[^\w./+-].*", "", media_type_of(block), flags=re.ASCII | re.DOTALL)
    name = re.sub(r'[\x00-\x1f"\\/:*?<>|]', "_", (block.name or "attachment")[-200:])
    if not PurePosixPath(name).suffix:  # Dify tells a file's type by its extension
        name += mimetypes.guess_extension(media_type) or ""
    boundary = hashlib.sha256(content).hexdigest()
    field = f"--{boundary}\r\nContent-Disposition: form-data; name="
    head = f'{field}"user"\r\n\r\n{user}\r\n{field}"file"; filename="{name}"\r\nContent-Type: {media_type}\r\n\r\n'
    body = head.encode(errors="replace") + content + f"\r\n--{boundary}--\r\n".encode()
    return HttpRequest("/files/upload", body, {"Content-Type": f"multipart/form-data; boundary={boundary}"}, then=then)


def _id_in(answer: bytes) -> str:
    try:
        return msgspec.json.decode(answer, type=_Uploaded).id
    except (msgspec.DecodeError, UnicodeError) as error:
        raise failures.malformed(error, answer) from None
