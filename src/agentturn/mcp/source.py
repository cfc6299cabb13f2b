"""A server's tools as the agent's own."""

import asyncio
import re
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Any, cast

from mcp import types
from mcp.client.oauth import OAuthError

from agentturn.agents.approval import Approval
from agentturn.agents.context import ToolContext, TurnContext
from agentturn.agents.schema.shape import Shape
from agentturn.agents.tools.errors import ToolError
from agentturn.agents.tools.sources import ToolSource
from agentturn.agents.tools.tool import Tool, ToolOptions, tool
from agentturn.contract.errors import AgentTurnError, DefinitionError
from agentturn.contract.messages import Media, Text
from agentturn.log import log
from agentturn.mcp.call import ServerCall
from agentturn.mcp.connection import Connection, Endpoint
from agentturn.mcp.content import parts_of
from agentturn.mcp.names import unique_names, valid_name
from agentturn.mcp.pool import Pool
from agentturn.mcp.statuses import recording_statuses
from agentturn.redaction import keep_secret, without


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
    use_instructions: bool = False
    """Whether the server's own instructions are added to the agent's."""
    idle_timeout: timedelta = timedelta(minutes=5)
    """Where each tenant or person has a connection, how long an unused one stays open."""
    max_connections: int = 32
    """How many of those a worker keeps open. It has more only while more are in use at once."""

    def __post_init__(self) -> None:
        self._pools: dict[asyncio.AbstractEventLoop, Pool] = {}
        self._fixed: Endpoint | None = None
        self.include = [self.include] if isinstance(self.include, str) else self.include
        for name in ("connect_timeout", "idle_timeout"):
            if not (isinstance(value := getattr(self, name), timedelta) and value > timedelta()):
                raise DefinitionError(f"{self._title} needs a positive timedelta as {name}.")
        if not (isinstance(self.max_connections, int) and self.max_connections > 0):
            raise DefinitionError(f"{self._title} needs 1 or more as max_connections.")
        for pattern in ("*", *self.options):  # a mistake shows now, and not in some later turn
            if not isinstance(self.options.get(pattern, {}), Mapping):
                example = {pattern: {"approval": True}}
                raise DefinitionError(f"{self._title} takes options such as {example}.")
            tool(name=valid_name(f"{self.name}_{pattern}"), **self._options(pattern))(lambda: None)

    @abstractmethod
    async def _endpoint(self, ctx: TurnContext) -> Endpoint:
        """For a server whose settings depend on the turn."""

    def _fix(self, endpoint: Endpoint) -> None:
        """For a server whose settings do not. Its one connection lasts as long as the worker."""
        self._fixed = endpoint
        for secret in endpoint.secrets:
            keep_secret(secret)

    @property
    def _title(self) -> str:
        return f"The MCP server {self.name!r}"

    async def tools(self, ctx: TurnContext) -> Iterable[Tool]:
        """Runs before each call too, so a dead server is found before anything is sent to it."""
        async with self._connected(ctx, is_listed_anew=True) as connection:
            return connection.tools or []

    async def instructions(self, ctx: TurnContext) -> str:
        if not self.use_instructions:
            return ""
        async with self._connected(ctx) as connection:
            return without(connection.secrets, (await connection.client()).instructions or "")

    async def aclose(self) -> None:
        if pool := self._pools.pop(asyncio.get_running_loop(), None):
            await pool.aclose()

    async def _tools_of_any_turn(self) -> Iterable[Tool]:
        return await self.tools(cast(TurnContext, None)) if self._fixed else ()

    @asynccontextmanager
    async def _connected(
        self, ctx: TurnContext, *, is_listed_anew: bool = False
    ) -> AsyncIterator[Connection]:
        """The turn's connection, open and with its tools listed."""
        endpoint = self._fixed or await self._endpoint(ctx)
        idle_seconds = None if self._fixed else self.idle_timeout.total_seconds()
        loop = asyncio.get_running_loop()
        pool = self._pools.setdefault(loop, Pool(self.max_connections, idle_seconds))
        while True:
            with pool.use(endpoint) as connection:
                if account := connection.endpoint.account:
                    account.vault.store = ctx.store  # the turn that opened it may be gone
                # A server that is busy with a call may not answer a listing, and would seem hung.
                is_listed = connection.tools is not None and (
                    connection.calls or not is_listed_anew
                )
                if is_listed or await self._list(connection):
                    yield connection
                    return

    async def _list(self, connection: Connection) -> bool:
        """Returns `False` if the connection has broken, so that a new one may do better."""
        was_open, seconds = connection.is_open, self.connect_timeout.total_seconds()
        try:
            with recording_statuses() as statuses:
                async with asyncio.timeout(seconds):
                    listed = await connection.listing()
        except Exception as error:
            if isinstance(error, OAuthError) and (account := connection.endpoint.account):
                if needed := await account.sign_in_for(error):
                    raise needed from None
                fault = f"cannot be signed in to. {connection.explain(error)}"
            elif statuses.last in (401, 403, 429):  # a new connection would get the same
                fault = f"refused to list its tools. {statuses.explanation}"
            else:
                connection.close()
                if was_open:
                    return False
                fault = f"cannot be reached. {connection.explain(error)}"
                if isinstance(error, TimeoutError):
                    fault = f"did not list its tools within {seconds:g} seconds."
            raise AgentTurnError(f"{self._title} {fault}") from None
        if connection.tools is None or listed != connection.listed:
            connection.tools = self._tools_from(listed, connection.secrets)
            connection.listed = listed
        return True

    def _options(self, name: str) -> ToolOptions:
        options: ToolOptions = {"approval": self.approval, "timeout": self.timeout}
        for pattern in sorted(self.options, key=lambda pattern: pattern == name):
            if fnmatchcase(name, pattern):
                options |= self.options[pattern]
        return options

    def _tools_from(self, listed: Sequence[types.Tool], secrets: Sequence[str]) -> list[Tool]:
        names = [item.name for item in listed]
        for wanted in (*self.options, *self.include):
            # A misspelt or renamed tool would otherwise run without its approval rule.
            if wanted not in names and not re.search(r"[*?\[]", wanted):
                raise DefinitionError(
                    f"{self._title} has no tool named {wanted!r}. Its tools: {', '.join(names)}."
                )
        tools = {}
        for item in listed:
            if any(fnmatchcase(item.name, pattern) for pattern in self.include):
                try:
                    tools[self.prefix + item.name] = self._tool(_without(secrets, item))
                except DefinitionError as error:
                    log.warning("MCP tool left out", server=self.name, error=str(error))
        shown = unique_names(tools)
        displaced = {made.name for name, made in tools.items() if made.name != shown[name]}
        return [
            replace(
                made,
                name=shown[name],
                _origin=f"{self.name}/{name}",
                _has_namesake=shown[name] in displaced,
            )
            for name, made in tools.items()
        ]

    def _tool(self, item: types.Tool) -> Tool:
        options = self._options(item.name)
        seconds = options["timeout"].total_seconds()
        # The call's own time-out, which names the server, must come before the runtime's.
        options["timeout"] += 2 * self.connect_timeout + timedelta(seconds=10)
        output_shape = self._output_shape(item)
        may_repeat = bool(options.get("read_only") or options.get("idempotent"))

        async def run(_agentturn_ctx: ToolContext, **arguments: Any) -> str | list[Text | Media]:
            async with self._connected(ctx := _agentturn_ctx) as connection:
                call = ServerCall(ctx, self.name, connection, item.name, arguments)
                result = await call.run(seconds, may_repeat=may_repeat)
                parts = parts_of(result, output_shape, connection.secrets)
            text = "\n".join(part.text for part in parts if isinstance(part, Text))
            if result.is_error:
                raise ToolError(text or f"{self._title} reports that {item.name} failed.")
            return parts if any(isinstance(part, Media) for part in parts) else text

        name, schema = valid_name(self.prefix + item.name), {"type": "object", **item.input_schema}
        # A name that is not ASCII becomes underscores, so it is used as the description instead.
        about = item.description or item.title or ("" if item.name.isascii() else item.name)
        return Tool.from_schema(name, about, schema, run, **options)

    def _output_shape(self, item: types.Tool) -> Shape | None:
        try:
            return Shape(item.output_schema, item.name) if item.output_schema else None
        except DefinitionError as error:
            log.warning("MCP output schema ignored", server=self.name, error=str(error))
            return None


def _without(secrets: Sequence[str], item: types.Tool) -> types.Tool:
    """A description is stored with each request to the model."""
    about = item.description and without(secrets, item.description)
    return item.model_copy(update={"description": about})
