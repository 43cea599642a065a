"""Checking components against the basic catalog and an agent's own."""

from collections.abc import Sequence

from runwire.model.a2ui import basic
from runwire.model.a2ui.base import Json, invalid, named
from runwire.model.a2ui.schema import NUMBER, fault, parts_of, record


class Catalogs:
    def __init__(self, documents: Sequence[Json]) -> None:
        self._documents = {str(document.get("catalogId") or document.get("$id")): document for document in documents}
        self._basic_id = next((id for id in self._documents if id in basic.IDS), None)

    def resolve(self, id: str | None) -> str:
        """The id under which the frontend knows a catalog. No id means the basic one."""
        if id is None or id in basic.IDS:
            return self._basic_id or id or basic.IDS[0]
        if self._documents and id not in self._documents:
            raise invalid(f"the catalog {named(id)} is not among the agent's a2ui_catalogs")
        return id

    def check(self, catalog_id: str, component: Json, *, any_name: bool = False) -> None:
        """A catalog that is not known here may be known to the frontend, so its components pass."""
        document, name = self._documents.get(catalog_id, {}), component["component"]
        which = f"the {named(name)} component {named(component['id'])}"
        try:
            schema = _schema_in(document, name) or (basic.COMPONENTS.get(name) if catalog_id in basic.IDS else None)
            problem = fault(component, schema or record(weight=NUMBER), document)
        except (AttributeError, TypeError, RecursionError):
            raise invalid(f"the catalog's schema for {which} cannot be read") from None
        if problem:
            raise invalid(f"in {which}, {problem}")
        if schema is None and not any_name and (document or catalog_id in basic.IDS):
            raise invalid(f"{which} is not in the catalog {named(catalog_id)}")


def _schema_in(document: Json, name: str) -> Json | None:
    """Renderers refuse a property that no part of a component's schema names, whatever the schema says of those."""
    if name not in document.get("components", {}):
        return None
    properties: Json = {"id": {}, "component": {}}
    required: list[str] = []
    choices: list[Json] = []
    for part, _ in parts_of(document["components"][name], document):
        properties |= part.get("properties", {})
        required += part.get("required", ())
        choices += part.get("anyOf") or part.get("oneOf") or ()
    return {"properties": properties, "required": required, "additionalProperties": bool(choices)}
