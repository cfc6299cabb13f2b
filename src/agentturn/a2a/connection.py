"""Connects the SDK's client to a remote agent, and says what each failure means for a task."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import Literal, TypeVar

import httpx2
from a2a.client import A2ACardResolver, A2AClientError, Client, ClientConfig, ClientFactory
from a2a.utils.constants import TransportProtocol
from a2a.utils.errors import A2AError, InternalError
from google.protobuf.json_format import MessageToJson, Parse
from google.protobuf.message import Message

from agentturn.contract.base import preview
from agentturn.contract.limits import MAX_RESULT_BYTES, MB
from agentturn.redaction import describe, secrets_in_headers, without

Cause = Literal["unreachable", "not_accepted", "no_reply", "refused"]
_Reply = TypeVar("_Reply", bound=Message)
_CONNECT_SECONDS = 10
_BINDINGS: list[str] = [TransportProtocol.JSONRPC, TransportProtocol.HTTP_JSON]


class RemoteError(Exception):
    """A request that gave no usable reply.

    `unreachable` did not arrive, and soon may. `not_accepted` did not arrive, and will not until
    someone changes a setting. `no_reply` may have arrived. `refused` got an answer that is final.
    """

    def __init__(self, message: str, cause: Cause) -> None:
        super().__init__(message)
        self.cause = cause


@asynccontextmanager
async def connected(url: str, headers: Mapping[str, str], seconds: float) -> AsyncIterator[Client]:
    """A client for `seconds` at most. Whatever fails in the block is raised as a `RemoteError`."""
    has_card = False
    try:
        async with (
            asyncio.timeout(seconds),
            httpx2.AsyncClient(
                headers=dict(headers),
                timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
                follow_redirects=False,
                event_hooks={"response": [_limit_body]},
            ) as http,
        ):
            client = await _client(http, url)
            has_card = True
            yield client
    except Exception as error:
        text, cause = _explain(error, has_card=has_card)
        raise RemoteError(
            preview(without(secrets_in_headers(headers), text), 1000), cause
        ) from None


def without_secrets(reply: _Reply, headers: Mapping[str, str]) -> _Reply:
    """An agent may quote the credentials that it was sent, and its reply is stored."""
    text = MessageToJson(reply, indent=None)
    cleaned = without(secrets_in_headers(headers), text)
    return reply if cleaned == text else Parse(cleaned, type(reply)())


async def _client(http: httpx2.AsyncClient, url: str) -> Client:
    """Uses only the card's addresses on the host of `url`, which the headers are meant for."""
    config = ClientConfig(httpx_client=http, streaming=False, supported_protocol_bindings=_BINDINGS)
    factory = ClientFactory(config)
    card = await A2ACardResolver(http, url).get_agent_card()
    offered = [each for each in card.supported_interfaces if each.protocol_binding in _BINDINGS]
    usable = [each for each in offered if _origin(each.url) == _origin(url)]
    if not offered:
        raise RemoteError("Its card offers neither JSON-RPC nor HTTP+JSON.", "not_accepted")
    if not usable:
        raise RemoteError(
            f"Its card names {preview(offered[0].url)}, which has another scheme, host or port "
            "than `url`. If you trust that address, give it as `url`.",
            "not_accepted",
        )
    card.ClearField("supported_interfaces")
    card.supported_interfaces.extend(usable)
    return factory.create(card)


def _origin(url: str) -> tuple[str, str, int | None]:
    parsed = httpx2.URL(url)
    return parsed.scheme, parsed.host, parsed.port


async def _limit_body(response: httpx2.Response) -> None:
    """Counts bytes as they arrive, since the SDK reads a whole body before it parses any."""
    read = response.aiter_bytes

    async def limited(chunk_size: int | None = None) -> AsyncGenerator[bytes, None]:
        total = 0
        async with aclosing(read(chunk_size)) as chunks:
            async for chunk in chunks:
                if (total := total + len(chunk)) > MAX_RESULT_BYTES:
                    fault = f"Its reply is larger than {MAX_RESULT_BYTES // MB} MB."
                    raise RemoteError(fault, "refused")
                yield chunk

    response.aiter_bytes = limited  # type: ignore[method-assign]


def _explain(error: Exception, *, has_card: bool) -> tuple[str, Cause]:
    lost: Cause = "no_reply" if has_card else "unreachable"
    if isinstance(error, A2AError) and not isinstance(error, A2AClientError):
        return describe(error), lost if isinstance(error, InternalError) else "refused"
    for each in _causes(error):
        match each:
            case RemoteError():
                return str(each), each.cause
            case httpx2.ConnectError() | httpx2.ConnectTimeout():
                return f"It cannot be reached ({describe(each)}).", "unreachable"
            case httpx2.HTTPStatusError(response=httpx2.Response(status_code=status)):
                text = f"It answered with HTTP {status}. {preview(each.response.text, 500)}".strip()
                if status == httpx2.codes.TOO_MANY_REQUESTS:
                    return text, "unreachable"
                return text, lost if each.response.is_server_error else "not_accepted"
            case TimeoutError():
                return "It did not reply in time.", lost
    return describe(error), lost


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
