"""A plan of independent one-second tasks, against the same tasks one after another."""

import argparse
import asyncio
import logging
import time

import structlog

import agentturn
from agentturn import Agent, Planning
from agentturn.models import ModelRequest
from agentturn.testing import ScriptedModel, call

TARGET = 0.2


async def one_second(request: ModelRequest) -> str:
    await asyncio.sleep(1)
    return "Done."


def planner(name: str, worker: Agent[str], count: int, *, chained: bool) -> Agent[str]:
    tasks = [
        {
            "id": str(n),
            "title": f"Task {n}",
            "agent": worker.name,
            "depends_on": [str(n - 1)] if chained and n else [],
        }
        for n in range(count)
    ]
    model = ScriptedModel(call("create_plan", goal="Wait", tasks=tasks), "All done.")
    return Agent(name=name, model=model, planning=Planning(agents=[worker], max_tasks=count))


async def measure(count: int) -> list[float]:
    worker: Agent[str] = Agent(name="worker", model=ScriptedModel.answering(one_second))
    planners = [planner(name, worker, count, chained=name == "chain") for name in ("fan", "chain")]
    seconds = []
    async with agentturn.local(*planners) as turns:
        await turns.run(worker, "Warm up")
        for agent in planners:
            started = time.perf_counter()
            result = await (await turns.start(agent, "Go")).result()
            seconds.append(time.perf_counter() - started)
            if result.status != "completed" or result.usage.model_calls != count + 2:
                raise SystemExit(f"Not every task ran: {result}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=50)
    count = parser.parse_args().tasks
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    parallel, sequential = asyncio.run(measure(count))
    print("| Tasks | Independent, s | In sequence, s | Ratio | Target |")
    print("| --- | --- | --- | --- | --- |")
    ratio = parallel / sequential
    print(f"| {count} | {parallel:.1f} | {sequential:.1f} | {ratio:.2f} | at most {TARGET} |")


if __name__ == "__main__":
    main()
