"""A conversation as plain roles and texts."""

from runwire.dialects.handover import words
from runwire.dialects.prompt import unsupported
from runwire.model.request import Request


def spoken(request: Request, dialect: str, *, with_input: bool = True) -> list[dict[str, str]]:
    """What the user and the root agent said, in turns. A new attachment is refused rather than lost."""
    inputs = request.inputs
    if any(block.kind in ("image", "file") for message in inputs for block in message.blocks):
        raise unsupported(dialect, "an image or a file")
    left_out = set() if with_input else {message.id for message in inputs}
    turns: list[tuple[str, list[str]]] = []
    for message in request.history.messages:
        if not message.namespace and message.id not in left_out and (text := words(message)):
            if not turns or turns[-1][0] != message.role:
                turns.append((message.role, []))
            turns[-1][1].append(text)
    return [{"role": role, "content": "\n\n".join(texts)} for role, texts in turns]
