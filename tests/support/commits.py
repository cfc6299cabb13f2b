"""Counts the commits of a SQLite journal in its write-ahead log, whichever code made them."""

import sqlite3
import struct
from contextlib import closing, contextmanager
from pathlib import Path


@contextmanager
def counting_commits(file):
    """Yields a function that gives the number since the block began. Each was synced."""
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        connection.execute("BEGIN")  # an open read keeps the log from starting again
        connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
        before = _commits(file)
        yield lambda: _commits(file) - before


def _commits(file):
    """See "The WAL File Format" in SQLite's documentation."""
    if not (log := Path(f"{file}-wal").read_bytes()):
        return 0
    [page_size] = struct.unpack_from(">I", log, 8)
    frames = range(32, len(log), 24 + page_size)
    return sum(log[frame + 4 : frame + 8] != bytes(4) for frame in frames)
