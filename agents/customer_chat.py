"""A customer's chat: triage answers first, billing refunds, and staff can take over."""

from dataclasses import replace
from pathlib import Path

from activities.orders import find_order, refund
from agents.support import support
from agentturn import Agent, Person, Tool, ToolSource
from agentturn.toolsets import Notes, Reminders, Skills

COMMON_TOOLS: list[Tool | ToolSource] = [
    find_order,
    Notes(shared=True),  # each customer has a scope, so only your own trials share notes
    Reminders(),
    Skills(Path(__file__).with_name("skills")),
]

staff = Person("staff", role="support", description="Our team, for a customer who wants a person.")

billing: Agent[str] = Agent(
    name="billing",
    description="Charges and refunds.",
    instructions=support.instructions,
    tools=[*COMMON_TOOLS, replace(refund, background=True)],  # the chat goes on while it waits
    forms=support.forms,
    handoffs=[staff, "triage"],
)

triage: Agent[str] = Agent(
    name="triage",
    description="Answers questions about orders, deliveries and returns.",
    instructions=(
        "You greet the customers of a small shop. Look an order up before you speak of it, and "
        "remember what a customer prefers. Answer in a sentence or two."
    ),
    tools=COMMON_TOOLS,
    handoffs=[billing, staff],
)
