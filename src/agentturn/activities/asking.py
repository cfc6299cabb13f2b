"""Makes the requests that a call puts to people."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from agentturn.agents.approval import Ask
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import PendingRequest, Stage, Terms
from agentturn.contract.requests import Request
from agentturn.journal.entries import Entry, referenced

_MESSAGE_CHARS = 4000


class Subject(NamedTuple):
    """The call that is to be approved."""

    turn_id: str
    tool: str | None
    arguments: JsonObject | None
    schema: JsonObject | None


def seconds_in(duration: timedelta | None) -> float | None:
    return duration.total_seconds() if duration else None


def stages_of(asks: Sequence[Ask]) -> list[Stage]:
    return [
        Stage(
            message=preview(str(ask.message), _MESSAGE_CHARS) if ask.message else None,
            role=ask.role,
            expires_in=seconds_in(ask.expires_in),
            approvals=ask.approvals,
            allow_starter=ask.allow_starter,
            escalate_to=ask.escalate_to,
            escalate_after=seconds_in(ask.escalate_after),
            remember_as=ask.remember_as if ask.approvals == 1 else None,
        )
        for ask in asks
    ]


def approval(
    request_id: str, subject: Subject, stages: Sequence[Stage], room: int
) -> tuple[PendingRequest, list[Entry]]:
    """The request for the first of `stages`, which carries the others."""
    first, *later = stages
    pending, large = new_request(
        request_id,
        room,
        kind="approval",
        message=first.message or f"Allow the agent to run {subject.tool}?",
        remaining=first.approvals,
        next_role=later[0].role if later else None,
        **first.model_dump(exclude={"message", "expires_in", "escalate_after"}),
        **subject._asdict(),
    )
    pending.expires_in = first.expires_in
    if later or first.dump().keys() - {"message", "role", "expires_in"}:
        pending.terms = Terms(
            escalate_after=first.escalate_after, later=later, recall=bool(first.remember_as)
        )
    return pending, large


def new_request(request_id: str, room: int, **fields: Any) -> tuple[PendingRequest, list[Entry]]:
    """A request, with references in place of arguments or a schema larger than `room`."""
    large: list[Entry] = []
    parts: list[ids.Part] = ["arguments", "schema"]
    for name in parts:
        fields[name], more = referenced(ids.part(request_id, name), fields.get(name), room)
        large += more
    fields["message"] = preview(str(fields["message"]), _MESSAGE_CHARS)
    return PendingRequest(request=Request(request_id=request_id, **fields)), large
