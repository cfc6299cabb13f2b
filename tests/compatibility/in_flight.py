"""The agents of the upgrade test. Both releases host them, so they use only public names."""

import os
from pathlib import Path

from agentturn import Agent, Form, Planning, Team, ToolContext, tool
from agentturn.models import ModelError
from agentturn.teams import Parallel, Sequential
from agentturn.testing import ScriptedModel, call

ADDRESS = Form("address", {"type": "object", "properties": {"city": {"type": "string"}}})
TASKS = [
    {"id": "a", "title": "Check", "agent": "checker"},
    {"id": "b", "title": "Pay", "agent": "cashier", "depends_on": ["a"]},
    {"id": "c", "title": "Write", "agent": "writer", "depends_on": ["b"]},
]


def note(what):
    """Each effect and each reply leaves a line, whichever process made it."""
    with Path(os.environ["SITE"], "done").open("a") as done:
        done.write(f"{what}\n")


@tool
async def look(ctx: ToolContext) -> str:
    note("look")
    ctx.state["order"] = "A7"
    return "Seen."


@tool(approval=True)
async def refund(ctx: ToolContext, amount: int) -> str:
    note(f"refund {amount}")
    return f"Refunded {amount} of {ctx.state['order']}."


@tool
async def ship(ctx: ToolContext) -> str:
    city = ctx.form(ADDRESS)["city"]
    note(f"ship {city}")
    return f"Shipped to {city}."


def agent(name, *calls, answer=lambda messages: messages[-1].text, **options):
    """An agent that makes these calls, one in each step, and then answers."""

    def reply(request):
        if name == "throttled" and not Path(os.environ["SITE"], "provider-is-back").exists():
            return ModelError("Slow down.", retryable=True, retry_after=3000)
        note(name)
        step = sum(message.role == "tool" for message in request.messages)
        return calls[step] if step < len(calls) else answer(request.messages)

    return Agent(name=name, model=ScriptedModel.answering(reply), **options)


def everything_said(messages):
    return " ".join(message.text for message in messages if message.text)


cashier = agent("cashier", call("look"), call("refund", amount=100), tools=[look, refund])
checker = agent("checker", answer=lambda _: "Checked.")
writer = agent("writer", answer=everything_said)
AGENTS = [
    agent("shipper", call("ship"), tools=[ship]),
    agent("manager", call("cashier", input="Pay."), tools=[cashier.as_tool()]),
    agent("throttled", answer=lambda _: "At last."),
    agent(
        "planner",
        call("create_plan", goal="Refund", tasks=TASKS),
        answer=everything_said,
        planning=Planning(agents=[checker, cashier, writer]),
    ),
    Team(name="line", members=[checker, cashier, writer], protocol=Sequential()),
    Team(
        name="panel",
        members=[checker, cashier],
        protocol=Parallel(),
        model=ScriptedModel.answering(lambda request: everything_said(request.messages)),
    ),
]
