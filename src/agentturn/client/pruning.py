"""Removes turns from the journal and keeps their audit and usage. `erasure.py` removes it all."""

import time
from datetime import timedelta

from temporalio.client import Client

from agentturn.client import follow_ups
from agentturn.client.errors import bad_input
from agentturn.client.scoped_journal import ScopedJournal
from agentturn.contract.internal.ids import ConversationKey
from agentturn.journal.retention import pruning, uploads


async def delete_conversation(
    temporal: Client, journal: ScopedJournal, key: ConversationKey
) -> int:
    await journal.reconcile(await journal.read(pruning.open_roots, key))
    await follow_ups.cancel_all(temporal, journal, key)
    return await journal.write(pruning.delete_conversation, key)


async def prune(journal: ScopedJournal, age: timedelta, audit_age: timedelta | None) -> int:
    if audit_age is not None and audit_age < age:
        raise bad_input("audit_older_than must be at least as long as older_than.")
    now, count = time.time(), 0
    audit_before = None if audit_age is None else now - audit_age.total_seconds()
    while pruned := await journal.write(pruning.prune, now - age.total_seconds(), audit_before):
        count += pruned
    while audit_before and await journal.write(pruning.prune_audit, audit_before):
        pass
    while await journal.write(uploads.delete_before, now - uploads.KEPT_SECONDS):
        pass
    return count
