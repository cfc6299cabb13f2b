"""Sets up OTLP export, for a process that has no OpenTelemetry set-up of its own."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from opentelemetry import metrics, trace
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from agentturn.contract.errors import AgentTurnError


@contextmanager
def exporting() -> Iterator[None]:
    """Export traces and metrics as the `OTEL_*` variables say, and flush them at the end.

    It sets the process's global providers, so use it once, around the worker's whole life.
    """
    traces_wanted, metrics_wanted = _is_wanted("TRACES"), _is_wanted("METRICS")
    resource = Resource.create({"service.name": "agentturn"}).merge(OTELResourceDetector().detect())
    with ExitStack() as stack:
        if traces_wanted:
            tracers = TracerProvider(resource=resource, shutdown_on_exit=False)
            tracers.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
            trace.set_tracer_provider(tracers)
            stack.callback(tracers.shutdown)
        if metrics_wanted:
            reader = PeriodicExportingMetricReader(OTLPMetricExporter())
            meters = MeterProvider([reader], resource=resource, shutdown_on_exit=False)
            metrics.set_meter_provider(meters)
            stack.callback(meters.shutdown)
        yield


def _is_wanted(signal: str) -> bool:
    if _one_of(f"OTEL_{signal}_EXPORTER", "otlp", "none") == "none":
        return False
    own = f"OTEL_EXPORTER_OTLP_{signal}_PROTOCOL"
    _one_of(own if os.environ.get(own) else "OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")
    return True


def _one_of(variable: str, *supported: str) -> str:
    value = os.environ.get(variable, "").strip().lower() or supported[0]
    if value not in supported:
        raise AgentTurnError(
            f"{variable} is {value!r}, but AgentTurn exports OTLP over HTTP, usually to port 4318. "
            f"Set it to {' or '.join(supported)}, or set up OpenTelemetry's providers yourself.",
            code="invalid_settings",
        )
    return value
