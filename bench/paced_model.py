"""A Chat Completions server with a real model's pace, cheap enough to leave the cores to others.

The user's message gives the pace. The first reply is a tool call, and the second is the answer,
each token of which is the time at which it was sent.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from bench.workloads import HOLD, Pace

HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


class PacedModel:
    def __init__(self) -> None:
        self.url = ""
        self.held = 0
        """How many calls with the message `HOLD` have come. Each waits for `release`."""
        self.dropped = 0
        """How many of those the worker has hung up on."""
        self.release = asyncio.Event()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                length = int(head.partition(b"content-length:")[2].split()[0])
                messages = json.loads(await reader.readexactly(length))["messages"]
                writer.write(HEAD)
                async for chunk in self._reply(messages, reader):
                    writer.write(_event(json.dumps(chunk)))
                writer.write(_event("[DONE]") + b"0\r\n\r\n")
        writer.close()

    async def _reply(
        self, messages: list[dict[str, Any]], reader: asyncio.StreamReader
    ) -> AsyncIterator[dict[str, Any]]:
        prompt = next(m["content"] for m in reversed(messages) if m["role"] == "user")
        if prompt == HOLD:
            await self._hold(reader)
            yield _chunk({"role": "assistant", "content": "Done."}, "stop")
            return
        pace = Pace.from_prompt(prompt)
        await asyncio.sleep(pace.first_token)
        if messages[-1]["role"] == "user":
            function = {"name": "read_page", "arguments": '{"page": "1", "size": 1024}'}
            call = {"index": 0, "id": f"call_{len(messages)}", "type": "function"}
            yield _chunk({"role": "assistant", "tool_calls": [call | {"function": function}]})
            yield _chunk({}, "tool_calls")
            return
        began = time.monotonic()
        for count in range(1, pace.tokens + 1):
            yield _chunk({"role": "assistant", "content": f"{time.time():.4f} "})
            await asyncio.sleep(began + count / pace.per_second - time.monotonic())
        yield _chunk({}, "stop")

    async def _hold(self, reader: asyncio.StreamReader) -> None:
        self.held += 1
        waits = [asyncio.create_task(wait) for wait in (self.release.wait(), reader.read(1))]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        for wait in waits:
            wait.cancel()
        await asyncio.gather(*waits, return_exceptions=True)
        if not self.release.is_set():
            self.dropped += 1
            raise ConnectionResetError


def _chunk(delta: dict[str, Any], finish: str | None = None) -> dict[str, Any]:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    chunk = {"id": "reply", "object": "chat.completion.chunk", "created": 0, "model": "paced"}
    return chunk | {"choices": [choice]} | ({"usage": USAGE} if finish else {})


def _event(data: str) -> bytes:
    line = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(line), line)


@asynccontextmanager
async def paced_model() -> AsyncIterator[PacedModel]:
    model = PacedModel()
    server = await asyncio.start_server(model.serve, "127.0.0.1", 0, backlog=2048)
    model.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
    try:
        yield model
    finally:
        server.close()
