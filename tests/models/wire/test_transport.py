"""The connections to providers, against servers that write raw bytes."""

import asyncio
import gzip
import ssl
import subprocess
from contextlib import asynccontextmanager, suppress

import httpx2
import pytest

from agentturn.models.wire.transport import new_pool

CHUNKED = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"


def whole(body=b"ok", *headers):
    lines = [b"HTTP/1.1 200 OK", b"content-length: %d" % len(body), *headers]
    return b"\r\n".join([*lines, b"", body])


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@asynccontextmanager
async def serving(reply, *, hangs_up=False, tls=None):
    """Yields the address, and a queue with each request's head and then `None` for a hang-up."""
    heads = asyncio.Queue()

    async def serve(reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                heads.put_nowait((await reader.readuntil(b"\r\n\r\n")).decode())
                writer.write(reply)
                if hangs_up:
                    break
        writer.close()
        heads.put_nowait(None)

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", heads


async def test_a_request_and_its_reply_arrive_as_written_on_one_connection():
    reply = whole(gzip.compress(b"text"), b"content-encoding: gzip", b"x-long: " + b"a" * 20_000)
    async with serving(reply) as (address, heads), new_pool() as pool:
        first = await pool.get(f"http://{address}/arn%3Aa%2Fb:go?v=%7E1")
        await pool.get(f"http://ann:secret@{address}/")

        assert first.text == "text" and len(first.headers["x-long"]) == 20_000
        assert (await heads.get()).startswith("GET /arn%3Aa%2Fb:go?v=%7E1 ")
        assert "Basic YW5uOnNlY3JldA==" in await heads.get()


async def test_what_came_before_a_break_is_read():
    async with (
        serving(CHUNKED + b"3\r\nwhy\r\n", hangs_up=True) as (address, heads),
        new_pool() as pool,
        pool.stream("GET", f"http://{address}") as response,
    ):
        while await heads.get():
            pass
        for _ in range(10):  # lets the client notice
            await asyncio.sleep(0)
        chunks = response.aiter_bytes()

        assert await anext(chunks) == b"why"
        with pytest.raises(httpx2.TransportError):
            await anext(chunks)


@pytest.mark.parametrize("reply", [b"", CHUNKED])
async def test_silence_times_out_and_hangs_up(reply):
    async with serving(reply) as (address, heads), new_pool() as pool:
        with pytest.raises(httpx2.TimeoutException):
            await pool.get(f"http://{address}", timeout=httpx2.Timeout(0.2, connect=10))

        assert await heads.get() and await heads.get() is None


async def test_a_stream_that_is_left_hangs_up():
    async with serving(CHUNKED) as (address, heads), new_pool() as pool:
        async with pool.stream("GET", f"http://{address}"):
            await heads.get()

        assert await heads.get() is None


@pytest.mark.parametrize("reply", [b"SSH-2.0\r\n\r\n", CHUNKED + b"no size\r\n"])
async def test_a_reply_that_is_not_http_is_a_transport_error(reply):
    async with serving(reply, hangs_up=True) as (address, _), new_pool() as pool:
        with pytest.raises(httpx2.TransportError):
            await pool.get(f"http://{address}")


async def test_the_environments_proxy_is_used(monkeypatch):
    async with serving(whole(b"proxy")) as (proxy, _), serving(whole(b"direct")) as (address, _):
        monkeypatch.setenv("HTTP_PROXY", f"http://{proxy}")
        async with new_pool() as pool:
            assert (await pool.get(f"http://{address}")).text == "proxy"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        async with new_pool() as pool:
            assert (await pool.get(f"http://{address}")).text == "direct"


async def test_a_certificate_must_be_trusted(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)

    async with serving(whole(), tls=tls) as (address, _):
        async with new_pool() as pool:
            with pytest.raises(httpx2.TransportError, match="CERTIFICATE_VERIFY_FAILED"):
                await pool.get(f"https://{address}")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        async with new_pool() as pool:
            assert (await pool.get(f"https://{address}")).text == "ok"
