"""The forms of Human Input nodes, as questions and back."""

from typing import Any
from urllib.parse import quote

from runwire.dialects.base import HttpRequest
from runwire.dialects.dify.wire import Field, Form
from runwire.model.view import Interrupt
from runwire.model.writer import Writer


def ask(writer: Writer, form: Form) -> None:
    """The token is all that it takes to submit a form, so it stays private."""
    defaults, actions = form.resolved_default_values or {}, form.actions or []
    fields = {field.output_variable_name: _schema(field, defaults) for field in form.inputs or ()}
    choice = {"type": "string", "oneOf": [{"const": a.id, "title": a.title or a.id} for a in actions]}
    inputs = {"type": "object", "properties": fields, "required": list(fields)}
    properties = ({"action": choice} if actions else {}) | ({"inputs": inputs} if fields else {})
    schema = {"type": "object", "title": form.node_title or "", "properties": properties, "required": list(properties)}
    writer.ask("input", form.form_id, message=form.form_content, schema=schema, private={"token": form.form_token})


def submission(question: Interrupt, user: str) -> HttpRequest | None:
    """None for a form that Dify sent by e-mail, and that can be submitted only there."""
    if not (token := (question.private or {}).get("token")):
        return None
    answer = question.answer if isinstance(question.answer, dict) else {"action": question.answer}
    body = {"action": answer.get("action"), "inputs": answer.get("inputs") or {}, "user": user}
    return HttpRequest(f"/form/human_input/{quote(token, safe='')}", body, takes_fields=False)


def _schema(field: Field, defaults: dict[str, Any]) -> dict[str, Any]:
    name = field.output_variable_name
    kind = {"file": "object", "file-list": "array"}.get(field.type, "string")
    return {"type": kind} | ({"default": defaults[name]} if name in defaults else {})
