"""New SQLite journals as copies of one, since migrating costs more than most tests' own work."""

import secrets
import sqlite3
from contextlib import closing, suppress

from agentturn.journal.journal import Journal

_empty = []  # the bytes of a journal as its migrations leave it


async def create_journal(file):
    """The file appears whole, and not at all if a worker in another process has made it first."""
    draft = file.with_name(f"draft-{secrets.token_hex(4)}.db")
    if _empty:
        draft.write_bytes(_empty[0])
    else:
        journal = Journal(f"sqlite:///{draft}")
        await journal.open(migrate=True)
        await journal.close()
        _empty.append(draft.read_bytes())
    with closing(sqlite3.connect(draft)) as db, db:
        db.execute("UPDATE agentturn_identity SET id = ?", [secrets.token_hex(4)])
    with suppress(FileExistsError):
        file.hardlink_to(draft)
    draft.unlink()
