"""The agents of the recordings. A turn's input lists the tools that each reply is to call."""

import asyncio
import json
from collections import Counter
from datetime import timedelta

from agentturn import Agent, Ask, Form, Planning, Policy, Retry, Team, ToolContext, tool
from agentturn.models.base import ModelError
from agentturn.teams import Parallel, Sequential
from agentturn.testing import ScriptedModel, call

ADDRESS = Form("address", {"type": "object", "properties": {"city": {"type": "string"}}})
tries = Counter()
refunds = []
released = asyncio.Event()


def script(*replies):
    """Each reply is a list of calls, or the word for a way to fail."""
    return json.dumps(replies)


def use(name, **arguments):
    return [name, arguments]


def follow(request):
    start = max(n for n, message in enumerate(request.messages) if message.role == "user")
    wish = request.messages[start].text
    step = sum(message.role == "assistant" for message in request.messages[start:])
    tries[wish, step] += 1
    match [*json.loads(wish), None][step]:
        case "overloaded" if tries[wish, step] < 3:
            return ModelError("Overloaded.", retryable=True)
        case "throttled" if tries[wish, step] < 2:
            return ModelError("Slow down.", retryable=True, retry_after=3000)
        case "fatal":
            return ModelError("No such model.")
        case "silent":
            return asyncio.Event().wait()
        case list(calls):
            return [call(name, **arguments) for name, arguments in calls]
    return f"Finished: {request.messages[-1].text}"


def plan_once(request):
    return follow(request) if len(request.messages) == 1 else "Summed up."


def by_amount(ctx, call):
    return Ask(role="director" if call.arguments["amount"] > 500 else "manager")


@tool(approval=by_amount)
async def refund(amount: int) -> str:
    refunds.append(amount)
    return f"Refunded {amount}."


@tool(approval=Ask(expires_in=timedelta(seconds=0.3)))
async def hurry() -> str:
    return "In time."


@tool(approval=True, timeout=timedelta(seconds=0.3))
async def wire() -> str:
    await released.wait()
    return "Wired."


@tool(read_only=True)
async def look(ctx: ToolContext) -> str:
    ctx.state["looked"] = True
    return "Seen."


@tool(read_only=True, local=True)
async def glance() -> str:
    return "Glanced."


@tool(retry=Retry(retries=1, initial_seconds=0.05))
async def flaky() -> str:
    raise ConnectionError("Not now.")


@tool
async def ship(ctx: ToolContext) -> str:
    return f"Shipped to {ctx.form(ADDRESS)['city']}."


@tool
async def linger(ctx: ToolContext) -> str:
    while not ctx.cancelled:
        await asyncio.sleep(0.02)
    return "Stopped."


@tool(task_queue="far")
async def remote() -> str:
    return "From afar."


@tool(final=True)
async def finish() -> str:
    return "The last word."


MODEL = ScriptedModel.answering(follow, record=False)
TOOLS = [refund, hurry, wire, look, glance, flaky, ship, linger, remote, finish]
helper = Agent(name="helper", model=MODEL, tools=TOOLS)
echo = Agent(name="echo", function=lambda ctx, text: "Echo.")
mirror = Agent(name="mirror", function=lambda ctx, text: "Mirror.")
desk = Agent(
    name="desk",
    model=MODEL,
    tools=[*TOOLS, helper.as_tool()],
    ask_user=True,
    policy=Policy(model_retry=Retry(initial_seconds=0.05)),
)
AGENTS = [
    desk,
    Agent(
        name="planner", model=ScriptedModel.answering(plan_once), planning=Planning(agents=[echo])
    ),
    Team(name="line", members=[echo, mirror], protocol=Sequential()),
    Team(
        name="panel",
        members=[echo, mirror],
        protocol=Parallel(),
        model=ScriptedModel.answering(lambda request: "Agreed."),
    ),
]
