"""Turns what users' code returns into what the journal can hold."""

import random
from collections.abc import Iterator
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_json

from agentturn.activities.runtime.plain_data import Converter, PastLimit, too_deep, too_large
from agentturn.agents.context import TurnContext
from agentturn.agents.control import Delegate, StopTurn
from agentturn.agents.schema.completed import members
from agentturn.contract.base import JsonObject, nested_deeper, preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import RetryScheduled, ToolProgress
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import Backoff, Child, Ending
from agentturn.contract.limits import (
    INLINE_BYTES,
    KB,
    MAX_NESTING,
    MAX_RESULT_BYTES,
    MAX_STATE_BYTES,
)
from agentturn.contract.messages import Content, Media, Text, UserMessage
from agentturn.contract.policy import Retry
from agentturn.contract.turn import TurnInput
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import StoredTurn
from agentturn.redaction import describe, redact

_LONGEST_RETRY_AFTER = 3600


def as_json(value: Any, what: str) -> Any:
    """`what` names the value in an error."""
    return checked_json(as_plain_data(value, what), what)


def as_plain_data(value: Any, what: str) -> Any:
    """Without arrays, tables and rows. This uses up the value's iterators, so keep the result."""
    try:
        return Converter(what).convert(value)
    except PastLimit:
        raise
    except Exception as error:  # an iterator may raise anything
        raise _not_json(what, error) from None


def checked_json(value: Any, what: str) -> Any:
    """Plain data as JSON data, if it is within the limits."""
    try:
        data = to_json(value, inf_nan_mode="null")
        plain = from_json(data)
    except (PydanticSerializationError, ValueError) as error:
        raise _not_json(what, error) from None
    if len(data) > MAX_RESULT_BYTES:
        raise too_large(what)
    if nested_deeper(plain, MAX_NESTING):
        raise too_deep(what)
    return plain


def _not_json(what: str, error: Exception) -> AgentTurnError:
    return AgentTurnError(
        f"{what} cannot be stored as JSON: {preview(describe(error), 300)}. Use text, numbers, "
        "lists, dicts, dataclasses or pydantic models, and Media.from_bytes for a file.",
        code="not_serialisable",
    )


def as_text(plain: Any) -> str:
    return plain if isinstance(plain, str) else to_json(plain).decode()


def as_content(value: Any, what: str) -> Content:
    """Text and media stay so. Anything else becomes JSON, followed by the media that it holds."""
    value = as_plain_data(value, what)
    plain = checked_json(value, what)
    items = value if isinstance(value, list) else [value]
    is_parts = all(isinstance(item, str | Text | Media) for item in items)
    if is_parts and any(not isinstance(item, str) for item in items):
        return [Text(text=item) if isinstance(item, str) else item for item in items]
    text = as_text(plain)
    if '"media_type"' not in text or not (
        held := {_fields(m.model_dump()): m for m in _media(value)}
    ):
        return text
    shown: dict[Media, str] = {}
    text = as_text(_with_markers(plain, held, shown))
    labelled = (part for media, marker in shown.items() for part in (Text(text=marker), media))
    return [Text(text=text), *labelled]


def _media(value: Any) -> Iterator[Media]:
    if isinstance(value, Media):
        yield value
    elif isinstance(value, set | frozenset):
        yield from _media(list(value))
    else:
        for member in members(value, None) or ():
            yield from _media(member.value)


def _fields(data: JsonObject) -> tuple[str, ...]:
    return tuple(str(data.get(name)) for name in Media.model_fields)


def _with_markers(data: Any, held: dict[tuple[str, ...], Media], shown: dict[Media, str]) -> Any:
    """Data that only looks like media stays data, and media that the JSON leaves out stays out."""
    if isinstance(data, list):
        return [_with_markers(item, held, shown) for item in data]
    if not isinstance(data, dict):
        return data
    if data.keys() == Media.model_fields.keys() and (media := held.get(_fields(data))):
        name = f": {media.name}" if media.name else ""
        return shown.setdefault(media, f"[{media.type} {len(shown) + 1}{name}]")
    return {key: _with_markers(item, held, shown) for key, item in data.items()}


def checked_state(ctx: TurnContext) -> JsonObject:
    """All that the turn keeps between steps: the user's state, and a plan's progress."""
    plain: JsonObject = as_json(ctx.state, "ctx.state")
    if len(to_json(plain)) > MAX_STATE_BYTES:
        raise AgentTurnError(
            f"ctx.state is larger than {MAX_STATE_BYTES // KB} KB. Keep ids in it, not content.",
            code="too_large",
        )
    return plain | ctx._progress_state


def child_of(turn: StoredTurn, spec_id: str, wanted: Delegate) -> tuple[Child, Entry]:
    """A child turn for the workflow to start, and the entry from which it reads its input."""
    try:
        start = TurnInput(agent=wanted.agent, version=wanted.version, input=wanted.input)
    except ValueError:
        raise AgentTurnError(
            "A child turn needs an agent's name, and an input that is not empty.",
            code="invalid_input",
        ) from None
    spec = {
        "input": start.input,
        "variables": dict(wanted.variables),
        "output_schema": wanted.output_schema,
    }
    child = Child(
        turn_id=ids.child_turn(turn.root_id, start.agent, spec_id),
        agent=start.agent,
        version=start.version,
        preview=preview(UserMessage(content=start.input).text).strip() or "(see the journal)",
        spec=spec_id,
    )
    return child, Entry(id=spec_id, kind="value", value=as_json(spec, "A child turn's input"))


def ending_of(stop: StopTurn) -> Ending:
    return Ending(status=stop._status, code=stop.code, reason=preview(redact(str(stop)), 2000))


def delay(retry: Retry, retries: int, asked_for: float | None = None) -> float:
    """Seconds before the next try, after `retries` earlier ones."""
    doubled = min(retry.initial_seconds * 2 ** min(retries, 40), retry.max_seconds)
    jittered: float = doubled * random.uniform(0.9, 1)
    return round(max(jittered, min(asked_for or 0, _LONGEST_RETRY_AFTER)), 3)


def progress_event(call_id: str, message: str, data: Any) -> ToolProgress:
    text = preview(as_json(str(message), "A progress report"), INLINE_BYTES)
    return ToolProgress(
        call_id=call_id, message=text, data=as_json(data, "A progress report's data")
    )


def retry_event(backoff: Backoff, retries: int, call_id: str | None = None) -> RetryScheduled:
    """Announces the try that follows `retries` earlier ones."""
    return RetryScheduled(
        retry=retries + 1, delay_seconds=backoff.seconds, reason=backoff.reason, call_id=call_id
    )
