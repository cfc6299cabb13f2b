"""A2A's two routes. `agentturn.a2a.server` does the work, and is imported at their first use."""

from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack
from http import HTTPStatus
from importlib import import_module
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from agentturn.console.auth.customers import for_customers
from agentturn.console.routes.router import Here, SignedInRoute, api_router
from agentturn.console.services.start import check_agent
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.requests import Name

_CARD = "/.well-known/agent-card.json"


class _JsonRpcRoute(SignedInRoute):
    """Reports a body that the console refuses as JSON-RPC does."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def with_rpc_errors(request: Request) -> Response:
            try:
                return await handle(request)
            except AgentTurnError as error:
                if error.code != "invalid_input" or request.method != "POST":
                    raise
                refusal: Response = (await _server()).malformed(await request.body(), str(error))
                return refusal

        return with_rpc_errors


router = api_router("A2A")
router.route_class = _JsonRpcRoute
router.include_in_schema = False  # A2A has its own specification, and each card describes its agent


async def _server() -> Any:
    """The SDK is optional, and slow to import."""
    try:
        return await run_in_threadpool(import_module, "agentturn.a2a.server")
    except ImportError:
        reason = "This console does not serve A2A. Run: pip install 'agentturn[a2a]'"
        raise HTTPException(HTTPStatus.NOT_IMPLEMENTED, reason) from None


async def _until_response_ends() -> AsyncIterator[AsyncExitStack]:
    async with AsyncExitStack() as held:
        yield held


@router.get(f"/a2a/{{agent}}{_CARD}", response_class=Response)
@for_customers
async def read_agent_card(console: Here, agent: Name) -> Response:
    """An agent's A2A card."""
    check_agent(console, agent)
    url = console.request.url
    endpoint = url.replace(path=url.path.removesuffix(_CARD))
    return JSONResponse(await (await _server()).card_of(console, agent, str(endpoint)))


@router.post("/a2a/{agent}", response_class=Response)
@for_customers
async def call_agent(
    console: Here, agent: Name, held: Annotated[AsyncExitStack, Depends(_until_response_ends)]
) -> Response:
    """Call an agent with A2A 1.0, over JSON-RPC."""
    check_agent(console, agent)
    response: Response = await (await _server()).answer(console, agent, held)
    return response
