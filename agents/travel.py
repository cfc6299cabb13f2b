"""A travel agent: it books, is steered, waits for a hotel, and undoes all if it is cancelled."""

import json
import re
from typing import Any

from activities.trips import book_flight, book_hotel, confirm_trip, move_bookings
from agentturn import Agent, AssistantMessage, ToolMessage
from agentturn.models import ModelRequest
from agentturn.models.resolve import configured
from agentturn.testing import ScriptedModel, call

DAY = re.compile(r"\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b", re.IGNORECASE)
CITY = re.compile(r"\b(?:to|in) ([A-Z]\w+(?: [A-Z]\w+)*)")


def play_the_travel_agent(request: ModelRequest) -> Any:
    """Stands in for a model when no provider's key is set. It knows a city and a weekday."""
    messages = request.messages
    answers = [
        i for i, m in enumerate(messages) if isinstance(m, AssistantMessage) and not m.tool_calls
    ]
    trip = messages[max(answers, default=-1) + 1 :]
    said = " . ".join(message.text for message in trip if message.role == "user")
    days, cities = DAY.findall(said), CITY.findall(DAY.sub("", said))
    if not (days and cities):
        return 'Where would you like to go, and on which day? For example, "to Lisbon on Monday".'
    city, day, last = cities[0], days[-1].title(), messages[-1]
    if isinstance(last, ToolMessage) and last.is_error:
        return "I am sorry, I could not finish your trip. Whatever I have booked still holds."
    if isinstance(last, ToolMessage) and last.name == "confirm_trip":
        return f"You fly to {city} on {day}, and your room is booked."
    done = {m.name: m for m in trip if isinstance(m, ToolMessage) and not m.is_error}
    for name in ("book_flight", "book_hotel"):
        if name not in done:
            return call(name, city=city, day=day)
    booked = [json.loads(done[name].text) for name in ("book_flight", "book_hotel")]
    codes = [booking["code"] for booking in booked]
    calls = [c for m in trip if isinstance(m, AssistantMessage) for c in m.tool_calls]
    moves = [c.arguments for c in calls if c.name == "move_bookings"]
    if any(booking["day"] != day for booking in moves[-1:] or booked):
        return call("move_bookings", codes=codes, day=day)
    return call("confirm_trip", codes=codes)


travel: Agent[str] = Agent(
    name="travel",
    description="Books a flight and a hotel.",
    instructions=(
        "You book trips: first the flight, then the hotel, and last you call confirm_trip. If the "
        "traveller changes the day, move what you have booked. Answer in a sentence or two. You "
        "talk to the traveller, so do not mention tools, errors or staff."
    ),
    model=None if configured() else ScriptedModel.answering(play_the_travel_agent, record=False),
    tools=[book_flight, book_hotel, move_bookings, confirm_trip],
)
