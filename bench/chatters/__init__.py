"""The contenders in the chat workload. Each is a worker that prints where its viewers connect."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable

Talk = Callable[[str, str], AsyncIterator[str]]
"""From a conversation's id and a message to the pieces of the answer."""


async def relay(talk: Talk) -> None:
    """The cheapest way to a viewer in another process: a line on a socket for each piece."""

    async def turn(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        conversation, prompt = (await reader.readline()).decode().strip().split(" ", 1)
        try:
            async for text in talk(conversation, prompt):
                writer.write(f"{text}\n".encode())
        finally:
            writer.close()

    server = await asyncio.start_server(turn, "127.0.0.1", 0)
    print(f"127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await asyncio.to_thread(sys.stdin.read)
