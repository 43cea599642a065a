"""The metrics' names, and their text for Prometheus."""

from collections import defaultdict
from itertools import accumulate
from types import SimpleNamespace
from typing import Any, NamedTuple

from runwire.server.tally import Key

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
SUM = "sum"  # a histogram's key ends in this, or in the number of a bucket

_WHO = ("agent", "backend")
_WAITS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 900)
_SYNCS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5)


class Series(NamedTuple):
    help: str
    labels: tuple[str, ...] = ()
    buckets: tuple[float, ...] = ()


SERIES = {
    "runwire_runs_total": Series("Runs that have ended, by the backend that ended them.", (*_WHO, "status")),
    "runwire_attempts_total": Series("Backends' parts in runs. One that fell back has failed.", (*_WHO, "status")),
    "runwire_errors_total": Series("Failed attempts, by error code.", (*_WHO, "code")),
    "runwire_fallbacks_total": Series("Attempts that another backend took over from.", _WHO),
    "runwire_retries_total": Series("Repeats on the same backend.", _WHO),
    "runwire_time_to_first_token_seconds": Series("From an attempt's start to its first output.", _WHO, _WAITS),
    "runwire_attempt_duration_seconds": Series("From an attempt's start to its end.", _WHO, _WAITS),
    "runwire_tokens_total": Series("Tokens. Input includes cached, and output reasoning.", (*_WHO, "kind")),
    "runwire_cost_total": Series("Cost at the configured prices, in their currency.", _WHO),
    "runwire_tool_calls_total": Series("Tool calls that backends made.", _WHO),
    "runwire_tool_results_total": Series("Tool calls that succeeded or failed.", (*_WHO, "status")),
    "runwire_feedback_total": Series("Feedback that was given or taken back.", ("backend", "score")),
    "runwire_circuit_open": Series("Workers in which the backend's circuit breaker is open.", _WHO),
    "runwire_active_runs": Series("Runs under way."),
    "runwire_open_streams": Series("Readers' open SSE responses and WebSockets."),
    "runwire_commit_duration_seconds": Series("Time to store one commit.", (), _SYNCS),
    "runwire_commit_events": Series("Events in one commit.", (), (1, 4, 16, 64, 256, 1024, 4096, 16384)),
    "runwire_store_failing": Series("Workers that cannot write to the store."),
    "runwire_http_refusals_total": Series("Requests that were refused.", ("status", "code")),
    "runwire_reloads_total": Series("Reloads of the configuration, counted by each worker.", ("outcome",)),
    "process_cpu_seconds_total": Series("User and system CPU time, of all workers."),
    "process_resident_memory_bytes": Series("Resident memory, of all workers."),
    "process_virtual_memory_bytes": Series("Virtual memory, of all workers."),
    "process_open_fds": Series("Open file descriptors, of all workers."),
    "process_max_fds": Series("The limit on open file descriptors, of all workers."),
    "process_start_time_seconds": Series("When the newest worker started, in Unix seconds."),
}


def exposition(found: dict[Key, list[float]]) -> bytes:
    from prometheus_client import core, generate_latest

    totals: defaultdict[str, dict[Key, float]] = defaultdict(dict)
    for key, values in sorted(found.items()):
        totals[key[0]][key[1:]] = max(values) if key[0] == "process_start_time_seconds" else sum(values)
    families: list[Any] = []
    for name, (help, labels, buckets) in SERIES.items():
        values_by = totals[name]
        if buckets:
            families.append(histogram := core.HistogramMetricFamily(name, help, labels=labels))
            bounds = [*map(str, map(float, buckets)), "+Inf"]
            for given in dict.fromkeys(key[:-1] for key in values_by):
                counts = accumulate(values_by.get((*given, str(n)), 0) for n in range(len(bounds)))
                histogram.add_metric(given, list(zip(bounds, counts, strict=True)), values_by.get((*given, SUM), 0))
        else:
            kind = core.CounterMetricFamily if name.endswith("_total") else core.GaugeMetricFamily
            families.append(kind(name, help, labels=labels))
            for given, value in values_by.items():
                families[-1].add_metric(given, value)
    return generate_latest(SimpleNamespace(collect=lambda: families))
