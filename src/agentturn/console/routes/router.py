"""What every route of the API shares.

A route that is added to an `api_router` needs a signed-in caller, is confined to their scope, and
is closed to customers unless it is marked `@for_customers`.
"""

import hashlib
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import cached_property
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from fastapi.sse import EventSourceResponse
from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from agentturn.console.auth import customers
from agentturn.console.auth.customer_input import check_size
from agentturn.console.auth.user import User
from agentturn.console.errors import Problem
from agentturn.console.services.context import Console, Service
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.limits import MAX_PAGE

_NOT_JSON: set[Callable[..., Any]] = set()
_Route = TypeVar("_Route", bound=Callable[..., Any])


def reads_its_own_body(route: _Route) -> _Route:
    """For a route whose body is not JSON, and is neither read nor checked ahead of it."""
    _NOT_JSON.add(route)
    return route


class SignedInRoute(APIRoute):
    """Authenticates before the body is read, which a dependency would not."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        if options.get("response_class") is EventSourceResponse:
            options["dependencies"] = [*options["dependencies"], Depends(_counted_stream)]
        super().__init__(path, endpoint, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            service: Service = request.app.state.console
            user = request.state.agentturn_user = await service.access.user(request)
            _check_expected(request, user)
            if not (user.staff or self.endpoint in customers.ROUTES):
                raise AgentTurnError("Only staff may use this route.", code="staff_only")
            if self.endpoint not in _NOT_JSON and (body := await request.body()):
                content_type = request.headers.get("content-type", "")
                await run_in_threadpool(_check_body, user, body, content_type)
            try:
                response = await handle(request)
            except AgentTurnError as error:
                error.args = (customers.reason_for(user, error.code, str(error)),)
                raise
            if isinstance(response, StreamingResponse) or self.response_class is Response:
                return response
            if not user.staff:
                response = await run_in_threadpool(self._for_customer, user, response)
            return _with_etag(request, response)

        return guarded

    def _for_customer(self, user: User, response: Response) -> Response:
        answer = self._answer.validate_json(bytes(response.body))
        response.body = to_json(customers.shown(user, answer))
        response.headers["Content-Length"] = str(len(response.body))
        return response

    @cached_property
    def _answer(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.response_model)


def _with_etag(request: Request, response: Response) -> Response:
    """Add an `ETag`. A client that sends it back gets a bare 304 until the answer changes."""
    if request.method == "GET":
        tag = response.headers["ETag"] = f'"{hashlib.sha256(response.body).hexdigest()[:24]}"'
        if request.headers.get("if-none-match", "").removeprefix("W/") == tag:
            return Response(status_code=304, headers={"ETag": tag})
    return response


def _check_expected(request: Request, user: User) -> None:
    """Refuse a page that still shows one user, after another tab has signed in as someone else."""
    expected = request.headers.get("expected-user")
    if expected is not None and unquote(expected) != user.name:
        reason = f"This browser is now signed in as {user.name}, so nothing was done."
        raise AgentTurnError(reason, code="user_changed")


def _check_body(user: User, body: bytes, content_type: str) -> None:
    """FastAPI's parser lets through NaN and half a surrogate pair, which nothing can store."""
    if "json" not in content_type:
        reason = "Send the body with `Content-Type: application/json`."
        raise AgentTurnError(reason, code="invalid_input")
    try:
        data = from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise AgentTurnError(f"The body is not JSON: {error}.", code="invalid_input") from None
    check_size(user, data)


TURN_PATH = "/turns/{turn_id:path}"
"""An id may hold slashes, so the route with nothing after the id must be added last."""
FOR_PAGES = "Internal: for the console's own pages"
"""The tag of routes that are no part of the API, and may change."""


def api_router(tag: str) -> APIRouter:
    return APIRouter(
        prefix="/api",
        tags=[tag],
        route_class=SignedInRoute,
        dependencies=[
            Depends(HTTPBearer(auto_error=False)),  # for the OpenAPI document
            Depends(_console),
        ],
        responses={"4XX": {"model": Problem}, 503: {"model": Problem}},
    )


async def _console(
    request: Request,
    scope: Annotated[str | None, Query(description="Acts within this part of one's scope.")] = None,
) -> Console:
    user = await _user(request)
    console = Console(**vars(request.app.state.console), user=user, request=request)
    return console.within(user.scope).within(scope)


async def _user(request: Request) -> User:
    user: User = request.state.agentturn_user
    return user


Here = Annotated[Console, Depends(_console)]
Caller = Annotated[User, Depends(_user)]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]


async def _counted_stream(console: Here) -> AsyncIterator[None]:
    with console.open_stream():
        yield
