"""What every route of the API shares."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic_core import from_json

from agentturn.client.client import TurnClient
from agentturn.console.access import Access, User
from agentturn.console.problems import Problem
from agentturn.contract.errors import AgentTurnError
from agentturn.journal.paging import MAX_PAGE


@dataclass(frozen=True)
class Console:
    turns: TurnClient
    access: Access
    temporal_ui_url: str | None


class _SignedIn(APIRoute):
    """Authenticates before the body is read, which a dependency would not."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            request.state.agentturn_user = await (await _console(request)).access.user(request)
            if body := await request.body():
                _check_json(body, request.headers.get("content-type", ""))
            return await handle(request)

        return guarded


def _check_json(body: bytes, content_type: str) -> None:
    """FastAPI's parser lets through NaN and half a surrogate pair, which nothing can store."""
    if "json" not in content_type:
        reason = "Send the body with `Content-Type: application/json`."
        raise AgentTurnError(reason, code="invalid_input")
    try:
        from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise AgentTurnError(f"The body is not JSON: {error}.", code="invalid_input") from None


def api_router(tag: str) -> APIRouter:
    return APIRouter(
        prefix="/api",
        tags=[tag],
        route_class=_SignedIn,
        dependencies=[Depends(HTTPBearer(auto_error=False))],  # for the OpenAPI document
        responses={"4XX": {"model": Problem}, 503: {"model": Problem}},
    )


async def _console(request: Request) -> Console:
    console: Console = request.app.state.console
    return console


async def _user(request: Request) -> User:
    user: User = request.state.agentturn_user
    return user


Here = Annotated[Console, Depends(_console)]
Caller = Annotated[User, Depends(_user)]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
