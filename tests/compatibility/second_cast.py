"""The agents of the recordings that use what the first release lacks. It cannot import this."""

import asyncio
from collections import defaultdict
from datetime import timedelta

from agentturn import Agent, Ask, Call, Deferred, Middleware, Retry, ToolContext, ToolError, tool
from tests.compatibility.cast import MODEL, TOOLS, helper

PICK_SEAT = {"name": "pick_seat", "description": "Ask.", "parameters": {"type": "object"}}
SOON = timedelta(seconds=0.3)
undone = defaultdict(list)  # the seats that each turn has given back
jobs = {}  # the deferred id of each turn's slow call
answered = defaultdict(asyncio.Event)  # lets a turn's slow call return


@tool(approval=Ask(role="manager", approvals=2, allow_starter=False))
async def pay(ctx: ToolContext) -> str:
    return f"Signed by {' and '.join(ctx.approved_by)}."


@tool(approval=Ask(role="manager", approvals=2, escalate_to="director", escalate_after=SOON))
async def pay_soon(ctx: ToolContext) -> str:
    return f"Signed by {' and '.join(ctx.approved_by)}."


@tool(approval=Ask(remember_as="mail"))
async def mail() -> str:
    return "Mailed."


async def give_back(ctx: ToolContext, call: Call, result: str) -> None:
    if result == "stuck":
        raise ToolError("The airline refuses.")
    if result == "offline":
        raise ConnectionError("Not now.")
    undone[ctx.turn_id].append(result)


@tool(undo=give_back, retry=Retry(retries=1, initial_seconds=0.05))
async def book(seat: str) -> str:
    return seat


@tool
async def reserve(seconds: float | None = None) -> Deferred:
    return Deferred(expires_in=timedelta(seconds=seconds) if seconds else None)


@tool
async def reserve_slowly(ctx: ToolContext) -> Deferred:
    jobs[ctx.turn_id] = ctx.deferred_id
    await answered[ctx.turn_id].wait()
    return Deferred()


class Tell(Middleware):
    async def on_request(self, ctx, request, change):
        pass

    async def after_turn(self, ctx, result):
        pass


porter = Agent(name="porter", model=MODEL, tools=[book])
NEW_TOOLS = [pay, pay_soon, mail, book, reserve, reserve_slowly, porter.as_tool()]
AGENTS = [
    Agent(
        name="clerk", model=MODEL, tools=[*TOOLS, *NEW_TOOLS, helper.as_tool()], client_tools=True
    ),
    Agent(name="herald", model=MODEL, tools=TOOLS, middleware=[Tell()]),
]
