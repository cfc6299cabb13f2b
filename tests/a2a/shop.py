"""Agents that do what their input says, and a console that serves them."""

import asyncio
from collections import defaultdict
from contextlib import asynccontextmanager

from pydantic import BaseModel

from agentturn import Agent, Ask, Form, Media, Profile, UserMessage, tool
from agentturn.agents.tools.interruptions import SignInRequired
from agentturn.console import User, create_app, serving
from agentturn.events import TextDelta
from agentturn.models import ModelError
from agentturn.testing import ScriptedModel, call, reply

USERS = {
    "ana": User("ana", scope="acme/ana", agents=["shop", "quote", "draw"], staff=False),
    "ben": User("ben", scope="acme/ana", agents=["shop"], staff=False),
    "bo": User("bo", scope="globex/bo", agents=["shop"], staff=False),
    "maria": User("maria", roles=["manager"]),
    "lee": User("lee", staff=True),
}
gates = defaultdict(asyncio.Event)
refunds = []


class Address(BaseModel):
    city: str
    floor: int


class Quote(BaseModel):
    price: float
    reference: int


@tool(approval=lambda ctx, call: Ask("Refund it?", role="manager"))
def refund(order: str) -> str:
    refunds.append(order)
    return "SECRET ledger entry"


@tool
def calendar() -> str:
    raise SignInRequired("Sign in to the calendar.", "https://console.example", {"server": "cal"})


async def behave(request):
    asked = [m for m in request.messages if isinstance(m, UserMessage)]
    since = request.messages[max(i for i, m in enumerate(request.messages) if m is asked[-1]) :]
    results = [m.text for m in since if m.role == "tool"]
    word, _, rest = asked[-1].text.partition(" ")
    if word == "hold":
        await gates[rest].wait()
    match word, len(results):
        case "refund", 0:
            return reply("Let me ask.", calls=[call("refund", order=rest)], reasoning="SECRET")
        case "refund", _:
            return "Refunded."
        case "ask", 0 | 1:
            return call("ask_user", question=["Which day?", "Which seat?"][len(results)])
        case "form", 0:
            return call("request_form", form="address")
        case "calendar", 0:
            return call("calendar")
        case "stumble", _ if not gates["stumbled"].is_set():
            gates["stumbled"].set()
            request.on_delta(TextDelta(text="Wrong"))
            await gates["stumble"].wait()
            raise ModelError("Overloaded", retryable=True)
        case "fail", _:
            raise ModelError("SECRET provider detail", code="bad_request")
    files = [f"{m.type}:{m.media_type}:{m.name}:{m.url or m.data}" for m in asked[-1].media]
    return reply(chunks=["Got ", " | ".join([*(m.text for m in asked), *files, *results])])


AGENTS = [
    Agent(
        name="shop",
        version="3",
        description="Helps with orders.",
        profile=Profile(skills=["Refunds"], input_modes=["text", "image"], style="SECRET"),
        model=ScriptedModel.answering(behave),
        tools=[refund, calendar],
        forms=[Form("address", Address)],
        ask_user=True,
    ),
    Agent(name="quote", output=Quote, function=lambda _, n: Quote(price=9.5, reference=int(n))),
    Agent(
        name="draw",
        function=lambda *_: ["Here.", Media.from_bytes(b"\x89PNG", "image/png")],
    ),
]


@asynccontextmanager
async def console_of(turns, **options):
    def authenticate(request):
        return USERS.get(request.headers.get("x-user"))

    app = create_app(turns, authenticate=authenticate, **options)
    async with serving(app, "127.0.0.1", 0) as url:
        yield url
