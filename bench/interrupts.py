"""How soon an interrupt stops a streaming reply, for its viewer and in the worker."""

import argparse
import asyncio
import time

from agentturn import Agent, TurnClient
from agentturn.events import TextDelta
from agentturn.models import ModelRequest
from agentturn.testing import ScriptedModel
from bench.deployment import deployment, table

TARGET_SECONDS = 2


class Talker:
    """Streams without end until it has a second message, and notes when it is dropped."""

    def __init__(self) -> None:
        self.dropped = asyncio.Queue[float]()

    async def __call__(self, request: ModelRequest) -> str:
        if len(request.messages) > 1:
            return "Stopped."
        assert request.on_delta
        try:
            while True:
                request.on_delta(TextDelta(text="And "))
                await asyncio.sleep(0.02)
        finally:
            self.dropped.put_nowait(time.perf_counter())


async def interrupt(turns: TurnClient, talker: Talker, after: float) -> tuple[float, float]:
    turn = await turns.start("talker", "Talk", streaming=True)
    events = turn.events()
    await anext(event async for event in events if event.type == "text_delta")
    await asyncio.sleep(after)
    sent = time.perf_counter()
    sending = asyncio.create_task(turn.send("Stop", by="bench", interrupt=True))
    await anext(event async for event in events if event.type == "retracted")
    retracted = time.perf_counter()
    await sending
    if (result := await turn.result()).output != "Stopped.":
        raise SystemExit(f"The turn did not read the message: {result}")
    return retracted - sent, await talker.dropped.get() - sent


async def measure(count: int) -> str:
    talker = Talker()
    model = ScriptedModel.answering(talker, record=False)
    async with deployment(Agent(name="talker", model=model)) as (turns, _):
        runs = [await interrupt(turns, talker, 2 * n / count) for n in range(count)]
    seen, dropped = map(max, zip(*runs, strict=True))
    return table(
        [
            (f"To the viewer's `retracted`, slowest of {count}, s", seen, TARGET_SECONDS),
            (f"To the end of the model call, slowest of {count}, s", dropped, TARGET_SECONDS),
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=20)
    print(asyncio.run(measure(parser.parse_args().turns)))
