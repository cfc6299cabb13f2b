import sys

from activities.trips import bookings
from agentturn.models.resolve import configured
from tests.cli.running import Shell
from tests.support.site import ROOT, snapshot_where

WORKER, HOTEL = ((sys.executable, ROOT / f"{name}.py") for name in ("worker", "hotel"))


async def waits_at(handle, tool):
    now = await snapshot_where(handle, lambda now: [r.tool for r in now.pending] == [tool])
    return now.pending[0]


def kinds(snapshot):
    return [request.kind for request in snapshot.pending]


def booked(city):
    with bookings() as db:
        rows = db.execute("SELECT kind, day, status FROM bookings WHERE city = ?", [city])
        return [" ".join(row) for row in rows]


async def test_with_no_key_a_trip_is_booked_steered_called_back_and_undone(site, monkeypatch):
    monkeypatch.setenv("ORDERS_DATABASE", str(site.directory / "orders.db"))
    assert not configured()
    async with Shell(site.directory, site.env) as shell:
        await (await shell.start(program=WORKER)).expect("worker ready")
        kept, dropped, early = trips = [
            await site.turns.start("travel", f"Fly me to {city} on Monday")
            for city in ("Lisbon", "New York", "Oslo")
        ]
        for trip in trips:
            await waits_at(trip, "book_hotel")
        await dropped.send("Wait, make it Friday.", by="ann")
        await early.cancel()
        now = await snapshot_where(early, lambda now: kinds(now) == ["unknown_outcome"])
        await early.reject(now.pending[0], by="ann", reason="The hotel has not confirmed a room.")
        undos = (await early.result()).undos
        assert [(undo.tool, undo.outcome) for undo in undos] == [("book_flight", "undone")]

        hotel = await shell.run(program=HOTEL)
        assert (hotel.out.count("Confirmed"), "Oslo is no longer wanted" in hotel.out) == (2, True)
        assert booked("Oslo") == ["flight Monday cancelled", "hotel Monday cancelled"]

        await waits_at(dropped, "confirm_trip")
        assert booked("New York") == ["flight Friday booked", "hotel Friday booked"]
        await dropped.cancel()
        undone = [undo.tool for undo in (await dropped.result()).undos]
        assert undone == ["move_bookings", "book_hotel", "book_flight"]
        assert booked("New York") == ["flight Monday cancelled", "hotel Monday cancelled"]

        refused = await site.turns.start("travel", "Fly me to Rome on Monday")
        await refused.reject(await waits_at(refused, "book_hotel"), by="ann", reason="A bad payer.")
        said = (await refused.result()).output
        assert said.startswith("I am sorry") and "payer" not in said

        first = await waits_at(kept, "confirm_trip")
        await kept.send("No, Sunday.", by="ann", interrupt=True)
        now = await snapshot_where(kept, lambda now: now.pending not in ([], [first]))
        await kept.approve(now.pending[0], by="ann")
        assert "Lisbon on Sunday" in (await kept.result()).output
        assert booked("Lisbon") == ["flight Sunday booked", "hotel Sunday booked"]
