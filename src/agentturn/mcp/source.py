"""A server's tools as the agent's own."""

import asyncio
import hashlib
import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Any

import structlog
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from agentturn.agents.approval import Approval
from agentturn.agents.context import ToolContext, TurnContext
from agentturn.agents.failures import OutcomeUnknown, ToolError
from agentturn.agents.sources import ToolSource
from agentturn.agents.tool import Tool, ToolOptions, tool
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError, DefinitionError
from agentturn.contract.messages import Media, Text
from agentturn.mcp.connection import Connection
from agentturn.mcp.content import parts_of
from agentturn.redaction import keep_secret, redact

# The SDK reports a gateway's time-out, too, as an internal error.
_INCONCLUSIVE = (
    types.CONNECTION_CLOSED,
    types.REQUEST_TIMEOUT,
    types.INTERNAL_ERROR,
    types.PARSE_ERROR,
)

_log = structlog.get_logger("agentturn")


@dataclass(eq=False)
class Server(ToolSource):
    name: str
    """What errors and logs call the server."""
    _: KW_ONLY
    prefix: str = ""
    """Put before each tool's name. The other fields use the server's own names."""
    include: Sequence[str] = ("*",)
    """The names, or patterns such as `get_*`, of the tools that the model gets."""
    approval: Approval = False
    """For each tool that `options` gives no other."""
    options: Mapping[str, ToolOptions] = field(default_factory=dict)
    """Tool options by name or pattern. Names override patterns, and later patterns earlier ones."""
    timeout: timedelta = timedelta(seconds=60)
    """For a call of each tool that `options` gives no other."""
    connect_timeout: timedelta = timedelta(seconds=30)
    """For connecting and listing the tools."""

    def __post_init__(self) -> None:
        self._connections: dict[asyncio.AbstractEventLoop, list[Connection]] = {}
        self._secrets: list[str] = []
        self.include = [self.include] if isinstance(self.include, str) else self.include
        if not (isinstance(self.connect_timeout, timedelta) and self.connect_timeout > timedelta()):
            raise DefinitionError(f"{self._title} needs a positive timedelta as connect_timeout.")
        for pattern in ("*", *self.options):  # a mistake shows now, and not in some later turn
            if not isinstance(self.options.get(pattern, {}), Mapping):
                example = {pattern: {"approval": True}}
                raise DefinitionError(f"{self._title} takes options such as {example}.")
            tool(name=_accepted(f"{self.name}_{pattern}"), **self._options(pattern))(lambda: None)

    @abstractmethod
    def _open(self, clues: list[str]) -> AbstractAsyncContextManager[Any]: ...

    @property
    def _title(self) -> str:
        return f"The MCP server {self.name!r}"

    def _keep_secret(self, value: str) -> None:
        keep_secret(value)
        self._secrets.append(value)

    async def tools(self, ctx: TurnContext) -> Iterable[Tool]:
        """Listing before each call also finds a dead server while it is still safe to retry."""
        while True:
            connection = self._connection()
            if connection.calls and connection.tools is not None:
                return connection.tools  # a server that does one thing at a time would seem hung
            was_open, seconds = connection.is_open, self.connect_timeout.total_seconds()
            try:
                async with asyncio.timeout(seconds):
                    listed = await connection.listing()
            except Exception as error:
                connection.close()
                if was_open:
                    continue
                fault = f"cannot be reached. {connection.explain(error)}"
                if isinstance(error, TimeoutError):
                    fault = f"did not list its tools within {seconds:g} seconds."
                raise AgentTurnError(f"{self._title} {fault}") from None
            if connection.tools is None or listed != connection.listed:
                connection.tools, connection.listed = self._adopted(listed), listed
            return connection.tools

    async def aclose(self) -> None:
        connections = self._connections.pop(asyncio.get_running_loop(), [])
        for connection in connections:
            connection.close()
        await asyncio.gather(*(connection.task for connection in connections))

    def _connection(self) -> Connection:
        """The last in a loop's list is in use. The others are still stopping."""
        known = self._connections.setdefault(asyncio.get_running_loop(), [])
        if not known or known[-1].is_closed:
            known[:] = [*(c for c in known if not c.task.done()), Connection(self._open)]
        return known[-1]

    def _options(self, name: str) -> ToolOptions:
        options: ToolOptions = {"approval": self.approval, "timeout": self.timeout}
        for pattern in sorted(self.options, key=lambda pattern: pattern == name):
            if fnmatchcase(name, pattern):
                options |= self.options[pattern]
        return options

    def _adopted(self, listed: Sequence[types.Tool]) -> list[Tool]:
        names = [item.name for item in listed]
        for wanted in (*self.options, *self.include):
            # A misspelt or renamed tool would otherwise run without its approval rule.
            if wanted not in names and not re.search(r"[*?\[]", wanted):
                raise DefinitionError(
                    f"{self._title} has no tool named {wanted!r}. Its tools: {', '.join(names)}."
                )
        tools = []
        for item in listed:
            if any(fnmatchcase(item.name, pattern) for pattern in self.include):
                try:
                    tools.append(self._tool(item))
                except DefinitionError as error:
                    _log.warning("MCP tool left out", server=self.name, error=str(error))
        return tools

    def _tool(self, item: types.Tool) -> Tool:
        options = self._options(item.name)
        seconds = options["timeout"].total_seconds()
        # The call's own time-out, which names the server, must come before the runtime's.
        options["timeout"] += 2 * self.connect_timeout + timedelta(seconds=10)

        async def run(_agentturn_ctx: ToolContext, **arguments: Any) -> Any:
            return await self._call(_agentturn_ctx, item.name, arguments, seconds)

        name, schema = _accepted(self.prefix + item.name), {"type": "object", **item.input_schema}
        return Tool.from_schema(name, item.description or item.title or "", schema, run, **options)

    async def _call(
        self, ctx: ToolContext, name: str, arguments: JsonObject, seconds: float
    ) -> str | list[Text | Media]:
        async def report(done: float, total: float | None, message: str | None) -> None:
            ctx.progress(redact(message or ""), {"progress": done, "total": total})

        if not self._connection().is_open:
            await self.tools(ctx)
        connection = self._connection()
        client, meta = await connection.client(), {"agentturn/idempotency-key": ctx.idempotency_key}
        connection.calls += 1
        try:
            async with asyncio.timeout(seconds):
                result = await client.call_tool(name, arguments, None, report, meta=meta)  # type: ignore[arg-type]
        except Exception as error:
            why = connection.explain(error)
            if isinstance(error, MCPError) and error.code not in _INCONCLUSIVE:
                if isinstance(error, SessionNotFoundError):
                    connection.close()
                raise ToolError(f"{self._title} refused {name}. {why}") from None
            connection.tools = None
            fault = f"gave no usable answer to {name}. {why}"
            if isinstance(error, TimeoutError):
                fault = f"gave no answer to {name} within {seconds:g} seconds."
            elif isinstance(error, ConnectionClosedError):
                fault = f"was lost during {name}. {why}"
            raise OutcomeUnknown(f"{self._title} {fault} The call may have run.") from None
        finally:
            connection.calls -= 1
        parts = parts_of(result, self._secrets)
        text = "\n".join(part.text for part in parts if isinstance(part, Text))
        if result.is_error:
            raise ToolError(text or f"{self._title} reports that {name} failed.")
        return parts if any(isinstance(part, Media) for part in parts) else text


def _accepted(name: str) -> str:
    """MCP allows names that providers refuse, such as `files.read`."""
    plain = re.sub(r"[^A-Za-z0-9_-]|^(?![A-Za-z_])", "_", name)
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    return plain if len(plain) <= 64 else f"{plain[:55]}_{digest}"
