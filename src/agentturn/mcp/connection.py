"""One connection to a server, shared by the turns that have the same credentials."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import anyio
from mcp import Client, types
from mcp.client.oauth import OAuthError

from agentturn.agents.tools.errors import ToolError
from agentturn.agents.tools.tool import Tool
from agentturn.log import log
from agentturn.mcp.oauth import Account
from agentturn.redaction import describe, keeping_secrets, without

Answerer: TypeAlias = Callable[[types.ElicitRequestFormParams], Awaitable[types.ElicitResult]]
_MAX_PAGES = 100
_own_call: contextvars.ContextVar[Answerer] = contextvars.ContextVar("agentturn_mcp_call")


@dataclass(frozen=True, repr=False)
class Endpoint:
    """How one turn reaches a server."""

    key: Hashable
    """Turns share a connection only if this is equal."""
    open: Callable[["Connection"], AbstractAsyncContextManager[Any]]
    """Opens a transport."""
    secrets: Sequence[str]
    account: Account | None = None


class Connection:
    """The SDK's client must be entered and left by one task, so it has a task of its own."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.secrets = list(endpoint.secrets)
        """With each access token that it has sent."""
        self.calls: list[Answerer] = []
        """For each call that is under way, what answers its questions."""
        self.tools: list[Tool] | None = None
        """As last listed. `None` until then, and after a call has gone unanswered."""
        self.listed: list[types.Tool] = []
        self.diagnostics: list[str] = []
        """Whatever the transport has seen that might explain a failure."""
        self._has_abandoned_call = False  # the server may still be at work on it
        self._closes_when_free = False
        self._client: Client | None = None
        self._failure: Exception = ConnectionError("the connection was closed")
        self._open_or_failed = asyncio.Event()
        self._scope = anyio.CancelScope()
        self.task = asyncio.create_task(self._stay_connected(), context=contextvars.Context())

    async def _stay_connected(self) -> None:
        try:
            with keeping_secrets(self.secrets), self._scope:
                client = Client(
                    self.endpoint.open(self),
                    cache=None,
                    validate_tool_results=False,  # or it drops a result that breaks its schema
                    elicitation_callback=self._elicit,
                    elicitation_capabilities=types.ElicitationCapability(
                        form=types.FormElicitationCapability()
                    ),
                )
                async with client as self._client:
                    self._open_or_failed.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self._failure = _first(error)
        finally:
            self.close()
            self._open_or_failed.set()

    @property
    def is_open(self) -> bool:
        return self._client is not None

    @property
    def is_closed(self) -> bool:
        return self._scope.cancel_called

    def close(self) -> None:
        self._client = None
        self._scope.cancel()

    async def client(self) -> Client:
        await self._open_or_failed.wait()
        if self._client is None:
            raise self._failure
        return self._client

    @contextmanager
    def calling(self, answerer: Answerer) -> Iterator[None]:
        token = _own_call.set(answerer)
        self.calls.append(answerer)
        try:
            yield
        except (asyncio.CancelledError, TimeoutError):
            self._has_abandoned_call = True
            raise
        finally:
            self.calls.remove(answerer)
            _own_call.reset(token)
            if self._closes_when_free and not self.calls:
                self.close()

    async def _elicit(
        self, context: object, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        """An older server's question does not name its call.

        Over HTTP it comes on the call's own stream, whose context the SDK keeps. Any other must not
        be guessed, or one person would get another's form.
        """
        is_clear = len(self.calls) == 1 and not self._has_abandoned_call
        answerer = _own_call.get(self.calls[0] if is_clear else None)
        if answerer is None and self._has_abandoned_call:  # only a new connection ends the doubt
            self._closes_when_free = True
        fault = "The question cannot be matched to one call."
        if answerer in self.calls and isinstance(params, types.ElicitRequestFormParams):
            try:
                return await answerer(params)
            except ToolError as error:
                fault = str(error)
        log.warning("MCP elicitation refused", error=fault)
        return types.ErrorData(code=types.INVALID_REQUEST, message=fault)

    async def listing(self) -> list[types.Tool]:
        client, tools, cursor = await self.client(), [], None
        for _ in range(_MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                # An order that varied would make the provider's prompt cache miss.
                return sorted(tools, key=lambda tool: tool.name)
        raise RuntimeError(f"its list of tools has more than {_MAX_PAGES} pages")

    def explain(self, error: Exception, detail: str = "") -> str:
        """Prefers the request's own `detail`, since the connection's may be of another request."""
        error = _first(error)
        cause = error if isinstance(error, OAuthError) else error.__cause__ or error
        said = [describe(cause).rstrip(".") + ".", *([detail] if detail else self.diagnostics)]
        return without(self.secrets, " ".join(said))


def _first(error: Exception) -> Exception:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error
