"""Sends a decision in a user's name, if they may decide the request."""

from pydantic import Field, StrictBool

from agentturn.console.auth import customers
from agentturn.console.services.context import Console
from agentturn.console.services.start import digest
from agentturn.console.services.visibility_lookups import check_visible
from agentturn.contract.base import JsonObject, Sent
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.records import RequestRecord
from agentturn.contract.requests import (
    Action,
    DecisionOutcome,
    Name,
    Request,
    deciding_roles,
)


class Choice(Sent):
    action: Action
    arguments: JsonObject | None = None
    comment: str | None = None
    reason: str | None = None
    values: JsonObject | None = None
    remember: StrictBool | None = Field(default=None, exclude_if=lambda value: not value)
    by: Name | None = None
    """Counts only where there is no authentication."""


def runs_tool(console: Console, request: Request) -> bool:
    """Whether a client's tool is this user's to run."""
    return console.access.mode == "open" or console.user.is_named(request.only_for)


def check_role(console: Console, request: Request) -> None:
    roles = console.access.roles(console.user)
    wanted = deciding_roles(request)
    if request.kind == "deferred" and not wanted:
        reason = "Only `turns.complete` may give this result. For the console, set Deferred(role=)."
        raise AgentTurnError(reason, code="role_required")
    if request.kind in ("client_tool", "sign_in") and not runs_tool(console, request):
        reason = "Only whoever started the turn may answer for its tools."
        raise AgentTurnError(reason, code="not_starter")
    if wanted and roles is not None and not any(role in roles for role in wanted):
        reason = f"Only someone with the role {' or '.join(wanted)} may decide this request."
        raise AgentTurnError(reason, code="role_required")


async def decide_by_id(
    console: Console, request_id: str, choice: Choice, key: str | None
) -> DecisionOutcome:
    roles, fields = console.access.roles(console.user), _fields(console, choice, key)
    request = await console.turns.request_or_hold(request_id, roles=roles, **fields)
    if isinstance(request, DecisionOutcome):
        return request
    check_visible(console, request)
    check_role(console, request)
    return await decide(console, request, choice, key)


async def decide(
    console: Console, request: Request, choice: Choice, key: str | None
) -> DecisionOutcome:
    return await console.turns.decide(request.request_id, **_fields(console, choice, key))


def _fields(console: Console, choice: Choice, key: str | None) -> JsonObject:
    sent = choice.model_dump(exclude_defaults=True)
    customers.check_fields(console.user, sent, customers.CHOICE_FIELDS)
    by = choice.by if choice.by and console.access.mode == "open" else console.user.name
    return choice.model_dump() | {"by": by, "command_id": key and command_id_of(by, key, choice)}


def command_id_of(by: str, key: str, choice: Choice) -> str:
    """With the name and the choice in the id, a reused key cannot pass for another's decision."""
    return digest(by, key, choice.model_dump())


def may_decide(console: Console, request: RequestRecord) -> bool:
    """Whether an open request waits for this user, who has not approved it yet."""
    try:
        check_role(console, request)
    except AgentTurnError:
        return False
    starter = [] if request.allow_starter else [request.started_by]
    return not any(
        map(console.user.is_named, [*request.approved_by, *request.approved_earlier, *starter])
    )
