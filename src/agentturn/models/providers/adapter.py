"""What the four provider adapters share: settings, connections and failures."""

import asyncio
import re
from abc import abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar

import httpx2

from agentturn.contract.base import JsonObject
from agentturn.contract.events import Retracted
from agentturn.contract.messages import AssistantMessage, Message
from agentturn.models.base import Model, ModelError, ModelReply, ModelRequest
from agentturn.models.errors import broken_stream_error, redacted_error
from agentturn.models.providers.endpoints import Endpoint, Provider
from agentturn.models.wire.native import was_written_by
from agentturn.models.wire.reply_builder import ReplyBuilder
from agentturn.models.wire.tool_schemas import (
    rename_properties,
    restore_property_names,
    with_portable_schema,
)
from agentturn.models.wire.transport import new_pool
from agentturn.redaction import describe, keep_secret

_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_pools: dict[asyncio.AbstractEventLoop, tuple[httpx2.AsyncClient, object]] = {}


class Adapter(Model):
    """A model behind a provider's API.

    `api_key` and `base_url` default to the SDK's variables, read at each call. The environment's
    key is not sent to a `base_url` of someone else's. `options` are defaults for the agent's model
    options. `timeout` is the longest silence, in seconds.
    """

    _prefix: ClassVar[str]
    _provider: ClassVar[Provider]
    _default_max_tokens: ClassVar[int | None] = None

    def __init__(
        self,
        model: str,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        headers: Mapping[str, str] | None = None,
        options: Mapping[str, Any] | None = None,
        timeout: float = 600,
    ) -> None:
        self.model = model.strip()
        self.name = f"{self._prefix}:{self.model}"
        self._api_key = api_key and api_key.strip()
        self._base_url = base_url and base_url.strip()
        self._headers = {name: value.strip() for name, value in (headers or {}).items()}
        self._options = dict(options or {})
        self._timeout = timeout
        keep_secret(self._api_key)
        for name, value in self._headers.items():
            if re.search(r"(?i)auth|key|token|secret|cookie", name):
                keep_secret(value.rpartition(" ")[2])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"

    async def reply(self, request: ModelRequest) -> ModelReply:
        request = replace(request, options={**self._options, **request.options})
        request, real_names = rename_properties(request) if self._is_claude() else (request, {})
        request = replace(request, tools=list(map(with_portable_schema, request.tools)))
        return restore_property_names(await self._ask(request), real_names)

    def _is_claude(self) -> bool:
        """Judged by the name, because gateways serve Claude through other providers' APIs too."""
        return "claude" in self.model.lower()

    def _is_own(self, message: AssistantMessage) -> bool:
        return was_written_by(message, self._prefix, self.model)

    async def _ask(self, request: ModelRequest) -> ModelReply:
        try:
            return await self._attempt(request)
        except ModelError as error:
            # A provider may refuse earlier reasoning for a cause that we cannot foresee, such as
            # another account. The request then goes once more, without any reasoning.
            if error.code != "stale_reasoning":
                raise
        if request.on_delta:
            request.on_delta(Retracted())
        messages = list(map(_without_reasoning, request.messages))
        return await self._attempt(replace(request, messages=messages))

    @staticmethod
    @abstractmethod
    def _connect(endpoint: Endpoint, pool: httpx2.AsyncClient) -> Any:
        """The SDK's client, with its own retries off."""

    @abstractmethod
    async def _send_request(
        self, client: Any, request: ModelRequest, builder: ReplyBuilder
    ) -> None:
        """Send the request and write the reply to `builder`, setting `finish` only at its end."""

    async def _endpoint(self) -> Endpoint:
        return self._provider.endpoint(self._api_key, self._base_url)

    async def _attempt(self, request: ModelRequest) -> ModelReply:
        endpoint = await self._endpoint()
        builder = ReplyBuilder(request.on_delta)
        try:
            await self._send_request(
                _client(self._connect, endpoint, await _pool()), request, builder
            )
            if builder.finish is None:
                raise broken_stream_error()
            limit = next(filter(None, map(request.options.get, _LIMITS)), self._default_max_tokens)
            builder.correct_finish(limit, has_tools=bool(request.tools))
            return builder.reply(self._prefix, self.model)
        except ModelError as error:
            if error.code == "unauthorized":
                raise redacted_error(f"{error} {endpoint.advice}", error.code) from None
            raise
        except httpx2.InvalidURL as error:
            raise redacted_error(f"The base URL is not valid: {error}", "bad_request") from None
        except (httpx2.RequestError, OSError) as error:
            message = f"The connection to {endpoint.url} failed. {describe(error)}"
            raise redacted_error(message, "connection", retryable=True) from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            message = f"The reply from {endpoint.url} cannot be read. {describe(error)}"
            raise redacted_error(message, "unavailable", retryable=True) from None


def with_options(body: JsonObject, options: Mapping[str, Any]) -> JsonObject:
    """Add options to a request. Objects and `tools` are merged, and None leaves a field out."""
    merged = {**options, **body}
    for name in body.keys() & options.keys():
        if isinstance(body[name], dict) and isinstance(options[name], dict):
            merged[name] = options[name] | body[name]
    merged["tools"] = [*body.get("tools", ()), *(options.get("tools") or ())] or None
    return {name: value for name, value in merged.items() if value is not None}


def _without_reasoning(message: Message) -> Message:
    if isinstance(message, AssistantMessage) and message.native:
        native = message.native.model_copy(update={"data": {}})
        return message.model_copy(update={"native": native})
    return message


@lru_cache(maxsize=256)
def _client(
    connect: Callable[[Endpoint, httpx2.AsyncClient], Any],
    endpoint: Endpoint,
    pool: httpx2.AsyncClient,
) -> Any:
    client = connect(endpoint, pool)
    if endpoint.is_foreign and hasattr(client, "_custom_headers"):
        # OpenAI's and Anthropic's SDKs add headers from the environment, and have no switch for it.
        client._custom_headers = {}
        client.organization = client.project = None
    return client


async def _pool() -> httpx2.AsyncClient:
    """The running loop's connections, which every adapter shares."""
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        pool = new_pool()
        closer = _close_with_loop(loop, pool)
        _pools[loop] = pool, closer
        await anext(closer)
    return _pools[loop][0]


async def _close_with_loop(
    loop: asyncio.AbstractEventLoop, pool: httpx2.AsyncClient
) -> AsyncGenerator[None]:
    """Closes `pool` when `loop` shuts down.

    asyncio has no hook for that, but it does close every generator that is still suspended.
    """
    try:
        yield
    finally:
        del _pools[loop]
        await pool.aclose()
