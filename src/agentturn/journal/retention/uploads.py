"""Deleting the files that were uploaded, and that no turn has used since."""

from sqlalchemy import ColumnElement, delete, select

from agentturn.contract.internal.malformed_input import ReadableStart
from agentturn.journal.db.tables import part_uses, uploads
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.retention import pruning
from agentturn.journal.turns import files, shared_parts

KEPT_SECONDS = 24 * 3600


def delete_before(tx: Transaction, moment: float) -> int:
    """One batch of those that were last uploaded before `moment`. Counts their parts."""
    pruning.lock(tx)
    is_old = uploads.c.at < moment
    batch = select(uploads.c.part).where(is_old).limit(pruning.BATCH).correlate(None)
    return _delete(tx, is_old & uploads.c.part.in_(batch))


def forget(tx: Transaction, turn_keys: list[int]) -> None:
    """Let these turns' files go with them, even if they have been uploaded once more."""
    _delete(tx, uploads.c.part.in_(select(part_uses.c.part).where(part_uses.c.turn.in_(turn_keys))))


def forget_input(tx: Transaction, start: ReadableStart) -> None:
    """The same, for a turn that the journal never had."""
    pruning.lock(tx)
    for file in files.stored_in([start.input]):
        its_parts = uploads.c.part.in_(files.part_ids(str(file.file_id)))
        _delete(tx, its_parts & (uploads.c.scope == start.scope))


def _delete(tx: Transaction, wanted: ColumnElement[bool]) -> int:
    part_ids = tx.execute(delete(uploads).where(wanted).returning(uploads.c.part)).scalars().all()
    shared_parts.delete_unused(tx, part_ids)
    return len(part_ids)
