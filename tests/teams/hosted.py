"""A team for a worker process that is killed."""

import asyncio
import os
from pathlib import Path

from agentturn import Agent, Team
from agentturn.teams import Parallel, Sequential
from agentturn.testing import ScriptedModel


def logged(name):
    async def answer(request):
        with (Path(os.environ["SITE"]) / "runs").open("a") as runs:
            runs.write(f"{name}\n")
        if name == os.environ.get("HANG"):
            await asyncio.Event().wait()
        return f"{name} is done"

    return Agent(name=name, model=ScriptedModel.answering(answer))


pair = Team(
    name="pair",
    members=[logged("quick"), logged("slow")],
    protocol=Parallel(merge=lambda run: [report.output for report in run.trace]),
)
AGENTS = [Team(name="line", members=[logged("first"), pair], protocol=Sequential())]
