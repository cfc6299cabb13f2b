"""Keeps a frozen worker from writing for a workflow task that was lost meanwhile.

Temporal cannot tell a local activity that its task no longer counts. So one that finds signs of a
later task fails. A task that counts then runs an ordinary activity, which a lost task cannot do.
"""

from collections.abc import Callable
from typing import TypeVar

from temporalio import activity

from agentturn.activities.runtime.runtime import Runtime
from agentturn.contract.errors import AgentTurnError
from agentturn.journal.db.transaction import Transaction

T = TypeVar("T")


async def write_unless_outdated(
    runtime: Runtime, work: Callable[[Transaction], T], is_outdated: Callable[[Transaction], bool]
) -> T:
    """`is_outdated` takes the locks that `work` will need."""
    is_local = activity.info().is_local

    def write(tx: Transaction) -> T:
        if is_local and is_outdated(tx):
            raise AgentTurnError("The journal has a change that this workflow task does not know.")
        return work(tx)

    return await runtime.journal.write(write)
