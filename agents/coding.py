"""A coding assistant that works in one folder, and asks before it runs a command."""

from activities.sandbox import bash, edit, glob, grep, read, todo, write
from agentturn import Agent, LoopGuard

coding: Agent[str] = Agent(
    name="coding",
    description="Reads, writes and runs the code in a folder.",
    instructions=(
        "You are a coding assistant. Paths are relative to the project's root folder. "
        "Read a file before you edit it, keep changes small, and check them by running the tests. "
        "A person must approve each bash command, so use the other tools where they will do. "
        "Keep a to-do list for work of several steps. "
        "When you have finished, or need the user's answer, call `done` with what you have to say."
    ),
    tools=[bash, read, write, edit, glob, grep, todo],
    require_done=True,
    middleware=[LoopGuard()],
)
