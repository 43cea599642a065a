"""The conversation as one agent of the tree sees it."""

from msgspec import convert
from msgspec.structs import replace

from runwire.model.events import Namespace
from runwire.model.request import Action, Request
from runwire.model.view import Message, View


def turn_text(request: Request) -> str:
    """What the user last said. It stays the same when the function is called again with an answer."""
    return "\n\n".join(message.text for message in turn(request) if message.text)


def turn_action(request: Request) -> Action | None:
    actions = [block.data for message in turn(request) for block in message.blocks if block.kind == "ui"]
    return convert(actions[-1], Action) if actions else None


def seen_from(view: View, namespace: Namespace, alone: bool) -> View:
    """A subagent sees its own messages, after the conversation up to the user's last word unless it is `alone`."""
    if not namespace:
        return view
    root = [] if alone else [message for message in view.messages if not message.namespace]
    while root and root[-1].role != "user":
        root.pop()
    own = [replace(message, namespace=()) for message in view.messages if message.namespace == namespace]
    depth = len(namespace)
    below = [m for m in view.messages if len(m.namespace) > depth and m.namespace[:depth] == namespace]
    state = next((subagent.state for subagent in view.subagents if subagent.namespace == namespace), None)
    return replace(view, messages=root + own + below, state=state or {})


def without_preamble(view: View) -> View:
    """What the function itself has just shown is no turn of the conversation, and a backend would try to finish it."""
    messages = list(view.messages)
    while messages and (messages[-1].namespace or _is_preamble(messages[-1])):
        messages.pop()
    return replace(
        view, messages=messages + [message for message in view.messages[len(messages) :] if message.namespace]
    )


def _is_preamble(message: Message) -> bool:
    is_the_functions = message.role == "assistant" and not message.private
    return is_the_functions and all(block.kind != "toolCall" for block in message.blocks)


def turn(request: Request) -> list[Message]:
    said = [message for message in request.history.messages if message.role == "user" and not message.namespace]
    return said[-1:]
