"""The two ways to reach a server: as a child process, or over streamable HTTP."""

import asyncio
import logging
import os
import re
import shlex
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar
from urllib.parse import parse_qsl, urlsplit

import anyio
import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from agentturn.agents.context import TurnContext
from agentturn.agents.invoke import MaybeAwaitable, invoke
from agentturn.contract.base import preview
from agentturn.contract.errors import AgentTurnError, DefinitionError
from agentturn.log import log
from agentturn.mcp.connection import Connection, Endpoint
from agentturn.mcp.oauth import Account, OAuth
from agentturn.mcp.source import Server
from agentturn.mcp.statuses import note_status
from agentturn.mcp.vault import secret_key
from agentturn.redaction import looks_random, redact, secrets_in, secrets_in_headers, without

T = TypeVar("T")
ByTurn: TypeAlias = T | Callable[[TurnContext], MaybeAwaitable[T]]


def _without_secrets(record: logging.LogRecord) -> bool:
    """The HTTP library logs each request's URL, which may have a key among its parameters."""
    record.msg, record.args = redact(record.getMessage()), ()
    return True


for _name in ("httpx2", "mcp.client.streamable_http"):
    logging.getLogger(_name).addFilter(_without_secrets)


@dataclass(eq=False)
class StdioServer(Server):
    """A program that the worker starts when it is first needed, and again if it dies."""

    command: str | Sequence[str | Path] = field(repr=False)
    """The program and its arguments. Text is split as a shell would, but no shell runs it."""
    _: KW_ONLY
    env: ByTurn[Mapping[str, str]] = field(default_factory=dict, repr=False)
    """Its variables, or a function of the turn's context that returns them.

    Of the worker's own variables, it gets only a few such as PATH and HOME.
    """
    cwd: str | Path | None = None
    """The program's working directory. By default, the worker's."""

    def __post_init__(self) -> None:
        super().__post_init__()
        words = shlex.split(self.command) if isinstance(self.command, str) else self.command
        if not words:
            raise DefinitionError(f"{self._title} needs a command.")
        self._words = list(map(str, words))
        if not callable(self.env):
            self._fix(self._endpoint_with(self.env))

    async def _endpoint(self, ctx: TurnContext) -> Endpoint:
        return self._endpoint_with(await _value(self.env, ctx))

    def _endpoint_with(self, env: Mapping[str, str]) -> Endpoint:
        env, (program, *arguments) = _checked(env, self._title, "env"), self._words
        parameters = StdioServerParameters(command=program, args=arguments, env=env, cwd=self.cwd)
        secrets = _secrets([*env.items(), *_options(arguments)])
        return Endpoint(frozenset(env.items()), partial(self._open, parameters), secrets)

    @asynccontextmanager
    async def _open(
        self, parameters: StdioServerParameters, connection: Connection
    ) -> AsyncIterator[Any]:
        source, sink = os.pipe()
        relay = threading.Thread(target=self._relay, args=(source, connection), daemon=True)
        relay.start()
        try:
            with open(sink, "w") as errors:
                async with stdio_client(parameters, errors) as streams:
                    yield streams
        finally:
            with anyio.CancelScope(shield=True):
                await asyncio.to_thread(relay.join, 1)

    def _relay(self, source: int, connection: Connection) -> None:
        """Logs its standard error, whose last line tends to say why it died."""
        with open(source, errors="replace") as errors:
            while raw := errors.readline(65536):
                if line := preview(redact(without(connection.secrets, raw.strip())), 500):
                    log.info("MCP server wrote", server=self.name, line=line)
                    connection.diagnostics = [f"It last wrote: {line}"]


