"""The agents of a round. What their tools do to the world is a line in a ledger file."""

import asyncio
import json
import os
import signal
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from temporalio import activity

from agentturn import Agent, Form, Middleware, Policy, Retry, ToolContext, tool

ADDRESS = Form(
    "address",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)


def read_ledger(directory):
    file = Path(directory, "ledger.jsonl")
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def die_once(name):
    """Random kills seldom land in the narrowest gaps, so some are placed there."""
    with suppress(FileExistsError):
        Path(os.environ["SITE"], f"died-{name}").touch(exist_ok=False)
        os.kill(os.getpid(), signal.SIGKILL)


@tool(approval=True)
async def pay(ref: str, amount: int, fatal: bool = False) -> str:
    """Send money."""
    await asyncio.sleep(0.1)
    with Path(os.environ["SITE"], "ledger.jsonl").open("a") as ledger:
        ledger.write(json.dumps({"ref": ref, "amount": amount, "at": time.time()}) + "\n")
    if fatal:
        die_once(ref)
    await asyncio.sleep(0.1)
    return f"Paid {amount}."


@tool(read_only=True)
def look(ref: str, ctx: ToolContext) -> str:
    """Look something up."""
    ctx.progress("Looking")
    time.sleep(0.05)
    return f"Found {ref}."


@tool
async def ship(ref: str, ctx: ToolContext) -> str:
    """Ship a parcel."""
    return f"Shipped {ref} to {ctx.form(ADDRESS)['city']}."


class Stamp(Middleware):
    """Tells the provider when Temporal began the attempt that is asking it."""

    async def around_model(self, ctx, request, call_next):
        began = activity.info().started_time.timestamp()
        return await call_next(replace(request, instructions=str(began)))


_SHARED = {
    "middleware": [Stamp()],
    "policy": Policy(model_retry=Retry(retries=20, initial_seconds=0.1, max_seconds=1)),
}
helper = Agent(name="helper", model="openai-chat:chaos", tools=[pay, look, ship], **_SHARED)
clerk = Agent(
    name="clerk", model="openai:chaos", tools=[pay, look, ship, helper.as_tool()], **_SHARED
)
