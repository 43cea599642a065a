"""Attachments that a client gave by URL. pydantic-ai downloads those that a model's API does not take as a link.

So the history has them as text, and a request gets the link only if its model is known to pass it on.
"""

from dataclasses import replace
from typing import Any

from pydantic_ai import messages as ai
from pydantic_ai.models import Model

_KINDS: dict[str, Any] = {"image": ai.ImageUrl, "audio": ai.AudioUrl, "video": ai.VideoUrl}
_PASSED_ON = {  # by the model's own class, since a subclass may differ
    "OpenAIChatModel": ("image/",),
    "OpenAIResponsesModel": ("image/", "application/pdf"),
    "AnthropicModel": ("image/", "application/pdf"),
}
_KEY = "runwire_link"


def attachment(url: str, media_type: str) -> ai.UserContent:
    if not url.startswith("http"):  # in a provider's own storage, which pydantic-ai cannot download from
        return _link(url, media_type)
    return ai.TextContent(f"[The user attached this link: {url}]", metadata={_KEY: [url, media_type]})


def restored(messages: list[Any], model: Model) -> list[ai.ModelMessage]:
    kind = type(model)
    passed = _PASSED_ON.get(kind.__name__, ()) if kind.__module__.startswith("pydantic_ai.") else ()

    def item_of(item: Any) -> Any:
        link = item.metadata.get(_KEY) if isinstance(item, ai.TextContent) and type(item.metadata) is dict else None
        return _link(*link) if link and link[1].startswith(passed) else item

    def part_of(part: Any) -> Any:
        return replace(part, content=[*map(item_of, part.content)]) if _has_items(part) else part

    return [replace(m, parts=[*map(part_of, m.parts)]) if any(map(_has_items, m.parts)) else m for m in messages]


def _has_items(part: Any) -> bool:
    return isinstance(part, ai.UserPromptPart) and not isinstance(part.content, str)


def _link(url: str, media_type: str) -> ai.UserContent:
    link: ai.UserContent = _KINDS.get(media_type.partition("/")[0], ai.DocumentUrl)(url, media_type=media_type)
    return link
