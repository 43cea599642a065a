"""A2UI surfaces, folded from their messages. The log holds only version 0.9 that a renderer will take."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec import UNSET

from runwire.model import jsontext, sizes
from runwire.model.a2ui import data, old, old_components
from runwire.model.a2ui.base import KINDS, OLD_KINDS, Json, invalid, message_of, named
from runwire.model.a2ui.catalogs import Catalogs
from runwire.model.a2ui.schema import BOOLEAN, OBJECT, STRING, fault, list_of, record
from runwire.model.errors import RunFailure
from runwire.model.events import Private, Record, always

if TYPE_CHECKING:
    from runwire.model.view import Message

_FORMS = {
    "createSurface": record(catalogId=STRING, theme={}, sendDataModel=BOOLEAN),
    "updateComponents": record("components", components=list_of(record("id", id=STRING, component=STRING))),
    "updateDataModel": record(path=STRING, value={}),
    "deleteSurface": record(),
    "beginRendering": record("root", root=STRING, catalogId=STRING, styles=OBJECT),
    "surfaceUpdate": record("components", components=list_of(record("id component", id=STRING, component=OBJECT))),
    "dataModelUpdate": record("contents", path=STRING, contents={}),
}
MAX_REDRAWN = 16 << 20  # bytes of what surfaces already held that one run's messages may have logged again
_ORIGINAL = "a2ui"  # the private key of a block that was converted


class Surface(Record):
    catalog_id: str
    components: dict[str, Json]
    data: Any = always(None)
    theme: Any = None
    send_data_model: bool = False

    def redraw(self, id: str) -> list[Json]:
        """The fewest messages that make this surface."""
        settings = {"catalogId": self.catalog_id, "theme": self.theme, "sendDataModel": self.send_data_model}
        return [
            message_of("createSurface", id, **{key: value for key, value in settings.items() if value}),
            *self.contents(id),
        ]

    def contents(self, id: str) -> list[Json]:
        components = list(self.components.values())
        messages = [message_of("updateComponents", id, components=components)] if components else []
        return messages + ([message_of("updateDataModel", id, path="/", value=self.data)] if self.data != {} else [])


class Surfaces:
    def __init__(
        self, by_id: dict[str, Surface] | None = None, catalogs: Sequence[Json] = (), history: Sequence["Message"] = ()
    ) -> None:
        """`history` are the messages that made `by_id`. Neither is changed."""
        self.by_id = dict(by_id or {})
        self._borrowed = set(self.by_id)  # copied at their first change
        self._assumed: set[str] = set()  # updated before they were created, so their catalog is a guess
        self._catalogs = Catalogs(catalogs)
        self._history = history
        self._gaps = self._redrawn = 0

    def accept(self, message: Any) -> list[Json]:
        """A backend's message as checked v0.9 messages, which are also applied. Raises `RunFailure`."""
        kind, body = _opened(message)
        id = body["surfaceId"]
        if kind == "deleteSurface":
            self._old.pop(id, None)
            accepted = [message_of(kind, id)] if id in self.by_id else []
        elif kind == "createSurface":
            accepted = self._create(id, body)
            self._assumed.discard(id)
        elif kind in OLD_KINDS:
            accepted = self._convert(id, kind, body)
        else:
            accepted = [*self._assume(id), *self._update(id, kind, body)]
        self._redrawn += max(0, len(jsontext.encode(accepted)) - 2 * len(jsontext.encode(message)))
        if self._redrawn > MAX_REDRAWN and sizes.is_limited():
            raise invalid(f"its messages have more than {MAX_REDRAWN >> 20} MiB of surfaces drawn again")
        for each in accepted:
            self._fold(*next(item for item in each.items() if item[0] != "version"))
        return accepted

    def apply(self, message: Any) -> None:
        """Fold one stored message. One for a surface that a selector hid is skipped."""
        with suppress(RunFailure):  # an imported log may hold anything
            self._fold(*_opened(message))

    def _fold(self, kind: str, body: Json) -> None:
        id = body["surfaceId"]
        if kind == "createSurface":
            self.by_id[id] = Surface(
                body.get("catalogId", ""), {}, {}, body.get("theme"), body.get("sendDataModel", False)
            )
        elif kind == "deleteSurface":
            self.by_id.pop(id, None)
        elif kind == "updateComponents" and id in self.by_id:
            self._own(id).components.update((component["id"], component) for component in body["components"])
        elif kind == "updateDataModel" and id in self.by_id:
            surface, path = self._own(id), data.parse(body.get("path", ""))
            data.check(surface.data, path)
            surface.data = data.put(surface.data, path, deepcopy(body.get("value", UNSET)))

    @cached_property
    def _old(self) -> dict[str, old.OldSurface]:
        return old_surfaces(self._history)

    def _own(self, id: str) -> Surface:
        if id in self._borrowed:
            self._borrowed.remove(id)
            self.by_id[id] = deepcopy(self.by_id[id])
        return self.by_id[id]

    def _assume(self, id: str) -> list[Json]:
        if id in self.by_id:
            return []
        self._assumed.add(id)
        return self._create(id, {})

    def _create(self, id: str, body: Json, *, any_name: bool = False) -> list[Json]:
        """A repeat keeps what the surface holds. A renderer takes new settings only with a new surface."""
        catalog_id, surface = self._catalogs.resolve(body.get("catalogId")), self.by_id.get(id)
        created = message_of("createSurface", id, **(body | {"catalogId": catalog_id}))
        if surface is None:
            return [created]
        settings = catalog_id, body.get("theme"), body.get("sendDataModel", False)
        if settings == (surface.catalog_id, surface.theme, surface.send_data_model):
            return []
        for component in surface.components.values():
            self._catalogs.check(catalog_id, component, any_name=any_name)
        return [message_of("deleteSurface", id), created, *surface.contents(id)]

    def _update(self, id: str, kind: str, body: Json, *, any_name: bool = False) -> list[Json]:
        surface = self.by_id.get(id) or Surface(self._catalogs.resolve(None), {}, {})
        if kind == "updateDataModel":
            self._gaps += data.check(surface.data, data.parse(body.get("path", "")))
            if self._gaps > data.MAX_GAPS and sizes.is_limited():
                raise invalid(f"its updates leave more than {data.MAX_GAPS:,} empty places in lists")
            return [message_of(kind, id, **body)]
        components = []
        for sent in body["components"]:
            name = sent.get("component") or surface.components.get(sent["id"], {}).get("component")
            if not (name and sent["id"]):
                raise invalid(f"the component {named(sent['id'])} needs both an 'id' and a 'component'")
            components.append(sent | {"component": name})
            self._catalogs.check(surface.catalog_id, components[-1], any_name=any_name or id in self._assumed)
        return [message_of(kind, id, components=components)] if components else []

    def _convert(self, id: str, kind: str, body: Json) -> list[Json]:
        """Version 0.8 lets a frontend add components to the standard catalog, so an unknown name passes."""
        if kind == "beginRendering":
            catalog_id = body.get("catalogId", "")
            settings = {"theme": body["styles"]} if body.get("styles") else {}
            if catalog_id and not ("a2ui" in catalog_id.lower() and "0_8" in catalog_id):
                settings["catalogId"] = catalog_id
            opening = self._create(id, settings, any_name=True)
        else:
            opening = self._assume(id)
        if kind == "surfaceUpdate":
            converted = [old_components.convert(component) for component in body["components"]]
            if not self._update(id, "updateComponents", {"components": converted}, any_name=True):
                return opening
        return opening + self._old.setdefault(id, old.OldSurface(id)).take(kind, body)


