"""The two ways in which things go wrong: a request is refused, or a run fails."""


class Problem(Exception):
    """A refusal that changed nothing. `detail` names the cause and the fix, and is safe to show."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.detail = detail


class RunFailure(Exception):
    """Ends a run as failed. Readers get `code` and `message`; `cause` stays on the log's private side."""

    def __init__(self, code: str, message: str, *, retryable: bool = False, cause: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.retryable = retryable
        self.cause = cause
