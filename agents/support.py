"""A support desk: it looks up orders, asks for missing details, and refunds after approval."""

from pydantic import BaseModel, Field

from activities.orders import find_order, refund
from agentturn import Agent, Form


class RefundDetails(BaseModel):
    """Which order should be refunded, and why?"""

    order_id: str = Field(title="Order number", pattern=r"^#?\d+$")
    reason: str = Field(title="What went wrong", min_length=1)


support: Agent[str] = Agent(
    name="support",
    description="Answers questions about orders, and refunds them.",
    instructions=(
        "You are the support desk of a small shop. Look an order up before you speak of it. "
        "If someone wants a refund and has not said of which order, ask with the refund_details "
        "form. Unless they name an amount, refund all that is left of the order. Do not ask "
        "them to confirm: managers approve each refund. Answer in a sentence or two."
    ),
    tools=[find_order, refund],
    forms=[Form("refund_details", RefundDetails)],
)
