"""The main targets in one run of about a quarter of an hour, as Markdown tables."""

import argparse
import asyncio
import sys
import time
import traceback
from dataclasses import replace
from pathlib import Path

from bench import chat, commits, long_queue, neighbours, slow_turns, stopping, workers
from bench.arena import PIPES, Arena, arena, interpreter
from bench.contenders import CONTENDERS
from bench.report import tables
from bench.workloads import WORKLOADS, Pace

# A machine's speed drifts, so the two sides of a target run one after the other, in each round.
INSTANT = {
    "floor": ["short"],
    "agentturn": ["short", "long"],
    "agentturn-local": ["short", "long"],
    "langgraph": ["long", "short"],
    "dbos": ["short", "long"],
    "pydantic": ["short", "long"],
    "openai": ["short", "long"],
}
AGAIN = {
    "floor": ["short"],
    "agentturn": ["short"],
    "agentturn-local": ["long"],
    "langgraph": ["long"],
}


async def chats(place: Arena, small: bool) -> str:
    crowds = [chat.Crowd(50), chat.Crowd(100)]
    if small:
        crowds = [chat.Crowd(5, turns=2, arrival=1, prompt=Pace(0.1, 200, 200).prompt)]
    runs = []
    for name in chat.MODULES:
        runs += await chat.measure(place, name, crowds[:1] if name == chat.POSTGRES else crowds)
    return chat.tables(runs)


async def many_workers(place: Arena, small: bool) -> str:
    return await workers.measure(place, chat.Crowd(2, 1, 1) if small else chat.Crowd(10, turns=2))


async def instant(place: Arena, small: bool) -> str:
    runs = []
    for name, workloads in [*INSTANT.items(), *([] if small else [*AGAIN.items()] * 2)]:
        async with place.enter(name) as measure:
            for key in workloads:
                work = WORKLOADS[key]
                if small:
                    work = replace(work, steps=min(work.steps, 10), turns=min(work.turns, 3))
                if "error" in (run := await measure(work)):
                    raise RuntimeError(f"{name} failed at {key}: {run}")
                runs.append({"contender": name, "workload": key, **run})
    return tables(runs)


async def synced(place: Arena, small: bool) -> str:
    return await commits.measure()


async def queued(place: Arena, small: bool) -> str:
    return await long_queue.measure(10 if small else 200)


async def actions(place: Arena, small: bool) -> str:
    """These two mostly wait, so they run at once."""
    counting = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "bench.actions", "--seconds", "2" if small else "10", **PIPES
    )
    stops = await stopping.measure(place)
    billed = (await counting.communicate())[0].decode().strip()
    if counting.returncode:
        raise RuntimeError("The actions could not be counted. The error is above.")
    return f"{billed}\n\n{stops}"


async def beside_others(place: Arena, small: bool) -> str:
    return await asyncio.wait_for(neighbours.measure(small), place.time_limit * 2)


async def waiting(place: Arena, small: bool) -> str:
    return await slow_turns.measure(place, 20 if small else 1000)


PARTS = {
    "chats": ("Chats at a real model's pace", chats),
    "instant": ("A model that answers at once", instant),
    "workers": ("Several workers on PostgreSQL", many_workers),
    "commits": ("Synced commits", synced),
    "queue": ("A long queue in one conversation", queued),
    "actions": ("Billable actions, cancels and killed workers", actions),
    "neighbours": ("Neighbours", beside_others),
    "waiting": ("Slow turns on one worker", waiting),
}


async def run(options: argparse.Namespace) -> bool:
    """Whether every part ran. One that fails does not stop the others."""
    for name in INSTANT:
        interpreter(CONTENDERS[name].module)
    options.output.parent.mkdir(parents=True, exist_ok=True)
    sections = []
    for title, measure in map(PARTS.get, options.parts):
        began = time.monotonic()
        try:
            async with arena(options.time_limit) as place:
                found = await measure(place, options.small)
        except Exception:
            traceback.print_exc()
            continue
        sizes = ", at trial sizes" if options.small else ""
        sections.append(f"### {title}{sizes}\n\n{found}\n")
        options.output.write_text("\n".join(sections))
        print(sections[-1], flush=True)
        print(f"That took {time.monotonic() - began:.0f} s.\n", file=sys.stderr)
    return len(sections) == len(options.parts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="default: all")
    add("--small", action="store_true", help="only try that it works")
    add("--time-limit", type=float, default=120, help="seconds for one run; default: 120")
    add("--output", type=Path, default=Path(".agentturn/bench/targets.md"))
    sys.exit(0 if asyncio.run(run(parser.parse_args())) else 1)
