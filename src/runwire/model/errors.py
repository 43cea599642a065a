"""The two ways in which things go wrong: a request is refused, or a run fails."""

import logging


class Problem(Exception):
    """A refusal that changed nothing. `detail` names the cause and the fix, and is safe to show."""

    def __init__(self, status: int, code: str, detail: str, **members: object) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.detail = detail
        self.members = members  # further members of the problem document


class RunFailure(Exception):
    """Ends a run as failed. Readers get `code` and `message`; `cause` stays on the log's private side."""

    def __init__(self, code: str, message: str, *, retryable: bool = False, cause: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.retryable = retryable
        self.cause = cause
        self.retry_after = 0.0  # seconds, if the backend said
        self.unsent = False  # the request surely never reached the backend
        self.is_refusal = False  # the backend works, and declines
        self.fallback_code: str | None = None  # if this is the first backend's failure: that of the last one


def failure_from(error: BaseException, who: str) -> RunFailure:
    """An exception's own words may hold anything, so they go to the server's log alone."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, RunFailure):
        return error.with_traceback(None)  # its frames hold it, and so the whole run in a cycle
    logging.getLogger("runwire").error("%s raised", who, exc_info=error)
    message = f"The agent raised {type(error).__name__}. The server's log has the details."
    return RunFailure("agent_error", message)
