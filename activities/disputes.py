"""Ordinary Temporal activities, for the dispute workflow."""

import asyncio
from dataclasses import dataclass

from temporalio import activity
from temporalio.exceptions import ApplicationError

from activities.orders import database, get_order, pay_back

OUTBOX = "CREATE TABLE IF NOT EXISTS letters (key TEXT PRIMARY KEY, order_id TEXT, body TEXT)"


@dataclass
class Facts:
    order_id: str
    customer: str
    item: str
    status: str
    refundable: float


@activity.defn
async def look_up_order(order_id: str) -> Facts:
    try:
        order = await asyncio.to_thread(get_order, order_id)
    except LookupError as error:
        raise ApplicationError(str(error), type="unknown_order", non_retryable=True) from None
    left = round(order.total - order.refunded, 2)
    return Facts(order.order_id, order.customer, order.item, order.status, left)


@activity.defn
async def pay_refund(order_id: str, amount: float, reason: str) -> str:
    try:
        return await asyncio.to_thread(pay_back, order_id, amount, reason, key=once())
    except ValueError as error:
        raise ApplicationError(str(error), type="refund_refused", non_retryable=True) from None


@activity.defn
async def send_letter(order_id: str, body: str) -> None:
    """Put a letter to the customer in the shop's outbox."""

    def write(key: str) -> None:
        with database() as db:
            db.execute(OUTBOX)
            db.execute("INSERT OR IGNORE INTO letters VALUES (?, ?, ?)", [key, order_id, body])

    await asyncio.to_thread(write, once())


def once() -> str:
    """The same on every attempt at the current activity."""
    info = activity.info()
    return f"{info.workflow_run_id}/{info.activity_id}"


DISPUTE_ACTIVITIES = [look_up_order, pay_refund, send_letter]
