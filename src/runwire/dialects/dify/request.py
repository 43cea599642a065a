"""Requests to Dify's service API. It ignores `parent_message_id`, so a branch is a new conversation."""

from typing import Any, Literal
from urllib.parse import quote

from runwire.dialects import handover
from runwire.dialects.base import HttpRequest, Options, Target
from runwire.dialects.dify import forms
from runwire.dialects.dify.files import Files, with_files
from runwire.model.events import FeedbackGiven
from runwire.model.request import Request


class DifyOptions(Options):
    app: Literal["chat", "agent", "chatflow", "workflow"] = "chat"
    inputs: dict[str, Any] = {}  # noqa: RUF012
    # A workflow has only inputs. These name the ones that get the user's text, their files and the earlier turns.
    query_input: str = "query"
    files_input: str | None = None
    history_input: str | None = None


def resumes(request: Request) -> bool:
    """Whether this run takes up a workflow that paused for the forms that have now been answered."""
    answered = any(question.status == "resolved" for question in request.answers)
    return answered and not request.inputs and "paused" in request.memo and handover.continues(request)


def build(request: Request, target: Target) -> HttpRequest:
    if resumes(request):
        return _resume(request)
    if not any(message.role == "user" for message in request.inputs):
        raise handover.nothing_to_send()
    options: DifyOptions = target.options
    attached = [block for message in request.inputs for block in message.blocks if block.url]
    send = _run_workflow if options.app == "workflow" else _chat
    return with_files(attached, _user(request), lambda files: send(request, options, files))


def cancel(request: Request, target: Target) -> HttpRequest | None:
    if not handover.reached_backend(request):
        return None
    route = "/workflows/tasks" if target.options.app == "workflow" else "/chat-messages"
    return HttpRequest(f"{route}/{_quoted(request.memo['task'])}/stop", {"user": _user(request)})


def feedback(request: Request, target: Target, given: FeedbackGiven) -> HttpRequest | None:
    roles = [message.role for message in request.history.messages if message.id == given.message_id]
    if roles != ["assistant"] or not (handover.reached_backend(request) and request.memo.get("message")):
        return None
    body = {
        "rating": given.score and ("like" if given.score > 0 else "dislike"),
        "content": given.comment,
        "user": _user(request),
    }
    return HttpRequest(f"/messages/{_quoted(request.memo['message'])}/feedbacks", body)


def _chat(request: Request, options: DifyOptions, files: Files) -> HttpRequest:
    conversation = request.memo.get("conversation") if handover.continues(request) else None
    query = "\n\n".join(filter(None, ["" if conversation else handover.transcript(request), _query(request)]))
    body = _body(request, options, {}, files) | {"query": query, "conversation_id": conversation or ""}
    return HttpRequest("/chat-messages", body)


def _run_workflow(request: Request, options: DifyOptions, files: Files) -> HttpRequest:
    named: dict[str, Any] = {options.query_input: _query(request)}
    if options.history_input:
        named[options.history_input] = handover.transcript(request)
    if options.files_input and files:
        named[options.files_input], files = files, []
    return HttpRequest("/workflows/run", _body(request, options, named, files))


def _body(request: Request, options: DifyOptions, named: dict[str, Any], files: Files) -> dict[str, Any]:
    # Any client may send state and context, so they never override the configuration.
    state = request.history.state if isinstance(request.history.state, dict) else {}
    inputs = state | {item.description: item.value for item in request.context}
    inputs.pop("instructions", None)
    inputs |= {"instructions": request.instructions} if request.instructions else {}
    inputs |= options.inputs | request.params | named
    return {"inputs": inputs, "files": files, "user": _user(request), "response_mode": "streaming"}


def _resume(request: Request) -> HttpRequest:
    """The workflow may still be paused when we come to listen, so the stream is asked to stay open across a pause."""
    user, workflow = _user(request), _quoted(request.memo["paused"]["workflow"] or "")
    submissions = [forms.submission(asked, user) for asked in request.answers if asked.status == "resolved"]
    path = f"/workflow/{workflow}/events?user={_quoted(user)}&include_state_snapshot=true&continue_on_pause=true"
    return HttpRequest(path, method="GET", before=list(filter(None, submissions)))


def _query(request: Request) -> str:
    """Dify refuses an empty one."""
    return request.text or "\n\n".join(map(handover.words, request.inputs))


def _user(request: Request) -> str:
    """Dify shows a conversation only to the user who began it, and a thread has one owner."""
    caller = request.caller
    if caller.user is None:
        return f"thread-{request.thread_id}"[:255]
    return f"{_quoted(caller.tenant)}:{caller.user}" if caller.tenant else caller.user


def _quoted(text: str) -> str:
    return quote(text, safe="", errors="replace")
