"""Exporting the gateway's spans, if the standard `OTEL_*` variables ask for it."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import EntryPoint, entry_points, version

from opentelemetry import trace

from runwire.backends.settings import ConfigError

_FLUSH_SECONDS = 5  # a collector that is away must not hold up a restart
_BY_PROTOCOL = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
_PACKAGES = {"otlp_proto_http": "'.[otel]'", "console": "'.[otel]'", "otlp_proto_grpc": "opentelemetry-exporter-otlp"}


def wanted_exporters() -> list[EntryPoint]:
    """None unless a variable names an endpoint or an exporter. Raises if one is not installed."""
    if _setting("SDK_DISABLED") == "true":
        return []
    has_endpoint = _setting("EXPORTER_OTLP_TRACES_ENDPOINT") or _setting("EXPORTER_OTLP_ENDPOINT")
    names = {name.strip() for name in (_setting("TRACES_EXPORTER") or ("otlp" if has_endpoint else "")).split(",")}
    return [_exporter(name) for name in sorted(names - {"", "none"})]


@contextmanager
def exporting(exporters: list[EntryPoint]) -> Iterator[None]:
    """Enter it in each worker, after the fork. A provider that an agent's module has set up is kept, and flushed."""
    if exporters and isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        try:
            trace.set_tracer_provider(_provider(exporters))
        except ValueError as error:
            raise ConfigError(f"an OTEL_* variable has a value that the SDK refuses: {error}") from None
    try:
        yield
    finally:
        if flush := getattr(trace.get_tracer_provider(), "force_flush", None):
            flushing = threading.Thread(target=flush, daemon=True)
            flushing.start()
            flushing.join(_FLUSH_SECONDS)


def _provider(exporters: list[EntryPoint]) -> trace.TracerProvider:
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    ours = Resource.create({"service.name": "runwire", "service.version": version("runwire")})
    provider = TracerProvider(resource=ours.merge(OTELResourceDetector().detect()), shutdown_on_exit=False)
    for exporter in exporters:
        provider.add_span_processor(BatchSpanProcessor(exporter.load()()))
    return provider


def _exporter(name: str) -> EntryPoint:
    if name == "otlp":
        protocol = _setting("EXPORTER_OTLP_TRACES_PROTOCOL") or _setting("EXPORTER_OTLP_PROTOCOL") or "http/protobuf"
        if protocol not in _BY_PROTOCOL:
            raise ConfigError(f"OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or grpc, not {protocol!r}.")
        name = _BY_PROTOCOL[protocol]
    for found in entry_points(group="opentelemetry_traces_exporter", name=name):
        return found
    if name not in _PACKAGES:
        raise ConfigError(f"OTEL_TRACES_EXPORTER names {name!r}, which is not installed. Use otlp, console or none.")
    raise ConfigError(f"the OTEL_* variables ask for spans. In runwire's folder, pip install {_PACKAGES[name]}")


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()
