"""A deployment on disk with its worker in this process, for benchmarks of AgentTurn alone."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import structlog

from agentturn import Agent, TurnClient, local
from agentturn.embedded.install import cache_directory
from bench.report import _table


@asynccontextmanager
async def deployment(*agents: Agent, **options: Any) -> AsyncIterator[tuple[TurnClient, Path]]:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))
    # In the cache, since the temporary directory is often in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(prefix="bench-run-", dir=cache_directory()) as name:
        async with local(*agents, directory=name, **options) as turns:
            yield turns, Path(name)


async def history_bytes(turns: TurnClient, turn_id: str) -> tuple[int, int]:
    """The size of all of a turn's runs together, and how many there were."""
    size, runs, run_id = 0, 0, None
    while run_id != "":
        run = turns.temporal.get_workflow_handle(turn_id, run_id=run_id)
        size += (await run.describe()).raw_info.history_size_bytes
        first = await anext(run.fetch_history_events(page_size=1))
        runs += 1
        run_id = first.workflow_execution_started_event_attributes.continued_execution_run_id
    return size, runs


def table(rows: list[tuple[str, float, float | None]]) -> str:
    """Each row is a title, a figure, and the most that it may be."""
    lines = [
        [title, f"{value:.3g}", "", ""]
        if most is None
        else [title, f"{value:.3g}", f"at most {most:g}", "met" if value <= most else "missed"]
        for title, value, most in rows
    ]
    return _table(["Measure", "Figure", "Target", "Verdict"], lines)
