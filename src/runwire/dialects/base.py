"""What every dialect provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from runwire.dialects.framing import Framer, Record
from runwire.dialects.order import Numbering
from runwire.dialects.prompt import Piece, Prompt, Turn, prepare
from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.events import FeedbackGiven
from runwire.model.request import HistoryForm, Request
from runwire.model.view import Interrupt
from runwire.model.writer import Writer


class Options(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """A backend's `options` table. A dialect that has options of its own subclasses this."""


class ModelOptions(Options):
    starts_in_reasoning: bool = False  # its chat template has already written `<think>`


class Wire(msgspec.Struct, gc=False):
    """A vendor's JSON, limited to the fields in use."""


class Camel(Wire, rename="camel", omit_defaults=True):
    pass


class Header(Wire):
    """What can still be read of an event whose other fields do not fit."""

    type: str | None = None
    error: Any = None


HEADER = msgspec.json.Decoder(Header)


class _Typed(Wire):
    type: Any = None


_TYPED = msgspec.json.Decoder(_Typed)


def type_of(payload: bytes) -> str:
    """For an event that does not fit: one of an unknown type may use a known field's name in its own way."""
    return str(jsontext.parse(payload, _TYPED).type)


class Decoder(ABC):
    """Tells the writer what one response says. It reports an error by raising `RunFailure`.

    The response is whole once the decoder has set `ended` or called `writer.stopped`. Given the same records it must
    make the same calls, because a run is taken up after a restart by reading its stream again.
    """

    takes_blanks = False  # whether a payload of white space, or an event that is only a name, means something
    takes_text = False  # whether a payload may be any text, even such as looks like SSE
    ends_with_body = False  # more may follow `writer.stopped`, so only `ended` counts, which `body_ended` may set
    number_field: str | None = None  # where its records carry their own count
    progress = 0  # in a stream without ids, raised on news, which earns a dropped connection further tries

    def __init__(self, writer: Writer, options: Any) -> None:
        self.writer = writer
        self.usage = writer.meter()
        self.ended = False  # set at the terminal marker, after which nothing is read

    @abstractmethod
    def feed(self, name: bytes, payload: bytes) -> None: ...

    def body_ended(self) -> None:  # noqa: B027
        """The body ended cleanly before any terminal marker. A dialect that has none sets `ended` here."""

    def flush(self) -> None:  # noqa: B027
        """Write whatever is held back. Called once, however the response ends."""

    def message_private(self) -> dict[str, Any] | None:
        """What the backend needs back with a message that it completed."""
        return None

    def remarks(self) -> list[str]:
        """What `convert` should tell someone who is trying this dialect on a recording."""
        return []

    def count(self, **tokens: int | None) -> None:
        """Counts are running totals: the latest stands, and an absent one erases nothing."""
        for name, value in tokens.items():
            if value is not None:
                setattr(self.usage, name, value)


@dataclass(frozen=True)
class HttpRequest:
    path: str  # already quoted; added to the backend's URL
    body: Any = None  # JSON, or bytes to send as they are
    headers: dict[str, str] = field(default_factory=dict)
    method: str = "POST"
    before: Sequence["HttpRequest"] = ()  # made first, in order; their answers are not read
    then: Callable[[bytes], "HttpRequest | None"] | None = None  # this one only leads up to what its answer gives
    otherwise: "HttpRequest | None" = None  # made in place of a rejoin that is refused
    takes_fields: bool = True  # whether the backend's configured `params` and `body` are merged into this body


@dataclass(frozen=True)
class Target:
    """What the configuration says about the backend that a request is for."""

    model: str | None = None  # for an agent server, which of its agents
    origin: str = ""  # marks the messages that it wrote
    options: Any = None
    placeholders: frozenset[str] = frozenset()  # those in its configured `headers` and `body`


def bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


@dataclass(frozen=True)
class Dialect:
    name: str
    framer: Callable[[], Framer]
    decoder: Callable[[Writer, Any], Decoder]
    recognises: Callable[[bytes, dict[str, Any]], bool]  # whether a record's name and JSON are plainly of this dialect
    request: Callable[[Request, Target], HttpRequest]
    authorise: Callable[[str], dict[str, str]] = bearer
    options: type[Options] = Options
    numbering: Numbering = "auto"
    is_model: bool = False  # a call has no side effects, so it may be repeated
    needs_model: bool = False
    takes_history: Callable[[Any], HistoryForm] = lambda options: "whole"
    # The rest may give None for "cannot". They find what the decoder kept in `request.memo`.
    # `rejoin` asks for the stream after the record with the given id, or with None, from its start.
    rejoin: Callable[[Request, Target, str | None], HttpRequest | None] | None = None
    replays: bool = True  # False if `rejoin` gives a snapshot, which the decoder reconciles, rather than old records
    cancel: Callable[[Request, Target], HttpRequest | None] | None = None
    feedback: Callable[[Request, Target, FeedbackGiven], HttpRequest | None] | None = None
    early_answer: Callable[[Request, Target, Interrupt], HttpRequest | None] | None = None

    def owns(self, record: Record) -> bool:
        """`recognises` gets a JSON list under the key `[]`, and any other payload that is no object as `{}`."""
        try:
            value = jsontext.parse(record[1], jsontext.ANY)
        except msgspec.DecodeError:
            value = None
        return self.recognises(
            record[0], value if isinstance(value, dict) else {"[]": value} if isinstance(value, list) else {}
        )


def model_dialect(
    name: str,
    framer: Callable[[], Framer],
    decoder: Callable[[Writer, Any], Decoder],
    recognises: Callable[[bytes, dict[str, Any]], bool],
    build: Callable[[Prompt], HttpRequest],
    authorise: Callable[[str], dict[str, str]] = bearer,
    **more: Any,
) -> Dialect:
    """A model API, whose request is built from the whole history."""

    def request(request: Request, target: Target) -> HttpRequest:
        def takes(media: Piece) -> bool:
            try:
                build(Prompt(target.model, [Turn("user", [media])]))
            except RunFailure:
                return False
            return True

        return build(prepare(request, target.model, target.origin, takes))

    fields: dict[str, Any] = {"options": ModelOptions, "is_model": True, "needs_model": True} | more
    return Dialect(name, framer, decoder, recognises, request, authorise, **fields)
