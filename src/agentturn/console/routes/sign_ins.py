"""Signing in to an MCP server, for a request of kind `sign_in`."""

from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import StringConstraints

from agentturn.console.auth.customers import for_customers
from agentturn.console.errors import status_of_outcome
from agentturn.console.responses import SignInLink
from agentturn.console.routes.router import Here, api_router
from agentturn.console.services.context import Console
from agentturn.console.services.decide import Choice, check_role, decide
from agentturn.console.services.visibility_lookups import visible_request
from agentturn.contract.base import Sent
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.limits import MAX_PAGE
from agentturn.contract.records import RequestRecord
from agentturn.contract.requests import DecisionOutcome, Name

if TYPE_CHECKING:
    from agentturn.mcp.oauth import SignIn

router = api_router("Requests")
public = APIRouter(include_in_schema=False)


class Callback(Sent):
    url: Annotated[str, StringConstraints(max_length=16_000)]
    """The address that the authorization server sent the browser to, with its query."""


@router.post("/requests/{request_id}/sign-in")
@for_customers
async def start_sign_in(console: Here, request_id: Name) -> SignInLink:
    """A link to the authorization server, which lasts 30 minutes. Only for the turn's starter."""
    _, sign_in = await _open_sign_in(console, request_id)
    link = await sign_in.start()
    return SignInLink(url=link.url, state=link.state)


@public.get("/sign-in/{issuer}")
async def arrive(issuer: str, request: Request) -> Response:
    """A browser that comes from another site sends no session cookie, so a page finishes it."""
    return RedirectResponse(f"../#/sign-in/{quote(issuer)}?{request.url.query}", 303)


@router.post("/requests/{request_id}/sign-in/callback")
@for_customers
async def finish_sign_in(
    console: Here, request_id: Name, callback: Callback, response: Response
) -> DecisionOutcome:
    """Store the tokens, and let the turn go on. So do the caller's others that wait for them."""
    request, sign_in = await _open_sign_in(console, request_id)
    await sign_in.finish(callback.url)
    done = Choice(action="submit", values={}, by=request.only_for)
    outcome = await decide(console, request, done, None)
    waiting = await console.within(request.scope).turns.inbox(kind="sign_in", limit=MAX_PAGE)
    for other in waiting.items:
        if other.arguments == request.arguments and other.request_id != request_id:
            await decide(console, other, done, None)
    response.status_code = status_of_outcome(outcome)
    return outcome


async def _open_sign_in(console: Console, request_id: str) -> tuple[RequestRecord, "SignIn"]:
    request = await visible_request(console, request_id)
    if request.kind != "sign_in":
        raise AgentTurnError("This request is not for a sign-in.", code="wrong_action")
    check_role(console, request)
    if request.status != "open":
        raise AgentTurnError("This sign-in is no longer needed.", code="already_decided")
    try:
        from agentturn.mcp.oauth import SignIn
    except ImportError as error:
        raise AgentTurnError(str(error), code="invalid_settings") from None
    return request, SignIn(console.within(request.scope).turns.store, request)
