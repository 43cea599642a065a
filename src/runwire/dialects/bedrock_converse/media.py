"""Images and files as Converse takes them: by a format's name, with their bytes or their place in S3."""

import re
from typing import Any

from runwire.dialects.prompt import Piece, unsupported

_FORMATS = {
    "image/png": ("image", "png"),
    "image/jpeg": ("image", "jpeg"),
    "image/jpg": ("image", "jpeg"),
    "image/gif": ("image", "gif"),
    "image/webp": ("image", "webp"),
    "application/pdf": ("document", "pdf"),
    "application/msword": ("document", "doc"),
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": ("document", "docx"),
    "application/vnd.ms-excel": ("document", "xls"),
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": ("document", "xlsx"),
    "application/json": ("document", "txt"),
    "application/xml": ("document", "txt"),
    "text/csv": ("document", "csv"),
    "text/html": ("document", "html"),
    "text/markdown": ("document", "md"),
    "video/3gpp": ("video", "three_gp"),
    "video/mp4": ("video", "mp4"),
    "video/mpeg": ("video", "mpeg"),
    "video/quicktime": ("video", "mov"),
    "video/webm": ("video", "webm"),
    "video/x-flv": ("video", "flv"),
    "video/x-matroska": ("video", "mkv"),
    "video/x-ms-wmv": ("video", "wmv"),
    "audio/aac": ("audio", "aac"),
    "audio/flac": ("audio", "flac"),
    "audio/mp3": ("audio", "mp3"),
    "audio/mp4": ("audio", "mp4"),
    "audio/mpeg": ("audio", "mp3"),
    "audio/ogg": ("audio", "ogg"),
    "audio/opus": ("audio", "opus"),
    "audio/wav": ("audio", "wav"),
    "audio/webm": ("audio", "webm"),
    "audio/x-m4a": ("audio", "m4a"),
    "audio/x-wav": ("audio", "wav"),
}
_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9()\[\]-]+")
_MAX_NAME = 200


def media_block(piece: Piece) -> dict[str, Any]:
    media_type = piece.media_type.partition(";")[0].strip().lower()
    if media_type not in _FORMATS and not media_type.startswith("text/"):
        raise unsupported("bedrock-converse", "an image or file of this media type")
    kind, format = _FORMATS.get(media_type, ("document", "txt"))
    block: dict[str, Any] = {"format": format, "source": _source(piece)}
    if kind == "document":
        block["name"] = _NOT_IN_A_NAME.sub(" ", piece.name or "")[:_MAX_NAME].strip() or "document"
    return {kind: block}


def _source(piece: Piece) -> dict[str, Any]:
    if piece.base64:
        return {"bytes": piece.base64}
    if piece.url.startswith("s3://"):
        return {"s3Location": {"uri": piece.url}}
    raise unsupported("bedrock-converse", "an image or file without its content or an s3:// link")
