"""Hands an HTTP request to the SDK, which reads it and writes the response."""

from contextlib import AsyncExitStack

from a2a.server.jsonrpc_models import JSONParseError
from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils.errors import InvalidRequestError
from fastapi import Response
from fastapi.responses import JSONResponse
from pydantic_core import from_json

from agentturn.a2a.server.errors import HttpRefusal
from agentturn.a2a.server.handler import Handler
from agentturn.console.services.context import Console


async def answer(console: Console, agent: str, held: AsyncExitStack) -> Response:
    """`held` is closed once the response has been sent, or its reader has left."""
    try:
        dispatcher = JsonRpcDispatcher(Handler(console, agent, held))
        return await dispatcher.handle_requests(console.request)
    except HttpRefusal as refusal:
        raise refusal.error from None


def malformed(body: bytes, reason: str) -> Response:
    """For a request that the console refused before the SDK saw it."""
    try:
        from_json(body, allow_inf_nan=False)
    except ValueError:
        return JSONResponse(build_error_response(None, JSONParseError(message=reason)))
    return JSONResponse(build_error_response(None, InvalidRequestError(reason)))
