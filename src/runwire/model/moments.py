"""A point in time, as people give it in an option or a query."""

import re
from datetime import UTC, datetime

from runwire.model.events import now_ms

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def moment(text: str) -> int:
    """Unix ms, and never 0. ISO 8601 is in UTC unless it says otherwise."""
    given = text.strip()
    if ago := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw])", given.lower()):
        return max(now_ms() - round(float(ago[1]) * _SECONDS[ago[2]] * 1000), 1)
    if re.fullmatch(r"[0-9]{12,15}", given):  # fewer digits would be seconds, or a date
        return int(given) or 1
    try:
        time = datetime.fromisoformat(given.upper())
    except ValueError:
        forms = "an age (90m, 24h, 7d), a date (2027-03-01), a time (2027-03-01T12:00Z), or Unix ms"
        raise ValueError(f"{text[:60]!r} is not a time. Give {forms}.") from None
    return max(round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000), 1)
