"""The codes with which runwire itself ends or retries a run."""

CODES = frozenset(
    """
    agent_error answer_changed answer_discarded arguments_masked cancelled cannot_branch circuit_open context_too_long
    hook_failed internal_error invalid_output invalid_surface invalid_tool_call missing_caller_value needs_checkpointer
    recording_ended resume_failed run_too_large run_too_long server_crashed server_restarted server_shutdown
    stream_interrupted tool_denied unsupported_input upstream_auth upstream_error upstream_gap upstream_malformed
    upstream_not_a_stream upstream_not_found upstream_overloaded upstream_quota upstream_rate_limited upstream_rejected
    upstream_timeout upstream_too_large upstream_truncated upstream_unmapped upstream_unreachable
    """.split()  # noqa: SIM905
)


def known(code: str | None) -> str:
    """A backend may send any text as its code, which must not reach a label, a span or a log line."""
    return code if code in CODES else "other"
