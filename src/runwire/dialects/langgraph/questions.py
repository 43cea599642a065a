"""LangGraph's interrupts as questions, and the answers as the values that resume them."""

from typing import Any

from runwire.dialects.langgraph.content import shown
from runwire.dialects.langgraph.wire import Interrupt
from runwire.model import view
from runwire.model.jsontext import as_text
from runwire.model.parts import OpenCall
from runwire.model.placeholders import could_be
from runwire.model.request import Request
from runwire.model.writer import Writer


def ask(writer: Writer, interrupt: Interrupt, call: OpenCall | None) -> None:
    """`call` is the one that the interrupted task was running."""
    value, id = shown(interrupt.value), interrupt.id
    table = value if isinstance(value, dict) else {}
    actions = table.get("action_requests")
    if isinstance(actions, list) and actions and all(map(_is_action, actions)):
        _ask_batch(writer, id, actions, table.get("review_configs"))
    elif table.get("type") == "tool_approval" and _is_action(table):
        _ask_about(writer, id, "call", table, writer.find_call(str(table.get("tool_call_id"))), None)
    else:
        lines = [value, *(table.get(key) for key in ("message", "question", "description", "prompt"))]
        writer.ask(
            "input",
            id,
            call=call,
            message=next((line for line in lines if isinstance(line, str)), None),
            schema=interrupt.response_schema if isinstance(interrupt.response_schema, dict) else None,
            data=None if isinstance(value, str) else value,
            private={"interrupt": id, "form": "value"},
        )


def ask_to_go_on(writer: Writer, nodes: tuple[str, ...]) -> None:
    """For `interrupt_before` and `interrupt_after`, which take no value."""
    writer.ask("input", message="The graph has paused. Answer to let it go on.", data={"next": nodes})


def resume_value(answers: list[view.Interrupt]) -> Any:
    """What `Command(resume=...)` takes, or None if the graph paused without asking."""
    values: dict[str | None, Any] = {}
    for question in answers:
        private = question.private or {}
        match private.get("form"):
            case "batch":
                values.setdefault(private["interrupt"], {"decisions": []})["decisions"].append(_decision(question))
            case "call":
                values[private["interrupt"]] = _decision(question)
            case "value":
                values[private["interrupt"]] = question.answer
    return values.get(None, values or None)  # older versions give an interrupt no id


def standing_refusals(request: Request) -> dict[str, str | None]:
    """A variant asks again, unless every answer refused a call. Then these are the reasons, by call."""
    answers = request.answers if request.is_variant else []
    approvals = [q for q in answers if q.kind == "approval" and (q.status == "resolved" or q.expired)]
    refused = {q.tool_call_id: q.reason for q in approvals if q.tool_call_id and not q.approved}
    return refused if len(refused) == len(answers) else {}


def _ask_batch(writer: Writer, id: str | None, actions: list[dict[str, Any]], reviews: Any) -> None:
    """The requests name no call, so each is matched to the first that has its name and arguments."""
    calls = [call for call in writer.open_calls.values() if call.namespace == writer.namespace]
    reviews = [review for review in reviews if isinstance(review, dict)] if isinstance(reviews, list) else []
    allowed = {str(review.get("action_name")): review.get("allowed_decisions") for review in reviews}
    for action in actions:
        named, arguments = [call for call in calls if call.name == action["name"]], _arguments(action)
        same = [call for call in named if call.arguments == arguments]
        call = next(iter(same or [c for c in named if could_be(as_text(c.arguments), as_text(arguments))]), None)
        if call:
            calls.remove(call)
        _ask_about(writer, id, "batch", action, call, allowed.get(action["name"]))


def _ask_about(
    writer: Writer, id: str | None, form: str, action: dict[str, Any], call: OpenCall | None, allowed: Any
) -> None:
    data = {"name": action["name"], "arguments": _arguments(action)} | ({"decisions": allowed} if allowed else {})
    writer.ask(
        "input" if allowed == ["respond"] else "approval",
        id,
        call=call,
        message=action["description"] if isinstance(action.get("description"), str) else None,
        data=data,
        private={"interrupt": id, "form": form},
        editable=not isinstance(allowed, list) or "edit" in allowed,
    )


def _decision(question: view.Interrupt) -> dict[str, Any]:
    if question.kind != "approval":
        return {"type": "respond", "message": as_text(question.answer)}
    if not question.approved:
        return {"type": "reject"} | ({"message": question.reason} if question.reason else {})
    if question.edited in (None, question.data["arguments"]):
        return {"type": "approve"}
    return {"type": "edit", "edited_action": {"name": question.data["name"], "args": question.edited}}


def _is_action(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("name"), str)


def _arguments(action: dict[str, Any]) -> Any:
    return action.get("args", action.get("arguments"))
