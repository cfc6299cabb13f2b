"""The people of the chat workload: reads a crowd from each line of input, and prints measures."""

import asyncio
import json
import sys
import time
import uuid
from collections.abc import AsyncIterator
from functools import partial
from statistics import median, quantiles

from agentturn import TurnClient
from agentturn.connection import temporal_client
from bench.chatters import Talk
from bench.workloads import Pace


async def over_socket(address: str, conversation: str, prompt: str) -> AsyncIterator[str]:
    reader, writer = await asyncio.open_connection(*address.split(":"))
    writer.write(f"{conversation} {prompt}\n".encode())
    async for line in reader:
        yield line.decode()
    writer.close()


async def over_journal(turns: TurnClient, conversation: str, prompt: str) -> AsyncIterator[str]:
    handle = await turns.start("reader", prompt, conversation_id=conversation, streaming=True)
    async for event in handle.events():
        if event.type == "text_delta":
            yield event.text


async def measure(talk: Talk, chats: int, turns: int, arrival: float, prompt: str) -> dict:
    seconds, delays = [], []

    async def person(number: int) -> None:
        await asyncio.sleep(arrival * number / chats)
        conversation = uuid.uuid4().hex
        for _ in range(turns):
            began = time.perf_counter()
            async for text in talk(conversation, prompt):
                now = time.time()
                delays.extend(now - float(sent) for sent in text.split())
            seconds.append(time.perf_counter() - began)

    await asyncio.gather(*map(person, range(chats)))
    if len(delays) != (expected := chats * turns * Pace.from_prompt(prompt).tokens):
        raise SystemExit(f"{len(delays)} of {expected} tokens arrived.")
    return {"seconds": median(seconds), "delay": quantiles(delays, n=20)[-1]}


async def main(address: str) -> None:
    if address == "temporal":
        turns = TurnClient(await temporal_client())
        await turns.run("reader", Pace(0, 1).prompt, streaming=True)  # waits for the worker
        talk = partial(over_journal, turns)
    else:
        talk = partial(over_socket, address)
    while line := await asyncio.to_thread(sys.stdin.readline):
        print(json.dumps(await measure(talk, **json.loads(line))), flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
