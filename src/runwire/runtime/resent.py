"""Stock clients send their whole conversation each time: which branch that implies, and which part is new."""

from collections.abc import Callable
from dataclasses import dataclass, field

from runwire.model import events as ev
from runwire.model.masking import Masking
from runwire.model.reducer import fold
from runwire.model.request import Input, Media, Text
from runwire.model.tree import Tree
from runwire.model.view import Message
from runwire.runtime.retry import replacing, sibling


@dataclass
class Place:
    started: ev.RunStarted
    later: list[Input]  # than the anchor
    earlier: list[Input] = field(default_factory=list)
    again: bool = False  # the answer is wanted again


def locate(
    tree: Tree, current: str | None, messages: list[Input], masking_of: Callable[[str | None], Masking]
) -> Place:
    """The client's last message that the log also has is the anchor."""
    holders = tree.holders()
    at = max((n for n, message in enumerate(messages) if message.id in holders), default=-1)
    for message in reversed(messages[at + 1 :]):
        tree.require(message.id or "")
    if at < 0:
        answered = max((n for n, message in enumerate(messages) if message.role == "assistant"), default=-1)
        return Place(ev.RunStarted(parent_run_id=current), messages[answered + 1 :])
    anchor, later = messages[at], [message for message in messages[at + 1 :] if message.role != "assistant"]
    run = holders[anchor.id or ""]
    said = (event for event in tree.events_of(run) if isinstance(event, ev.MessageEvent | ev.RunEvent))
    stored = [message for message in fold(said).messages if not message.namespace]
    place = next((n for n, message in enumerate(stored) if message.id == anchor.id), len(stored) - 1)
    is_the_users = anchor.role == "user" and stored and stored[place].role == "user"
    if is_the_users and _differs(anchor, stored[place], masking_of(tree.starts[run].agent), is_last=not later):
        return Place(replacing(tree, run, stored[place - 1].id if place else None), [anchor, *later])
    if not later and anchor.role != "assistant" and stored and stored[place].role != "assistant":
        return Place(sibling(tree, run, stored[place].id), [], again=True)
    if any(message.role == "user" for message in stored[place + 1 :]):
        return Place(sibling(tree, run, stored[place].id), later, messages[:at])
    return Place(ev.RunStarted(parent_run_id=tree.end_of_turn(run)), later, messages[:at])


def shown(message: Input) -> tuple[str, list[str]]:
    text = "".join(part.text for part in message.parts if isinstance(part, Text))
    return text.strip(), [part.url for part in message.parts if isinstance(part, Media)]


def _differs(sent: Input, stored: Message, masking: Masking, *, is_last: bool) -> bool:
    """Media that a client no longer has is no edit: a history too large for it comes without."""
    if "filtered" in (stored.private or {}):  # the log cannot tell. If nothing follows, it is filtered afresh.
        return is_last
    sent_texts = [masking.text(part.text) for part in sent.parts if isinstance(part, Text)]
    stored_texts = [block.text or "" for block in stored.blocks]
    # Once more as a whole, since a client may have joined the parts, and a mask may be newer than the message.
    text, same = (masking.text("".join(texts).strip()) for texts in (sent_texts, stored_texts))
    urls, known = masking.value(shown(sent)[1]), masking.value([block.url for block in stored.blocks])
    return not (text == same and set(urls) <= set(known))