def surface_id_of(message: Any) -> str:
    bodies = message.values() if isinstance(message, dict) else ()
    return next((str(body.get("surfaceId")) for body in bodies if isinstance(body, dict)), "")


def original(message: Any) -> Private | None:
    """What the first block of an accepted message keeps privately, so that `old_surfaces` can be had from the log."""
    is_kept = any(message.get(kind) for kind in (*OLD_KINDS, "deleteSurface"))
    return {_ORIGINAL: dict([_opened(message)])} if is_kept else None


def old_surfaces(messages: Sequence["Message"]) -> dict[str, old.OldSurface]:
    """The surfaces that were sent in version 0.8, as they were sent."""

    def originals() -> Iterator[Json]:
        for message in messages:
            for block in message.blocks:
                if block.kind == "ui" and block.private and _ORIGINAL in block.private:
                    yield block.private[_ORIGINAL]

    return old.fold(originals())


def _opened(message: Any) -> tuple[str, Json]:
    """A message's kind, and the fields of its body that A2UI defines."""
    kinds = [kind for kind in _FORMS if message.get(kind) is not None] if isinstance(message, dict) else []
    if len(kinds) != 1:
        raise invalid(f"a message must be an object with exactly one of {', '.join(KINDS)}")
    if not str(message.get("version") or "0.9").removeprefix("v").startswith(("0.8", "0.9")):
        raise invalid(f"version {named(message['version'])} is not supported")
    kind, sent = kinds[0], message[kinds[0]]
    if not (isinstance(sent, dict) and isinstance(sent.get("surfaceId"), str) and sent["surfaceId"]):
        raise invalid(f"{kind} needs a 'surfaceId'")
    known = ("surfaceId", *_FORMS[kind]["properties"])
    body = {key: value for key, value in sent.items() if key in known and (value is not None or key == "value")}
    if problem := fault(body, _FORMS[kind], {}):
        raise invalid(f"in {kind}, {problem}")
    return kind, body