@dataclass(eq=False)
class HttpServer(Server):
    """A server at a streamable HTTP endpoint."""

    url: ByTurn[str] = field(repr=False)
    """The endpoint, or a function of the turn's context that returns it."""
    _: KW_ONLY
    headers: ByTurn[Mapping[str, str]] = field(default_factory=dict, repr=False)
    """Sent with every request, such as `Authorization`. It may be a function of the context."""
    oauth: OAuth | None = None
    """Has whoever started the turn sign in, and sends their token."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.oauth, OAuth | None):
            raise DefinitionError(f"{self._title} needs OAuth(console_url) as its oauth.")
        url = None if callable(self.url) else self._checked_url(self.url)
        headers = None if callable(self.headers) else self._checked_headers(self.headers)
        if url and headers is not None and not self.oauth:
            self._fix(self._endpoint_with(url, headers, None))

    def _check_settings(self) -> None:
        if self.oauth:
            secret_key()

    async def _endpoint(self, ctx: TurnContext) -> Endpoint:
        url = self._checked_url(await _value(self.url, ctx))
        headers = self._checked_headers(await _value(self.headers, ctx))
        try:
            self._check_settings()  # a loader's agent was not there when the worker started
        except AgentTurnError as error:
            raise DefinitionError(str(error)) from None
        account = Account(self.oauth, self.name, url, ctx) if self.oauth else None
        return self._endpoint_with(url, headers, account)

    def _endpoint_with(
        self, url: str, headers: dict[str, str], account: Account | None
    ) -> Endpoint:
        settings = [("url", url), *parse_qsl(urlsplit(url).query)]
        if callable(self.url):  # some services put a tenant's key in the path
            parts = urlsplit(url).path.split("/")
            settings += [("token", part) for part in parts if looks_random(part)]
        key = url, frozenset(headers.items()), account and (account.id, account.is_replay)
        secrets = [*_secrets(settings), *secrets_in_headers(headers)]
        return Endpoint(key, partial(_open_http, url, headers), secrets, account)

    def _checked_url(self, url: object) -> str:
        if not re.match(r"https?://[^/]", str(url), re.IGNORECASE):
            raise DefinitionError(
                f"{self._title} needs a URL that begins with http:// or https://."
            )
        return str(url)

    def _checked_headers(self, given: Mapping[str, str]) -> dict[str, str]:
        headers = {n: v.strip() for n, v in _checked(given, self._title, "headers").items()}
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise DefinitionError(
                    f"{self._title} needs one line of ASCII in its {name} header."
                )
            if self.oauth and name.lower() == "authorization":
                raise DefinitionError(f"{self._title} takes oauth or an {name} header, not both.")
        return headers


@asynccontextmanager
async def _open_http(
    url: str, headers: dict[str, str], connection: Connection
) -> AsyncIterator[Any]:
    account = connection.endpoint.account

    async def note_token(request: httpx2.Request) -> None:
        token = request.headers.get("authorization", "").split(" ")[-1]
        if token and token not in connection.secrets:
            connection.secrets.append(token)

    async def note(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            connection.diagnostics = note_status(response)

    async with (
        httpx2.AsyncClient(
            headers=headers,
            auth=account.auth if account else None,
            timeout=None,
            event_hooks={"request": [note_token], "response": [note]},
        ) as http,
        streamable_http_client(url, http_client=http, keep_open_on_network_error=True) as streams,
    ):
        yield streams


async def _value(setting: ByTurn[T], ctx: TurnContext) -> T:
    value: T = await invoke(setting, ctx) if callable(setting) else setting
    return value


def _secrets(settings: Iterable[tuple[str, str]]) -> list[str]:
    return [secret for name, value in settings for secret in secrets_in(name, value)]


def _options(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each argument as a name and a value, from `--name=value` or `--name value`."""
    for before, word in zip(["", *arguments], arguments, strict=False):
        if not word.startswith("-"):
            yield (before if before.startswith("-") and "=" not in before else ""), word
        if named := re.fullmatch(r"([\w-]+)=(.+)", word):
            yield named[1], named[2]


def _checked(values: Mapping[str, str], owner: str, setting: str) -> dict[str, str]:
    if not isinstance(values, Mapping):
        raise DefinitionError(f"{owner} needs a dict as {setting}, not {type(values).__name__}.")
    for name, value in values.items():
        if not isinstance(value, str):
            raise DefinitionError(f"{owner} needs text for {name}, not {type(value).__name__}.")
    return dict(values)
