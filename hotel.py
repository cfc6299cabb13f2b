"""Plays the travel agent's supplier: calls back with a room for each request that waits."""

from activities.trips import Booking, bookings, set_status
from agentturn.connection import connect
from agentturn.terminal import run_main


async def main() -> None:
    with bookings() as db:
        asked = db.execute("SELECT * FROM bookings WHERE status = 'asked'").fetchall()
    if not asked:
        print("Nobody has asked for a room.")
    async with connect() as turns:
        for row in asked:
            room, deferred_id = Booking.model_validate({**row, "status": "booked"}), row["key"]
            set_status(room.code, "booked")
            answer = await turns.complete(deferred_id, result=room, by="hotel", command_id="room")
            if answer.outcome == "refused":
                set_status(room.code, "cancelled")
                print(f"The room in {room.city} is no longer wanted. {answer.reason}")
            else:
                print(f"Confirmed a room in {room.city} on {room.day}.")


if __name__ == "__main__":
    run_main(main())
