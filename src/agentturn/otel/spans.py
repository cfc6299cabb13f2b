"""Spans that find their place in a trace with no context passed along.

A trace's id derives from its root turn's id, and a turn's span id from its own. So any worker can
add to a trace at any time, and the workflow, which replays, takes no part.
"""

import hashlib
from contextvars import ContextVar
from datetime import datetime
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Tracer
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, TraceFlags

_own_span_of: ContextVar[str | None] = ContextVar("own_span_of", default=None)


def _derived(turn_id: str, size: int) -> int:
    return int.from_bytes(hashlib.sha256(turn_id.encode()).digest()[:size])


class _Ids(RandomIdGenerator):
    def generate_trace_id(self) -> int:
        turn_id = _own_span_of.get()
        return _derived(turn_id, 16) if turn_id else super().generate_trace_id()

    def generate_span_id(self) -> int:
        turn_id = _own_span_of.get()
        return _derived(turn_id, 8) if turn_id else super().generate_span_id()


def start(name: str, root_id: str, under: str | None, **options: Any) -> Span:
    """A span below that of the turn `under`."""
    tracer, parent = trace.get_tracer("agentturn"), Context()
    if isinstance(tracer, Tracer):
        tracer.id_generator = _Ids()  # on this tracer alone: the application's keep their own
        if under:
            trace_id = _derived(root_id, 16)
            decision = tracer.sampler.should_sample(parent, trace_id, name).decision
            sampled = decision is Decision.RECORD_AND_SAMPLE
            flags = TraceFlags(TraceFlags.SAMPLED if sampled else TraceFlags.DEFAULT)
            above = SpanContext(trace_id, _derived(under, 8), is_remote=True, trace_flags=flags)
            parent = trace.set_span_in_context(NonRecordingSpan(above), parent)
    return tracer.start_span(name, parent, **options)


def start_turn(name: str, turn_id: str, root_id: str, under: str | None, **options: Any) -> Span:
    """The span that the turn's other spans have named as their parent."""
    token = _own_span_of.set(turn_id)
    try:
        return start(name, root_id, under, **options)
    finally:
        _own_span_of.reset(token)


def fail(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(trace.StatusCode.ERROR)


def nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000


def present(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value}
