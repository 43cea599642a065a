"""A backend's errors in our words. Its own can quote keys, URLs and prompts, so they go to `cause` alone."""

import re

from runwire.model.errors import RunFailure

_MAX_CAUSE = 16 << 10

# code, message, retryable, HTTP statuses, and words that give it away in the body. The first match wins.
_KINDS: list[tuple[str, str, bool, tuple[int, ...], str]] = [
    (
        "context_too_long",
        "The conversation is longer than the model can take.",
        False,
        (413,),
        r"context.?(length|window|size)|prompt is too long|input is too long|exceeds the maximum number of tokens",
    ),
    (
        "upstream_quota",
        "The backend's account is out of quota or credit.",
        False,
        (402,),
        r"insufficient_quota|credit balance",
    ),
    (
        "upstream_auth",
        "The backend refused runwire's credentials. Check its API key.",
        False,
        (401, 403),
        r"authentication_error|permission_(error|denied)|invalid_api_key|api_key_invalid|accessdenied",
    ),
    (
        "upstream_rate_limited",
        "The backend is limiting the rate of requests. Try again shortly.",
        True,
        (429,),
        r"rate_limit|resource_exhausted|throttling",
    ),
    (
        "upstream_overloaded",
        "The backend is overloaded or unavailable. Try again shortly.",
        True,
        (503, 529),
        r"overloaded|unavailable",
    ),
    (
        "upstream_not_found",
        "The backend has no such route or model. Check its URL and model name.",
        False,
        (404, 405),
        r"model_not_found|not_found_error",
    ),
    (
        "upstream_rejected",
        "The backend rejected the request.",
        False,
        (400, 422),
        r"invalid_request|invalid_argument|validationexception|is not supported",
    ),
]


def reported(body: bytes | str, status: int | None = None) -> RunFailure:
    """An error that the backend reported, with an HTTP status or inside a 200."""
    cause = body[:_MAX_CAUSE].decode(errors="replace") if isinstance(body, bytes) else body[:_MAX_CAUSE]
    suffix = f" (HTTP {status})" if status else ""
    for code, message, retryable, statuses, words in _KINDS:
        # A status says more than words do, but a 400 or a 500 can mean anything, and a 429 either of two things.
        words_count = status in (None, 400, 422, 500) and (status != 400 or not retryable)
        words_count |= status == 429 and code == "upstream_quota"
        if status in statuses or (words_count and re.search(words, cause, re.IGNORECASE)):
            return RunFailure(code, message + suffix, retryable=retryable, cause=cause)
    retryable = status is None or status == 408 or status >= 500
    return RunFailure("upstream_error", "The backend reported an error." + suffix, retryable=retryable, cause=cause)


def truncated(cause: str | None = None) -> RunFailure:
    message = "The backend's stream ended before the answer was finished."
    return RunFailure("upstream_truncated", message, retryable=True, cause=cause)


def malformed(error: Exception, record: bytes = b"") -> RunFailure:
    cause = f"{error}: {record[:_MAX_CAUSE].decode(errors='replace')}"
    return RunFailure("upstream_malformed", "The backend sent an event that cannot be read.", cause=cause)


def not_a_stream(dialect: str, body: bytes) -> RunFailure:
    message = f"The backend's answer is not a stream in the {dialect} dialect. Check its URL and dialect."
    return RunFailure("upstream_not_a_stream", message, cause=body[:_MAX_CAUSE].decode(errors="replace"))
