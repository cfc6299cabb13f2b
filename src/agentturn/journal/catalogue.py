"""The agents that workers have hosted, so that a console can list them with no worker up."""

from collections.abc import Sequence

from sqlalchemy import delete, insert, select

from agentturn.contract.records import AgentRecord
from agentturn.journal.tables import agents
from agentturn.journal.transaction import Transaction


def announce(tx: Transaction, hosted: Sequence[AgentRecord]) -> None:
    """Replace what is known under these agents' names."""
    tx.lock("agents")
    tx.execute(delete(agents).where(agents.c.name.in_([agent.name for agent in hosted])))
    for agent in hosted:
        row = {"name": agent.name, "version": agent.version}
        tx.execute(insert(agents), row | tx.encode(agent.model_dump()))


def listing(tx: Transaction) -> list[AgentRecord]:
    rows = tx.execute(select(agents).order_by(agents.c.name, agents.c.version)).all()
    return [AgentRecord.model_validate(tx.decode(row)) for row in rows]
