"""What a long turn stores, and whether a very long one slows down or grows in memory.

The model is scripted in the worker's process, so the times are the runtime's own.
"""

import argparse
import asyncio
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from statistics import median

import psutil

from agentturn import Agent, Policy, Window, tool
from agentturn.models import ModelRequest
from agentturn.testing import ScriptedModel, call
from bench.deployment import deployment, history_bytes, table
from bench.workloads import read_page

PAGE_BYTES = 4096
Rows = list[tuple[str, float, float | None]]


def reader(steps: int, window: Window, on_step: Callable[[], None] = lambda: None) -> Agent:
    pages = iter(range(steps))

    def answer(request: ModelRequest) -> object:
        on_step()
        page = next(pages, None)
        return "Done." if page is None else call("read_page", page=str(page), size=PAGE_BYTES)

    return Agent(
        name="reader",
        model=ScriptedModel.answering(answer, record=False),
        tools=[tool(read_page)],
        window=window,
        policy=Policy(max_iterations=steps + 1, max_steps=steps + 1),
    )


def check(result: object, steps: int) -> None:
    if (result.status, result.usage.tool_calls) != ("completed", steps):
        raise SystemExit(f"The turn did not finish its {steps} steps: {result}")


async def storage(steps: int) -> Rows:
    async with deployment(reader(steps, Window())) as (turns, directory):
        handle = await turns.start("reader", "Read")
        check(await handle.result(), steps)
        history, runs = await history_bytes(turns, handle.id)
        with closing(sqlite3.connect(directory / "journal.db")) as database:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            [journal] = database.execute(query).fetchone()
    work = f"{steps} steps of 4 KB"
    return [
        (f"{work}: history of all {runs} runs, MB", history / 1e6, 3 * steps / 500),
        (f"{work}: journal over content", journal / (steps * PAGE_BYTES), 2),
    ]


async def pace(steps: int) -> Rows:
    times, memory, process = [], [], psutil.Process()

    def on_step() -> None:
        times.append(time.perf_counter())
        memory.append(process.memory_info().rss / 1e6)

    async with deployment(reader(steps, Window(max_tokens=50_000), on_step)) as (turns, _):
        check(await (await turns.start("reader", "Read")).result(), steps)
    tenth, work = steps // 10, f"{steps} steps in a window of 50,000 tokens"
    first, last = times[tenth] - times[0], times[-1] - times[-1 - tenth]
    # Against the second tenth, because caches fill during the first.
    early, late = median(memory[tenth : 2 * tenth]), median(memory[-tenth:])
    return [
        (f"{work}: the first {tenth}, s", first, None),
        (f"{work}: the last {tenth} over the first", last / first, 1.25),
        (f"{work}: worker memory in the second {tenth}, MB", early, None),
        (f"{work}: worker memory in the last {tenth} over that", late / early, 1.1),
    ]


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=500, help="for the stored bytes")
    parser.add_argument("--long-steps", type=int, default=5000, help="for time and memory")
    given = parser.parse_args()
    if min(given.steps, given.long_steps) < 10:
        parser.error("a turn needs 10 steps or more")
    timed = await pace(given.long_steps)  # first, so that it inherits no memory from the other
    print(table([*await storage(given.steps), *timed]))


if __name__ == "__main__":
    asyncio.run(main())
