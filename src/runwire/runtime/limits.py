"""The limits that `[limits]` can change."""

from typing import Annotated

from msgspec import Meta, Struct

Most = Annotated[int, Meta(ge=1)]


class Limits(Struct, forbid_unknown_fields=True):
    run_mib: Most = 256
    run_seconds: Annotated[float, Meta(gt=0, le=10**9)] = 6 * 3600
    # One key may stand for all the users of a product's own backend.
    runs_per_user: Most = 5000
    streams_per_user: Most = 5000
    requests_per_second: Annotated[float, Meta(gt=0, le=10**9)] = 500
