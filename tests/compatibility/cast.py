"""The agents of the recordings. A turn's input lists the tools that each reply is to call.

Releases run this file when they record, so it uses only public names.
"""

import asyncio
import json
from collections import Counter
from datetime import timedelta

from temporalio import workflow

from agentturn import (
    Agent,
    Ask,
    Form,
    Planning,
    Policy,
    Retry,
    Summary,
    Team,
    ToolContext,
    Window,
    run_agent,
    tool,
)
from agentturn.models import ModelError
from agentturn.teams import Parallel, Sequential
from agentturn.testing import ScriptedModel, call, reply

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
    start = max(n for n, m in enumerate(request.messages) if m.role == "user" and m.text[0] == "[")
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
        case "empty" if tries[wish, step] < 2:
            return reply()
        case "silent":
            return asyncio.Event().wait()
        case list(calls):
            return [call(name, **arguments) for name, arguments in calls]
    return f"Finished: {request.messages[-1].text}"


def plan_once(request):
    return follow(request) if len(request.messages) == 1 else "Summed up."


def refund_once(request):
    return "Paid." if request.messages[-1].role == "tool" else call("refund", amount=100)


def read_on(request):
    tries["read_on"] += 1
    return call("read") if tries["read_on"] < 7 else "Read it all."


def by_amount(ctx, call):
    return Ask(role="director" if call.arguments["amount"] > 500 else "manager")


@tool(approval=by_amount)
async def refund(amount: int) -> str:
    refunds.append(amount)
    return f"Refunded {amount}."


@tool(approval=Ask(expires_in=timedelta(seconds=0.3)))
async def hurry() -> str:
    return "In time."


@tool(approval=Ask(expires_in=timedelta(days=1)), read_only=True)
async def peek() -> str:
    return "Peeked."


@tool(approval=True, timeout=timedelta(seconds=0.3))
async def stick() -> str:
    await asyncio.sleep(5)
    return "Unstuck."


@tool(read_only=True)
async def read() -> str:
    return "word " * 400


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
TOOLS = [refund, hurry, peek, stick, read, wire, look, glance, flaky, ship, linger, remote, finish]
helper = Agent(name="helper", model=MODEL, tools=TOOLS)
echo = Agent(name="echo", function=lambda ctx, text: "Echo.")
mirror = Agent(name="mirror", function=lambda ctx, text: "Mirror.")
middle = Agent(name="middle", model=MODEL, tools=[helper.as_tool()])
cashier = Agent(name="cashier", model=ScriptedModel.answering(refund_once), tools=[refund])
broken = Agent(name="broken", model=ScriptedModel.answering(lambda request: ModelError("Broken.")))
desk = Agent(
    name="desk",
    model=MODEL,
    tools=[*TOOLS, helper.as_tool(), middle.as_tool()],
    ask_user=True,
    policy=Policy(model_retry=Retry(initial_seconds=0.05)),
)
AGENTS = [
    desk,
    Agent(
        name="planner",
        model=ScriptedModel.answering(plan_once),
        planning=Planning(agents=[echo, cashier, broken]),
    ),
    Agent(
        name="reader",
        model=ScriptedModel.answering(read_on),
        tools=[read],
        window=Window(
            max_tokens=1500, compressor=Summary(model=ScriptedModel.answering(lambda _: "Words."))
        ),
    ),
    Team(name="office", members=[echo, cashier, mirror], protocol=Sequential()),
    Team(name="line", members=[echo, mirror], protocol=Sequential()),
    Team(
        name="panel",
        members=[echo, mirror],
        protocol=Parallel(),
        model=ScriptedModel.answering(lambda request: "Agreed."),
    ),
]


@workflow.defn(sandboxed=False)
class Caller:
    """A user's own workflow, whose history holds the commands of `run_agent`."""

    @workflow.run
    async def run(self, wish: str, queue: str | None) -> str:
        return (await run_agent("desk", wish, task_queue=queue)).status
