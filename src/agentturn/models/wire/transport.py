"""The connections to providers.

The SDKs speak httpx, whose own transport parses HTTP in Python. aiohttp's parser is compiled, and
takes much less CPU for each token, so it carries their requests.
"""

import asyncio
from collections.abc import AsyncIterator
from urllib.request import getproxies

import aiohttp
import httpx2
from yarl import URL

from agentturn.models.wire.size_limits import limit_body

_CONNECTIONS = 1000
_IDLE_SECONDS = 5
_HEADER_BYTES = 100_000
_FAILURES = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, TimeoutError)


def new_pool() -> httpx2.AsyncClient:
    """For the running loop. With a proxy, httpx keeps its own transport and its rules for them."""
    has_proxy = getproxies().keys() & {"http", "https", "all"}
    return httpx2.AsyncClient(
        transport=None if has_proxy else _Transport(),
        limits=httpx2.Limits(max_connections=_CONNECTIONS, max_keepalive_connections=100),
        event_hooks={"response": [limit_body]},
    )


class _Transport(httpx2.AsyncBaseTransport):
    """It only moves bytes. Headers, cookies, redirects and decompression stay with httpx."""

    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=_CONNECTIONS, keepalive_timeout=_IDLE_SECONDS, ssl=httpx2.create_ssl_context()
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=["Accept", "Accept-Encoding", "Content-Type", "User-Agent"],
            auto_decompress=False,
            max_line_size=_HEADER_BYTES,
            max_field_size=_HEADER_BYTES,
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        seconds, url = request.extensions.get("timeout", {}), request.url
        connect, read = seconds.get("connect"), seconds.get("read")
        if url.userinfo:  # httpx has made a header of it
            url = url.copy_with(userinfo=b"")
        try:
            # aiohttp's own limit on silence begins only once the server has read the request.
            async with asyncio.timeout(read and read + (connect or 0)):
                response = await self._session.request(
                    request.method,
                    URL(str(url), encoded=True),
                    headers=request.headers.multi_items(),
                    data=await request.aread() or None,
                    allow_redirects=False,
                    timeout=aiohttp.ClientTimeout(sock_connect=connect, sock_read=read),
                )
        except _FAILURES as error:
            raise _as_httpx(error) from error
        return httpx2.Response(
            response.status, headers=response.raw_headers, stream=_Body(response)
        )

    async def aclose(self) -> None:
        await self._session.close()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        content = self._response.content
        try:
            while chunk := await content.readany():
                yield chunk
        except _FAILURES as error:
            # aiohttp reports a break ahead of the bytes that came before it, which may say why.
            if unread := b"".join(content._buffer)[content._buffer_offset :]:
                yield unread
            raise _as_httpx(error) from error

    async def aclose(self) -> None:
        self._response.release()  # it closes a connection whose reply is unfinished


def _as_httpx(error: Exception) -> httpx2.TransportError:
    if isinstance(error, TimeoutError):
        return httpx2.TimeoutException(str(error) or "The server did not answer in time.")
    return httpx2.TransportError(str(error))
