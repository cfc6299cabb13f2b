"""The metrics. They reach whichever provider the process has, or gets later."""

from opentelemetry import metrics

_meter = metrics.get_meter("agentturn")
_CALL_SECONDS = [0.01 * 2**n for n in range(17)]
_WAIT_SECONDS = [0.25 * 4**n for n in range(13)]  # up to seven weeks
_TOKENS = [float(4**n) for n in range(14)]

turns_started = _meter.create_counter("agentturn.turns.started", "{turn}", "Turns that started.")
turn_seconds = _meter.create_histogram(
    "agentturn.turn.duration",
    "s",
    "Turns that ended, and how long each took, waits included.",
    explicit_bucket_boundaries_advisory=_WAIT_SECONDS,
)
model_seconds = _meter.create_histogram(
    "gen_ai.client.operation.duration",
    "s",
    "Attempts at a model call.",
    explicit_bucket_boundaries_advisory=_CALL_SECONDS,
)
tokens = _meter.create_histogram(
    "gen_ai.client.token.usage",
    "{token}",
    "Input and output tokens of each reply.",
    explicit_bucket_boundaries_advisory=_TOKENS,
)
cost = _meter.create_counter("agentturn.cost", "USD", "What the replies with a price have cost.")
tool_seconds = _meter.create_histogram(
    "agentturn.tool.duration",
    "s",
    "Attempts at a tool call.",
    explicit_bucket_boundaries_advisory=_CALL_SECONDS,
)
retries = _meter.create_counter(
    "agentturn.retries", "{retry}", "Retries of model and tool calls that were scheduled."
)
open_requests = _meter.create_gauge(
    "agentturn.requests.open", "{request}", "Requests in the whole journal that wait for a person."
)
request_seconds = _meter.create_histogram(
    "agentturn.request.duration",
    "s",
    "Requests that closed, and how long each had waited.",
    explicit_bucket_boundaries_advisory=_WAIT_SECONDS,
)
deliveries_given_up = _meter.create_counter(
    "agentturn.deliveries.given_up", "{delivery}", "Deliveries that failed for a whole day."
)
