"""Whether a turn slows down beside slow tools, in a long ChatMemory, a full cache or a thread.

The model is scripted in the worker's process, so the times are the runtime's own.
"""

import asyncio
import time
from collections import defaultdict
from itertools import pairwise
from statistics import median, quantiles

from agentturn import Agent, ChatMemory, Policy, TurnClient, Window, tool
from agentturn.contract.messages import AssistantMessage, Message, UserMessage
from agentturn.models import ModelRequest, OpenAIChat
from agentturn.testing import ScriptedModel, call
from bench.deployment import deployment
from bench.long_turns import check
from bench.paced_model import paced_model
from bench.report import _table, figure
from bench.viewers import over_journal
from bench.workloads import Pace, read_page

Row = tuple[str, str, float, float]
"""What is timed, what it is compared with, and the seconds of each."""

GREETER = ScriptedModel.answering(lambda _: "Hello.", record=False)
SAMPLES = 15


async def chat_seconds(turns: TurnClient, conversation: str | None = None) -> float:
    began = time.perf_counter()
    check(await turns.run("chat", "Hi", conversation_id=conversation), 0)
    return time.perf_counter() - began


async def beside_slow_tools(count: int) -> list[Row]:
    running, release = asyncio.Semaphore(0), asyncio.Event()

    @tool(read_only=True)
    async def slow() -> None:
        running.release()
        await release.wait()

    calls = [call("slow")] * (count // 2)
    model = ScriptedModel.answering(lambda _: "Done." if release.is_set() else calls)
    agents = Agent(name="busy", model=model, tools=[slow]), Agent(name="chat", model=GREETER)
    async with deployment(*agents) as (turns, _):
        idle = median([await chat_seconds(turns) for _ in range(SAMPLES)])
        handles = [await turns.start("busy", "Go") for _ in range(2)]
        for _ in range(count):
            await running.acquire()
        busy = median([await chat_seconds(turns) for _ in range(SAMPLES)])
        release.set()
        for handle in handles:
            check(await handle.result(), count // 2)
    return [(f"A chat beside {count} slow tool calls", "An idle worker", busy, idle)]


class Lists(ChatMemory):
    def __init__(self) -> None:
        self.messages: dict[str, dict[str, Message]] = defaultdict(dict)

    async def load(self, conversation_id: str) -> list[Message]:
        return list(self.messages[conversation_id].values())

    async def save(self, conversation_id: str, message_id: str, message: Message) -> None:
        self.messages[conversation_id][message_id] = message


async def in_a_chat_memory(count: int) -> list[Row]:
    memory, sizes = Lists(), (count, count // 20)
    for size in sizes:
        for number in range(size):
            kind = AssistantMessage if number % 2 else UserMessage
            text = await read_page(str(number), 400)
            await memory.save(str(size), str(number), kind(content=text))
    agent = Agent(name="chat", model=GREETER, memory=memory, window=Window(max_tokens=4000))
    async with deployment(agent) as (turns, _):
        pairs = [[await chat_seconds(turns, str(size)) for size in sizes] for _ in range(SAMPLES)]
    long, short = map(median, zip(*pairs, strict=True))
    return [(f"A turn in a ChatMemory of {count:,} messages", f"{sizes[1]} messages", long, short)]


async def step_seconds(steps: int, cache_mb: int) -> float:
    """One of the last steps of a turn that reads 32 KB in each."""
    times = []

    def answer(request: ModelRequest) -> object:
        times.append(time.perf_counter())
        page = len(times)
        return "Done." if page > steps else call("read_page", page=str(page), size=32 * 1024)

    agent = Agent(
        name="reader",
        model=ScriptedModel.answering(answer, record=False),
        tools=[tool(read_only=True, local=True)(read_page)],
        policy=Policy(max_iterations=steps + 1, max_steps=steps + 1),
    )
    async with deployment(agent, transcript_cache_mb=cache_mb) as (turns, _):
        check(await turns.run("reader", "Read"), steps)
    return median(later - earlier for earlier, later in pairwise(times[-SAMPLES:]))


async def past_the_cache(megabytes: int) -> list[Row]:
    steps = megabytes * 32
    fitting = await step_seconds(steps, megabytes * 2)
    return [
        (
            f"A step with a transcript of {megabytes} MB and a cache of {cache} MB",
            f"A cache of {megabytes * 2} MB",
            await step_seconds(steps, cache),
            fitting,
        )
        for cache in (megabytes * 7 // 8, megabytes // 2, 0)
    ]


async def in_threads(count: int) -> list[Row]:
    async def delays(conversation: str) -> list[float]:
        texts = over_journal(turns, conversation, Pace(0, 100).prompt)
        return [time.time() - float(sent) async for text in texts for sent in text.split()]

    async def slow_delay(viewers: list) -> float:
        return quantiles([d for seen in await asyncio.gather(*viewers) for d in seen], n=20)[-1]

    async with paced_model() as served:
        model = OpenAIChat("paced", base_url=served.url, api_key="unused")
        agent = Agent(name="reader", model=model, tools=[tool(read_page)])
        async with deployment(agent) as (turns, _):
            await delays("warm-up")
            names = list(map(str, range(count)))
            alone = await slow_delay([delays(name) for name in names])
            apart = await slow_delay([asyncio.to_thread(asyncio.run, delays(n)) for n in names])
    title = f"A token's delay, 95th percentile, in {count} threads with loops of their own"
    return [(title, "One loop", apart, alone)]


async def measure(small: bool) -> str:
    rows = [
        *await beside_slow_tools(10 if small else 150),
        *await in_a_chat_memory(200 if small else 2000),
        *await past_the_cache(2 if small else 8),
        *await in_threads(4),
    ]
    lines = [
        [title, figure(ours * 1000), base, figure(theirs * 1000), figure(ours / theirs)]
        for title, base, ours, theirs in rows
    ]
    return _table(["Measure", "ms", "Compared with", "ms", "Ratio"], lines)
