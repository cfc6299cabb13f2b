"""New SQLite journals as copies of one, since migrating costs more than most tests' own work."""

import secrets
import sqlite3
from contextlib import closing

from agentturn.journal.journal import Journal

_empty = []  # the bytes of the first journal, as its migrations left it


async def create_journal(file):
    if not _empty:
        journal = Journal(f"sqlite:///{file}")
        await journal.open(migrate=True)
        await journal.close()
        with closing(sqlite3.connect(file)) as db:
            _empty.append(db.serialize())
        return
    file.write_bytes(_empty[0])
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("UPDATE agentturn_identity SET id = ?", [secrets.token_hex(4)])
