"""The least that a turn can cost on Temporal: an empty activity for each model and tool call."""

from contextlib import AbstractAsyncContextManager
from datetime import timedelta

from temporalio import activity, workflow

from bench.contenders import RunTurn, Setup
from bench.contenders.on_temporal import hosting
from bench.workloads import Task


@activity.defn
async def nothing() -> None:
    pass


@workflow.defn
class Floor:
    @workflow.run
    async def run(self, prompt: str) -> None:
        for _ in range(2 * Task.from_prompt(prompt).steps + 1):
            await workflow.execute_activity(nothing, start_to_close_timeout=timedelta(minutes=1))


def start(setup: Setup) -> AbstractAsyncContextManager[RunTurn]:
    return hosting(setup, Floor, activities=[nothing])
