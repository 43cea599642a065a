"""What a line of the server's log is about, and which of its words are content."""

from contextvars import ContextVar

ABOUT: ContextVar[dict[str, str] | None] = ContextVar("about", default=None)  # ids of what this task works for


def about(thread_id: str, run_id: str | None = None, **more: str) -> dict[str, dict[str, str]]:
    """The `extra` of a line that is logged by some other task."""
    return {"facts": {"threadId": thread_id} | ({"runId": run_id} if run_id else {}) | more}


class Content(str):
    """An argument of a log line that may quote a user, a model or a backend. The JSON log leaves it out."""

    __slots__ = ()
