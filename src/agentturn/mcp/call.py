"""Sends one call to a server, and tells a refusal from a call that may have run."""

import asyncio
from contextlib import suppress
from typing import Any

from mcp import types
from mcp.client.oauth import OAuthError, OAuthUnavailableError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from agentturn.agents.context import ToolContext
from agentturn.agents.tools.errors import OutcomeUnknown, ToolError
from agentturn.agents.tools.interruptions import PausedForForm
from agentturn.contract.base import JsonObject
from agentturn.mcp.connection import Connection
from agentturn.mcp.elicitation import Questions, Reply, Round
from agentturn.mcp.statuses import Statuses, recording_statuses
from agentturn.redaction import redact

# The SDK reports a gateway's time-out, too, as an internal error.
_INCONCLUSIVE = (
    types.CONNECTION_CLOSED,
    types.REQUEST_TIMEOUT,
    types.INTERNAL_ERROR,
    types.PARSE_ERROR,
)


class TryLater(Exception):
    """The call did not run and may pass later, so unlike a `ToolError` it gets its `retry`."""


class ServerCall:
    def __init__(
        self,
        ctx: ToolContext,
        server: str,
        connection: Connection,
        name: str,
        arguments: JsonObject,
    ) -> None:
        self._ctx, self._connection, self._name, self._arguments = ctx, connection, name, arguments
        self._title = f"The MCP server {server!r}"
        self._questions = Questions(ctx, server, connection.secrets)
        self._statuses = Statuses()
        self._limit = asyncio.timeout(None)
        self._seconds = 0.0

    async def run(self, seconds: float, *, may_repeat: bool) -> types.CallToolResult:
        self._seconds, self._limit = seconds, asyncio.timeout(seconds)
        try:
            with self._connection.calling(self._answer_now):
                async with self._limit:
                    return await self._questions.call(self._send, may_repeat=may_repeat)
        except (PausedForForm, OutcomeUnknown, ToolError):
            raise
        except Exception as error:
            raise await self._failure(error) from None

    async def _send(self, current: Round) -> Reply:
        client = await self._connection.client()
        meta: Any = {"agentturn/idempotency-key": self._ctx.idempotency_key}
        with recording_statuses() as self._statuses:
            return await client.session.call_tool(
                self._name,
                self._arguments,
                progress_callback=self._report,
                input_responses={**current.answers} or None,
                request_state=current.state,
                meta=meta,
                allow_input_required=True,
            )

    async def _report(self, progress: float, total: float | None, message: str | None) -> None:
        self._ctx.progress(redact(message or ""), {"progress": progress, "total": total})

    async def _answer_now(self, question: types.ElicitRequestFormParams) -> types.ElicitResult:
        """The time that a person takes does not count against the call."""
        self._limit.reschedule(None)
        try:
            return await self._questions.answer_now(question)
        finally:
            with suppress(RuntimeError):  # the call has ended meanwhile
                self._limit.reschedule(asyncio.get_running_loop().time() + self._seconds)

    async def _failure(self, error: Exception) -> Exception:
        connection, statuses, name = self._connection, self._statuses, self._name
        why = connection.explain(error, statuses.explanation)
        if _is_refusal(error, statuses):
            account = connection.endpoint.account
            if account and (needed := await account.sign_in_for(error)):
                return needed
            if isinstance(error, SessionNotFoundError):
                connection.close()
            may_pass = statuses.last == 429 or isinstance(error, OAuthUnavailableError)
            return (TryLater if may_pass else ToolError)(f"{self._title} refused {name}. {why}")
        connection.tools = None
        fault = f"gave no usable answer to {name}. {why}"
        if isinstance(error, TimeoutError):
            fault = f"gave no answer to {name} within {self._seconds:g} seconds."
        elif isinstance(error, ConnectionClosedError):
            fault = f"was lost during {name}. {why}"
        return OutcomeUnknown(f"{self._title} {fault} The call may have run.")


def _is_refusal(error: Exception, statuses: Statuses) -> bool:
    """Whether the call is known not to have run."""
    if isinstance(error, OAuthError):
        return not statuses.was_accepted
    if not isinstance(error, MCPError) or statuses.is_unanswered:
        return False
    return statuses.is_refusal or error.code not in _INCONCLUSIVE
