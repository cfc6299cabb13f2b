"""How soon a token reaches a subscriber in another process, and what it adds to history.

Each token is the time at which a loopback provider sent it. It passes through the OpenAI SDK,
the worker and a SQLite journal.
"""

import argparse
import asyncio
import os
import sys
import time
from statistics import median, quantiles

from temporalio.client import Client

from agentturn import Agent, AssistantMessage, TurnClient
from agentturn.events import TextDelta
from agentturn.models import Model, ModelReply, ModelRequest
from agentturn.testing import serve
from bench.deployment import deployment, history_bytes, table


class Clock(Model):
    def __init__(self, tokens: int, per_second: float) -> None:
        self._tokens, self._pause = tokens, 1 / per_second

    async def reply(self, request: ModelRequest) -> ModelReply:
        said = []
        for _ in range(self._tokens):
            said.append(f"{time.time():.6f} ")
            if request.on_delta:
                request.on_delta(TextDelta(text=said[-1]))
                await asyncio.sleep(self._pause)
        return ModelReply(AssistantMessage(content="".join(said)))


async def subscribe(address: str, url: str, turn_id: str) -> None:
    """Prints one empty line once attached, and at the end each token's delay in milliseconds."""
    delays = []
    async with TurnClient(await Client.connect(address), database_url=url) as turns:
        async for event in turns.get(turn_id).events():
            if event.type == "turn_started":
                print(flush=True)
            elif event.type == "text_delta":
                now = time.time()
                delays += [(now - float(sent)) * 1000 for sent in event.text.split()]
    print(*delays)


async def measure(tokens: int) -> str:
    async with deployment(Agent(name="clock", model="openai-chat:clock")) as (turns, directory):
        await turns.run("clock", "Warm up")
        sizes, delays = {}, {}
        for streaming in (True, False):
            handle = await turns.start("clock", "Tell the time", streaming=streaming, paused=True)
            subscriber = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "bench.streaming", "--subscribe"),
                turns.temporal.service_client.config.target_host,
                *(f"sqlite:///{directory}/journal.db", handle.id),
                stdout=asyncio.subprocess.PIPE,
            )
            await subscriber.stdout.readline()
            await handle.resume()
            delays[streaming] = list(map(float, (await subscriber.communicate())[0].split()))
            if (await handle.result()).status != "completed" or len(delays[streaming]) != tokens:
                raise SystemExit(f"{len(delays[streaming])} of {tokens} tokens arrived.")
            sizes[streaming], _ = await history_bytes(turns, handle.id)
    return table(
        [
            (f"Delay of {tokens} tokens, median, ms", median(delays[True]), None),
            (
                f"Delay of {tokens} tokens, 95th percentile, ms",
                quantiles(delays[True], n=20)[-1],
                100,
            ),
            ("History not streamed, KB", sizes[False] / 1000, None),
            ("History streamed over that", sizes[True] / sizes[False], 1.01),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=2000)
    parser.add_argument("--per-second", type=float, default=100)
    parser.add_argument("--subscribe", nargs=3, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.subscribe:
        asyncio.run(subscribe(*given.subscribe))
    elif given.tokens < 20 or given.per_second <= 0:
        parser.error("it needs 20 tokens or more, at a rate above 0")
    else:
        with serve(Clock(given.tokens, given.per_second)) as provider:
            os.environ.update(provider.env)
            print(asyncio.run(measure(given.tokens)))


if __name__ == "__main__":
    main()
