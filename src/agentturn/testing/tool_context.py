"""A context for calling a tool or a policy alone, with no server."""

import threading
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from dataclasses import fields as fields_of
from datetime import datetime, timedelta
from typing import Any

from agentturn.agents.context import ToolContext
from agentturn.agents.follow_ups import Scheduler
from agentturn.agents.store import InMemory, Store
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import ToolProgress
from agentturn.contract.internal import ids
from agentturn.contract.messages import Media, Message, ToolMessage
from agentturn.contract.turn import Usage


@dataclass(frozen=True, kw_only=True)
class RecordingContext(ToolContext):
    """A `ToolContext` that keeps what the tool reports."""

    reports: list[ToolProgress]
    """Each call of `progress`, as the event that viewers would get."""
    follow_ups: list[tuple[str, timedelta | datetime]]
    """Each call of `follow_up`: its text, and its `after` or `at`."""


class _Noting(Scheduler):
    def __init__(self) -> None:
        self.noted: list[tuple[str, timedelta | datetime]] = []

    async def remind(self, text: str, due: timedelta | datetime) -> str:
        self.noted.append((text, due))
        return f"reminder-{len(self.noted)}"


def context(
    *,
    history: Sequence[Message] = (),
    forms: Mapping[str, JsonObject] | None = None,
    cancelled: bool = False,
    store: Store | Mapping[str, Any] | None = None,
    spent: float = 0,
    **fields: Any,
) -> RecordingContext:
    """A context to pass to a tool or a policy. Afterwards, read its `state` and `reports`.

    Args:
        history: What `ctx.history()` gives.
        forms: What a person filled in, by the form's name.
        cancelled: What `ctx.cancelled` gives.
        store: What `ctx.store` holds at first, in memory, or another context's `store` to share.
        spent: What `ctx.spent()` gives.
        fields: Any fields of `ToolContext`, such as `scope`, `metadata` or `state`.
    """
    from agentturn.activities.runtime.storable import progress_event  # slow to import

    names = [field.name for field in fields_of(ToolContext) if not field.name.startswith("_")]
    if unknown := sorted(fields.keys() - set(names)):
        raise AgentTurnError(
            f"A ToolContext has no field {unknown[0]!r}. It has {', '.join(names)}.",
            code="invalid_input",
        )
    turn_id = fields.get("turn_id", "test-turn")
    values = {
        "turn_id": turn_id,
        "root_id": turn_id,
        "parent_id": None,
        "conversation_id": None,
        "agent": "test",
        "version": "1",
        "metadata": {},
        "variables": {},
        "step": 1,
        "usage": Usage(),
        "state": {},
        "idempotency_key": ids.call(ids.step(uuid.uuid4().hex, 1), 0),
    } | fields
    reports: list[ToolProgress] = []
    ending = threading.Event()
    if cancelled:
        ending.set()

    async def messages() -> list[Message]:
        return list(history)

    async def results(tool: str) -> list[ToolMessage]:
        found = (message for message in history if isinstance(message, ToolMessage))
        return [result for result in found if result.name == tool and not result.is_error]

    async def has_spent(*_: object) -> float:
        return spent

    async def has_declined(_: str) -> bool:
        return False

    async def read_file(file: Media) -> bytes:
        from agentturn.journal.turns.files import content_of  # slow to import

        return content_of(file, None)

    def progress(message: str, data: Any) -> None:
        reports.append(progress_event(values["idempotency_key"], message, data))

    scheduler = _Noting()
    return RecordingContext(
        **values,
        reports=reports,
        follow_ups=scheduler.noted,
        _scheduler=scheduler,
        store=store if isinstance(store, Store) else Store(InMemory(store or {})),
        _history=messages,
        _read_file=read_file,
        _results=results,
        _spent=has_spent,
        _has_declined=has_declined,
        _forms=forms or {},
        _cancelled=ending,
        _progress=progress,
    )
