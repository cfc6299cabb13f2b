"""The travel agent's bookings, and the tools that make, move and undo them.

They are kept beside the orders. An airline answers at once, and a hotel calls back later.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from pydantic import BaseModel

from activities.orders import database
from agentturn import Call, Deferred, ToolContext, tool

SCHEMA = """
CREATE TABLE IF NOT EXISTS bookings (
    code INTEGER PRIMARY KEY, key TEXT UNIQUE, scope TEXT, kind TEXT, city TEXT, day TEXT,
    status TEXT
)
"""


class Booking(BaseModel):
    code: int
    kind: str
    city: str
    day: str
    status: str


@contextmanager
def bookings() -> Iterator[sqlite3.Connection]:
    with database() as db:
        db.execute(SCHEMA)
        db.row_factory = sqlite3.Row
        yield db


def _add(key: str, scope: str, kind: str, city: str, day: str, status: str) -> Booking:
    """Once for each `key`, however often it is called."""
    with bookings() as db:
        row = [key, scope, kind, city, day, status]
        db.execute("INSERT OR IGNORE INTO bookings VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
        return Booking(**db.execute("SELECT * FROM bookings WHERE key = ?", [key]).fetchone())


def set_status(code: int, status: str) -> None:
    with bookings() as db:
        db.execute("UPDATE bookings SET status = ? WHERE code = ?", [status, code])


def _own(db: sqlite3.Connection, code: int, scope: str) -> Booking:
    query = "SELECT * FROM bookings WHERE code = ? AND scope = ? AND status = 'booked'"
    if (row := db.execute(query, [code, scope]).fetchone()) is None:
        raise LookupError(f"There is no booking {code}.")
    return Booking(**row)


def cancel_booking(ctx: ToolContext, call: Call, result: Booking) -> None:
    with bookings() as db:
        change = "UPDATE bookings SET status = 'cancelled' WHERE code = ? AND scope = ?"
        db.execute(change, [result.code, ctx.scope])


@tool(undo=cancel_booking, idempotent=True)
def book_flight(city: str, day: str, ctx: ToolContext) -> Booking:
    """Book a flight to a city."""
    return _add(ctx.idempotency_key, ctx.scope, "flight", city, day, "booked")


@tool(undo=cancel_booking, idempotent=True)
def book_hotel(city: str, day: str, ctx: ToolContext) -> Deferred:
    """Ask a hotel for a room. Its answer may take a day."""
    _add(ctx.deferred_id, ctx.scope, "hotel", city, day, "asked")
    return Deferred(expires_in=timedelta(days=1), role="supplier")


def move_back(ctx: ToolContext, call: Call, result: dict[int, str]) -> None:
    with bookings() as db:
        db.executemany(
            "UPDATE bookings SET day = ? WHERE code = ?", [(d, c) for c, d in result.items()]
        )


@tool(undo=move_back)
def move_bookings(codes: list[int], day: str, ctx: ToolContext) -> dict[int, str]:
    """Move bookings to another day. Returns the day that each had before."""
    with bookings() as db:
        before = {code: _own(db, code, ctx.scope).day for code in codes}
        db.executemany("UPDATE bookings SET day = ? WHERE code = ?", [(day, c) for c in codes])
    return before


@tool(approval=True, idempotent=True)
def confirm_trip(codes: list[int], ctx: ToolContext) -> list[Booking]:
    """Have the traveller confirm the whole trip. Call it last."""
    with bookings() as db:
        return [_own(db, code, ctx.scope) for code in codes]
