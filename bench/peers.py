"""The same work on AgentTurn and its peers: `python -m bench.peers`."""

import argparse
import asyncio
import json
import os
import platform
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from temporalio.api.workflowservice.v1 import GetSystemInfoRequest

from bench.arena import Arena, arena, interpreter
from bench.contenders import CONTENDERS
from bench.plot import plot
from bench.report import markdown
from bench.workloads import WORKLOADS

# On the huge workload the other peers take many minutes, or die at Temporal's history limit.
HUGE_BY_DEFAULT = {"agentturn", "agentturn-local", "langgraph"}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.peers", description=__doc__)
    add = parser.add_argument
    add(
        "--contenders",
        nargs="+",
        choices=CONTENDERS,
        help="default: all, but only AgentTurn and LangGraph run the huge workload",
    )
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="default: all")
    add("--repeats", type=int, default=3, help="default: 3")
    add("--time-limit", type=float, default=600, help="seconds for one run; default: 600")
    add("--output", type=Path, default=Path(".agentturn/bench"), help="default: .agentturn/bench")
    add("--report-only", action="store_true", help="redo the table and plot from the saved JSON")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    return options


def plan(options: argparse.Namespace) -> dict[str, list[str]]:
    """The workloads of each contender, lightest first."""
    chosen = [workload for workload in WORKLOADS if workload in options.workloads]
    if options.contenders:
        return {name: list(chosen) for name in options.contenders}
    usual = [workload for workload in chosen if workload != "huge"]
    return {name: list(chosen if name in HUGE_BY_DEFAULT else usual) for name in CONTENDERS}


async def take_turn(place: Arena, name: str, workloads: list[str]) -> list[dict[str, Any]]:
    """Run a contender's workloads in one process. One that fails is struck off its list."""
    runs = []
    async with place.enter(name) as measure:
        for workload in list(workloads):
            measures = await measure(WORKLOADS[workload])
            runs.append({"contender": name, "workload": workload, **measures})
            outcome = measures.get("error") or f"{measures['seconds']:.3f} s a turn"
            print(f"  {name}, {workload}: {outcome}", flush=True)
            if "error" in measures:
                workloads.remove(workload)
                break  # its turns may still be running, and would slow the next workload
    return runs


async def run(options: argparse.Namespace, saved: Path) -> None:
    work = plan(options)
    for name in work:
        interpreter(CONTENDERS[name].module)
    async with arena(options.time_limit) as place:
        server = await place.client.workflow_service.get_system_info(GetSystemInfoRequest())
        results: dict[str, Any] = {
            "date": f"{datetime.now(UTC):%Y-%m-%d}",
            "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
            "python": platform.python_version(),
            "temporal": server.server_version,
            "load_at_start": os.getloadavg()[0],
            "runs": [],
        }
        for repeat in range(options.repeats):
            print(f"Round {repeat + 1} of {options.repeats}", flush=True)
            for name in reversed(work) if repeat % 2 else work:
                if work[name]:
                    results["runs"] += await take_turn(place, name, work[name])
                    saved.write_text(json.dumps(results, indent=1) + "\n")


def main() -> None:
    options = parse_options()
    options.output.mkdir(parents=True, exist_ok=True)
    saved = options.output / "peers.json"
    if not options.report_only:
        asyncio.run(run(options, saved))
    results = json.loads(saved.read_text())
    report = markdown(results)
    saved.with_suffix(".md").write_text(report)
    plot(results["runs"], saved.with_suffix(".png"))
    print(f"\n{report}\nSaved peers.json, peers.md and peers.png in {options.output}")


if __name__ == "__main__":
    main()
