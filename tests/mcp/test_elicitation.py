"""A server's questions as forms, in the protocol's present version and in the older ones."""

import asyncio
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from agentturn import Agent
from agentturn.activities.tools import held_call
from agentturn.mcp import HttpServer, StdioServer
from agentturn.testing import ScriptedModel, call
from tests.mcp.mcp_calendar import Calendar
from tests.support.site import pending, until


@pytest.fixture(scope="module")
def calendars():
    with Calendar() as present, Calendar(legacy=True) as older:
        yield {"present": present, "older": older}


@pytest.fixture(params=["present", "older"])
def calendar(request, calendars, monkeypatch):
    monkeypatch.setattr(held_call, "_POLL_SECONDS", 0.05)
    calendars[request.param].ran.clear()
    return calendars[request.param]


def only(version):
    return pytest.mark.parametrize("calendar", [version], indirect=True)


def planner(source):
    """Its input is a tool and a day, and its answer is that call's result."""

    def answer(request):
        last = request.messages[-1]
        if last.role == "tool":
            return last.text
        name, day = last.text.split()
        return call(name, day=day)

    return Agent(name="planner", model=ScriptedModel.answering(answer), tools=[source])


async def answer(handle, **values):
    """Approves the turn's next request or fills it in, and returns it."""
    [request] = await pending(handle)
    if values:
        await handle.submit(request, by="ada", values=values)
    else:
        await handle.approve(request, by="maria")
    return request


async def test_an_approved_call_asks_twice_and_runs_once(site, calendar):
    turns = await site.host(planner(HttpServer("calendar", calendar.url, approval=True)))
    handle = await turns.start("planner", "book_twice Monday")
    await answer(handle)
    [form] = await pending(handle)
    assert (form.kind, form.message) == ("form", "calendar asks: Which room on Monday?")
    wrong = await handle.submit(form, by="ada", values={"room": 7})
    assert wrong.code == "invalid_values"
    await answer(handle, room="blue")
    assert "Really the blue room?" in (await answer(handle, sure=True)).message
    assert ((await handle.result()).output, calendar.ran) == ("Sure: True", ["Monday"])


async def test_turns_on_one_connection_get_their_own_forms_and_may_decline(site, calendar):
    turns = await site.host(planner(HttpServer("calendar", calendar.url)))
    handles = [await turns.start("planner", f"book {day}") for day in ("Monday", "Friday")]
    [monday], [friday] = await asyncio.gather(*map(pending, handles))
    assert "Monday" in monday.message and "Friday" in friday.message
    await handles[0].reject(monday, by="ada")
    await answer(handles[1], room="red")
    assert [(await handle.result()).output for handle in handles] == ["decline", "red for 4"]


@only("present")
async def test_a_paused_call_outlasts_its_worker_and_the_servers_memory(site, calendar):
    agent = planner(HttpServer("calendar", calendar.url, approval=True))
    async with site.worker(agent):
        once = await site.turns.start(agent, "book Monday")
        twice = await site.turns.start(agent, "book_twice Friday")
        await asyncio.gather(answer(once), answer(twice))
        await answer(twice, room="red")
        await asyncio.gather(pending(once), pending(twice))
    await site.host(agent)
    calendar.forgets = True
    await answer(once, room="blue", seats=2)
    assert ((await once.result()).output, calendar.forgets) == ("blue for 2", False)
    calendar.forgets = True  # the server has had an answer, on which it may have acted
    await answer(twice, sure=True)
    [doubt] = await pending(twice)
    assert doubt.kind == "unknown_outcome" and "has forgotten the call" in doubt.message
    assert calendar.ran == ["Monday"]


@only("older")
async def test_a_held_call_that_loses_its_worker_is_an_interrupted_call(
    site, calendar, monkeypatch
):
    options = {"book": {"idempotent": True}, "book_twice": {"approval": True}}
    agent = planner(HttpServer("calendar", calendar.url, options=options))
    async with site.worker(agent):
        repeatable = await site.turns.start(agent, "book Monday")
        approved = await site.turns.start(agent, "book_twice Friday")
        await answer(approved)
        await asyncio.gather(pending(repeatable), pending(approved))
    monkeypatch.setattr(held_call, "_LOST_AFTER_SECONDS", 0.1)
    await site.host(agent)
    await asyncio.gather(answer(repeatable, room="blue"), answer(approved, room="red"))
    assert (await repeatable.result()).output == "blue for 4"
    [doubt] = await pending(approved)
    assert (doubt.kind, calendar.ran) == ("unknown_outcome", ["Monday"])


@only("older")
async def test_cancelling_a_turn_lets_go_of_its_held_call(site, calendar):
    source = HttpServer("calendar", calendar.url)
    handle = await (await site.host(planner(source))).start("planner", "book Monday")
    await pending(handle)
    async with source._connected(None) as connection:
        assert connection.calls
        await handle.cancel()
        await until(lambda: not connection.calls)
    assert (await handle.result()).status == "cancelled"


async def test_over_stdio_no_question_is_guessed_and_a_server_may_stop_waiting(site):
    script = Path(__file__).with_name("mcp_asking.py")
    turns = await site.host(planner(StdioServer("old", [sys.executable, script])))
    first = await turns.start("planner", "book Monday")
    await pending(first)
    second = await turns.run("planner", "book Friday")
    assert "cannot be matched to one call" in second.output
    await answer(first, room="blue")
    assert '"room": "blue"' in (await first.result()).output

    late = await turns.start("planner", "book Monday")
    await pending(late)
    await turns.run("planner", "book never")  # the server ends the call whose form is open
    await answer(late, room="blue")
    assert (await late.result()).output == "Gave up."


async def test_over_stdio_a_question_that_may_be_of_an_abandoned_call_goes_to_nobody(site):
    command = [sys.executable, Path(__file__).with_name("mcp_asking.py")]
    options = {"think": {"timeout": timedelta(milliseconds=50)}}
    turns = await site.host(planner(StdioServer("old", command, options=options)))
    assert "gave no answer" in (await turns.run("planner", "think Monday", scope="acme")).output
    doubtful = await turns.run("planner", "book Monday", scope="bolt")
    assert not doubtful.pending and "cannot be matched to one call" in doubtful.output
    assert (await turns.run("planner", "book Monday", scope="bolt")).pending  # a new process
