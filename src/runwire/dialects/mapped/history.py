"""A conversation as plain roles and texts."""

from runwire.dialects.handover import words
from runwire.dialects.prompt import unsupported
from runwire.model.media import media_type_of
from runwire.model.request import Request


def attachments(request: Request) -> list[dict[str, str | None]]:
    blocks = (block for message in request.inputs for block in message.blocks if block.url)
    return [{"url": block.url, "mediaType": media_type_of(block), "name": block.name} for block in blocks]


def refuse_attachments(request: Request, dialect: str) -> None:
    """Rather than lose them."""
    if attachments(request):
        raise unsupported(dialect, "an image or a file")


def spoken(request: Request, *, with_input: bool = True) -> list[dict[str, str]]:
    """What the user and the root agent said, in turns."""
    left_out = set() if with_input else {message.id for message in request.inputs}
    turns: list[tuple[str, list[str]]] = []
    for message in request.history.messages:
        if not message.namespace and message.id not in left_out and (text := words(message)):
            if not turns or turns[-1][0] != message.role:
                turns.append((message.role, []))
            turns[-1][1].append(text)
    return [{"role": role, "content": "\n\n".join(texts)} for role, texts in turns]
