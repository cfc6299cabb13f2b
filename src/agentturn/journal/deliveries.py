"""What a root turn's middleware must be told.

A delivery is added in the transaction that makes the change, and then a workflow is started for
it. Temporal repeats an activity that dies between the two, so none is lost.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from sqlalchemy import insert, select, update
from temporalio.client import Client
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from agentturn.contract.internal import ids
from agentturn.contract.internal.names import DELIVERY_WORKFLOW
from agentturn.contract.internal.payloads import DeliveryInput, Internal
from agentturn.contract.records import RequestRecord
from agentturn.contract.requests import RequestChange
from agentturn.contract.turn import TurnResult
from agentturn.journal import turns
from agentturn.journal.journal import Journal
from agentturn.journal.tables import deliveries
from agentturn.journal.transaction import Transaction
from agentturn.journal.turns import StoredTurn


class Notice(Internal):
    """A request as a change left it, or else the turn's result."""

    at: datetime
    request: RequestRecord | None = None
    change: RequestChange | None = None
    result: TurnResult | None = None

    @property
    def method(self) -> str:
        return "on_request" if self.request else "after_turn"


def wanted(turn: StoredTurn, method: str) -> bool:
    return bool(turn.setup.audience and method in turn.setup.audience.methods)


def add(tx: Transaction, turn: StoredTurn, notice: Notice) -> None:
    """Call it just after emitting the change's event, whose cursor names the delivery."""
    delivery_id = ids.delivery(turn.first_run, tx.emitted[-1].cursor)
    row = {"id": delivery_id, "turn": turn.root_key, "started": False}
    tx.execute(insert(deliveries), row | tx.encode(notice.dump()))


def find(tx: Transaction, delivery_id: str) -> tuple[StoredTurn, Notice] | None:
    """The root turn, and what its middleware is to be told."""
    row = tx.execute(select(deliveries).where(deliveries.c.id == delivery_id)).first()
    if row and (root := turns.at(tx, row.turn)):
        return root, Notice.model_validate(tx.decode(row))
    return None


def of_turns(tx: Transaction, keys: Sequence[int]) -> list[str]:
    return list(tx.execute(select(deliveries.c.id).where(deliveries.c.turn.in_(keys))).scalars())


async def start_new(journal: Journal, client: Client, turn: StoredTurn) -> None:
    """Start a workflow for each delivery of the turn's root that may have none yet."""
    if (audience := turn.setup.audience) is None:
        return
    for delivery_id in await journal.read(_unstarted, turn):
        with suppress(WorkflowAlreadyStartedError):
            await client.start_workflow(
                DELIVERY_WORKFLOW,
                DeliveryInput(delivery_id=delivery_id, journal_id=journal.id).raw(),
                id=ids.delivery_workflow(delivery_id),
                task_queue=audience.task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            )
        await journal.write(_mark_started, delivery_id)


def _unstarted(tx: Transaction, turn: StoredTurn) -> list[str]:
    waiting = deliveries.c.turn == turn.root_key, deliveries.c.started.is_(False)
    return list(tx.execute(select(deliveries.c.id).where(*waiting)).scalars())


def _mark_started(tx: Transaction, delivery_id: str) -> None:
    tx.execute(update(deliveries).where(deliveries.c.id == delivery_id).values(started=True))
