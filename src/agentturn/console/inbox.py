"""Requests to people: listing them, and deciding them."""

from typing import Annotated, Literal

from fastapi import Header, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field, StrictBool

from agentturn.agents.shape import Invalid, Shape
from agentturn.client import completion
from agentturn.console import customers
from agentturn.console.access import User
from agentturn.console.answers import Faults, Found
from agentturn.console.customers import for_customers
from agentturn.console.problems import status_of
from agentturn.console.routing import FOR_PAGES, Caller, Console, Here, api_router
from agentturn.console.search import Search
from agentturn.console.starting import digest
from agentturn.console.visible import check_visible, visible_request
from agentturn.contract.base import JsonObject, Sent
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal import ids
from agentturn.contract.records import RequestRecord
from agentturn.contract.requests import (
    Action,
    DecisionOutcome,
    Name,
    Request,
    RequestStatus,
    deciding_roles,
    with_edits,
)
from agentturn.journal import held_results
from agentturn.journal.search import REQUESTS

router = api_router("Requests")
for_pages = api_router(FOR_PAGES)
Status = Literal[RequestStatus, "all"]


class Choice(Sent):
    action: Action
    arguments: JsonObject | None = None
    comment: str | None = None
    reason: str | None = None
    values: JsonObject | None = None
    remember: StrictBool | None = Field(default=None, exclude_if=lambda value: not value)
    by: Name | None = None
    """Counts only where there is no authentication."""


@router.get("/requests")
@for_customers
async def list_requests(
    console: Here,
    user: Caller,
    search: Search,
    status: Status = "open",
    kind: Name | None = None,
    agent: Name | None = None,
    role: Name | None = None,
    root_id: Name | None = None,
    mine: bool = False,
) -> Found[RequestRecord]:
    """The inbox, across all turns and children. With `mine`, what the caller may decide."""
    # Customers do not see every request of their scope, nor every word of one.
    customers.check_fields(user, [name for name in ("q", "count") if getattr(search, name)], ())
    return await search.find(
        REQUESTS,
        status=None if status == "all" else status,
        kind=kind,
        agent=agent,
        role=role,
        root_id=root_id,
        roles=console.access.roles(user) if mine or not user.staff else None,
    )


@router.get("/requests/{request_id}")
@for_customers
async def read_request(console: Here, request_id: Name) -> RequestRecord:
    """A request, and what became of it."""
    return await console.turns.request(request_id)


@router.post(
    "/requests/{request_id}/decide",
    responses={
        202: {"model": DecisionOutcome, "description": "Queued until it can be judged"},
        409: {"model": DecisionOutcome, "description": "Repeated or late"},
        422: {"model": DecisionOutcome, "description": "Not valid. The request stays open"},
    },
)
@for_customers
async def decide_request(
    console: Here,
    request_id: Name,
    choice: Choice,
    response: Response,
    idempotency_key: Annotated[Name | None, Header()] = None,
) -> DecisionOutcome:
    """Approve, reject or submit, in the caller's name."""
    outcome = await _decide_by_id(console, request_id, choice, idempotency_key)
    response.status_code = {"accepted": 200, "queued": 202}.get(
        outcome.outcome, status_of(outcome.code, 409)
    )
    return outcome


@for_pages.post("/requests/{request_id}/check")
@for_customers
async def check_choice(console: Here, request_id: Name, choice: Choice) -> Faults:
    """Compare values or edited arguments with the request's JSON Schema, and decide nothing."""
    request = await visible_request(console, request_id)
    edited = with_edits(request.arguments, choice.arguments)
    given = edited if choice.values is None else choice.values
    try:
        await run_in_threadpool(lambda: Shape(request.schema_ or {}, "The request").parse(given))
    except Invalid as invalid:
        return Faults(errors=invalid.errors)
    return Faults(errors={})


def runs_tool(console: Console, user: User, request: Request) -> bool:
    """Whether a client's tool is this user's to run."""
    return console.access.mode == "open" or user._is(request.only_for)


def check_role(console: Console, user: User, request: Request) -> None:
    roles = console.access.roles(user)
    wanted = deciding_roles(request)
    if request.kind == "deferred" and not wanted:
        reason = "Only `turns.complete` may give this result. For the console, set Deferred(role=)."
        raise AgentTurnError(reason, code="role_required")
    if request.kind == "client_tool" and not runs_tool(console, user, request):
        reason = "Only whoever started the turn may answer for its tools."
        raise AgentTurnError(reason, code="not_starter")
    if wanted and roles is not None and not any(role in roles for role in wanted):
        reason = f"Only someone with the role {' or '.join(wanted)} may decide this request."
        raise AgentTurnError(reason, code="role_required")


async def _decide_by_id(
    console: Console, request_id: str, choice: Choice, key: str | None
) -> DecisionOutcome:
    user, found = console.user, None
    if ids.split_deferred(request_id):
        fields = {"request_id": request_id} | _fields(console, user, choice, key)
        decision = completion.checked(fields)
        if isinstance(decision, DecisionOutcome):
            return decision
        roles = console.access.roles(user)
        found = await console.turns._records.write(held_results.hold, decision, roles)
    if isinstance(found, DecisionOutcome):
        return found
    request = found or await console.turns.request(request_id)
    check_visible(console, request)
    check_role(console, user, request)
    return await decide(console, user, request, choice, key)


async def decide(
    console: Console, user: User, request: Request, choice: Choice, key: str | None
) -> DecisionOutcome:
    return await console.turns.decide(request.request_id, **_fields(console, user, choice, key))


def _fields(console: Console, user: User, choice: Choice, key: str | None) -> JsonObject:
    customers.check_fields(user, choice.model_dump(exclude_defaults=True), customers.CHOICE_FIELDS)
    by = choice.by if choice.by and console.access.mode == "open" else user.name
    # So a key repeats only the same person's same decision, and no other is told it won.
    command_id = key and digest(by, key, choice.model_dump())
    return choice.model_dump() | {"by": by, "command_id": command_id}
