"""Hosts one contender: reads a workload from each line of input, and prints its measures."""

import asyncio
import importlib
import json
import os
import statistics
import sys
import time
import traceback
import uuid
from typing import TextIO

from bench.contenders import CONTENDERS, RunTurn, Setup
from bench.workloads import Task, Workload, summary


async def measure(run_turn: RunTurn, workload: Workload, *, check: bool) -> dict[str, float]:
    slots = asyncio.Semaphore(workload.at_once)
    expected = summary(workload.steps, workload.steps * workload.size)

    async def timed_turn() -> float:
        async with slots:
            began = time.perf_counter()
            answer = await run_turn(Task(workload.steps, workload.size, uuid.uuid4().hex[:12]))
            if check and answer != expected:
                raise ValueError(f"The answer was {answer!r}, not {expected!r}")
            return time.perf_counter() - began

    began, cpu = time.perf_counter(), time.process_time()
    durations = await asyncio.gather(*(timed_turn() for _ in range(workload.turns)))
    return {
        "seconds": statistics.median(durations),
        "turns_per_second": workload.turns / (time.perf_counter() - began),
        "cpu_seconds": (time.process_time() - cpu) / workload.turns,
    }


async def host(setup: Setup, replies: TextIO) -> None:
    module = importlib.import_module(f"bench.contenders.{setup.contender.module}")
    async with module.start(setup) as run_turn:
        while line := await asyncio.to_thread(sys.stdin.readline):
            workload = Workload(**json.loads(line))
            try:
                reply = await measure(run_turn, workload, check=setup.contender.module != "floor")
            except Exception as error:
                traceback.print_exc()
                cause = error.__cause__ or error
                print(json.dumps({"error": f"{type(cause).__name__}: {cause}"}), file=replies)
            else:
                print(json.dumps(reply), file=replies)


if __name__ == "__main__":
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever the contender prints goes to the log
    asyncio.run(host(Setup(CONTENDERS[sys.argv[1]], *sys.argv[2:]), replies))
