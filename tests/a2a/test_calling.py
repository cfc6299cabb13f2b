"""RemoteAgent, against the SDK's own server."""

import json
import socket
from datetime import timedelta

import pytest
from pydantic import BaseModel

import agentturn
from agentturn import Agent, Ask, DefinitionError, Media, Team
from agentturn.a2a import RemoteAgent
from agentturn.console import serving
from agentturn.replay import replay
from agentturn.teams import Sequential
from agentturn.testing import ScriptedModel, advance, call
from tests.a2a.airline import Airline
from tests.support.site import events_of, kill, pending, snapshot_where, until

TOKEN = "tok-5f1c9a77e2"
HEADERS = {"Authorization": f"Bearer {TOKEN}"}


async def ended(turns, agent, text, **options):
    return await (await turns.start(agent, text, **options)).result()


async def waiting(handle, words):
    return await snapshot_where(handle, lambda now: words in (now.reason or ""))


async def test_as_a_tool_it_sends_what_was_approved_and_nothing_that_was_not(site, airline):
    flights = RemoteAgent(
        "flights",
        airline.url,
        headers=lambda ctx: {"Authorization": f"Bearer {TOKEN}-{ctx.scope}"},
        approval=lambda ctx, call: Ask(f"Send {call.arguments['input']}?"),
    )
    model = ScriptedModel([call("flights", input="Rome"), call("flights", input="Oslo")], "Done.")
    travel = Agent(name="travel", model=model, tools=[flights.as_tool()])
    turns = await site.host(travel)
    handle = await turns.start(travel, "Go", scope="acme")
    oslo, rome = sorted(await pending(handle, 2), key=lambda request: request.message)
    assert (rome.message, airline.headers) == ("Send Rome?", [])
    await handle.approve(rome, by="maria", arguments={"input": "Milan"})
    await handle.reject(oslo, by="maria")

    assert (await handle.result()).usage.model_calls == 2
    booked, refused = model.requests[1].messages[-2:]
    assert (booked.text, refused.is_error) == ("Booked: Milan", True)
    assert "maria rejected" in refused.text
    assert (len(airline.messages), set(airline.headers)) == (1, {f"Bearer {TOKEN}-acme"})
    case = await turns.export(handle.id)
    assert (await replay([case], travel)).differences == []
    assert len(airline.messages) == 1
    for turn in await turns.tree(handle.id):
        history = await site.temporal.get_workflow_handle(turn.turn_id).fetch_history()
        assert not any(TOKEN.encode() in event.SerializeToString() for event in history.events)
    assert not any(TOKEN.encode() in f.read_bytes() for f in site.directory.glob("journal.db*"))


async def test_as_a_member_it_gets_the_teams_context_over_http_json(site, airline):
    interface = airline.card.supported_interfaces[0]
    interface.protocol_binding, interface.url = "HTTP+JSON", f"{airline.url}/rest"
    first = Agent(name="planner", function=lambda ctx, text: "Fly on Monday")
    members = [first, RemoteAgent("flights", airline.url)]
    team = Team(name="trip", members=members, protocol=Sequential())
    result = await ended(await site.host(team), team, "To Rome")
    assert result.output.startswith("Booked: "), result
    assert "To Rome" in result.output and "Fly on Monday" in result.output


async def test_what_it_returns_is_data_within_the_limits(site, airline):
    class Fare(BaseModel):
        seats: int

    flights, fares = (
        RemoteAgent("flights", airline.url, headers=HEADERS),
        RemoteAgent("fares", airline.url, output=Fare),
    )
    turns = await site.host(flights, fares)
    photo = Media.from_bytes(b"\x89PNG", "image/png", "seat.png")
    link, image = (await ended(turns, flights, ["files", photo])).output
    assert (link.text, image) == ("ticket: gs://bucket/key", photo)
    assert airline.messages[0].parts[1].raw == b"\x89PNG"

    stored = await turns.upload(b"%PDF", "application/pdf")
    await ended(turns, flights, ["Rome", stored])
    assert airline.messages[1].parts[1].raw == b"%PDF"

    like_media = [Media(type="file", url="gs://bucket/key").model_dump()]
    result = await ended(turns, flights, f"data {json.dumps(like_media)}")
    assert json.loads(result.output) == like_media
    assert (await ended(turns, fares, 'data {"seats": 2}')).output == Fare(seats=2)
    assert '"seats"' in airline.messages[-1].parts[0].text.partition("schema")[2]
    assert (await ended(turns, fares, "Rome")).code == "invalid_output"
    assert (await ended(turns, flights, "message")).output == "No task needed."
    assert "rounded" in (await ended(turns, flights, f"data {2**53 + 1}")).reason
    assert "larger than 16 MB" in (await ended(turns, flights, "huge")).reason
    failed = await ended(turns, flights, "fail")
    assert failed.code == "remote_failed" and failed.reason.endswith("Sold out.")
    assert (await ended(turns, flights, "echo")).reason.endswith("Not for Bearer [redacted]")


async def test_a_question_is_asked_once_and_a_cancel_is_passed_on(site, airline):
    flights = RemoteAgent("flights", airline.url)
    model = ScriptedModel(call("flights", input="hold"))
    travel = Agent(name="travel", model=model, tools=[flights.as_tool()])
    turns = await site.host(travel)

    parent = await turns.start(travel, "Go")
    await until(lambda: airline.messages)
    await parent.cancel()
    assert (await parent.result()).status == "cancelled"
    assert airline.cancelled == [airline.messages[0].task_id]

    declined = await turns.start(flights, "ask")
    await declined.reject((await pending(declined))[0], by="ana")
    assert "ana declined" in (await declined.result()).reason
    assert airline.cancelled[1:] == [airline.messages[1].task_id]

    handle = await turns.start(flights, "ask")
    [question] = await pending(handle)
    assert (question.kind, question.message) == ("question", "Which day?")
    await handle.submit(question, {"text": "Friday"}, by="ana")
    await waiting(handle, "is input-required")
    airline.release.set()
    assert (await handle.result()).output == "Booked: Friday"
    assert len(await events_of(handle, "request_opened")) == 1
    assert airline.messages[2].task_id == airline.messages[3].task_id


async def test_a_send_is_repeated_only_if_it_cannot_have_arrived(site, airline):
    flights = RemoteAgent("flights", airline.url, headers=HEADERS)
    turns = await site.host(flights)
    airline.faults.append((429, {}))
    assert (await ended(turns, flights, "Rome")).output == "Booked: Rome"
    for status, words in {502: "may or may not", 401: "HTTP 401"}.items():
        airline.faults.append((status, {}))
        result = await ended(turns, flights, "Oslo", policy={"tool_retry": {"retries": 3}})
        assert (result.code, len(airline.messages)) == ("remote_error", 1)
        assert words in result.reason and TOKEN not in result.reason

    handle = await turns.start(flights, "hold")
    await waiting(handle, "is working")
    airline.faults.extend([(401, {})] * 100)
    assert TOKEN not in (await waiting(handle, "cannot be read")).reason
    await handle.cancel()
    assert "could not be cancelled. It answered with HTTP 401" in (await handle.result()).reason


async def test_a_person_decides_on_an_approved_send_whose_reply_was_lost(site, airline):
    flights = RemoteAgent("flights", airline.url, approval=True)
    handle = await (await site.host(flights)).start(flights, "Rome")
    airline.faults.append((502, {}))
    await handle.approve((await pending(handle))[0], by="maria")
    lost = await snapshot_where(handle, lambda now: now.status == "waiting_for_user")
    assert (lost.pending[0].kind, airline.posts) == ("unknown_outcome", 1)
    await handle.approve(lost.pending[0], by="maria")
    assert (await handle.result()).output == "Booked: Rome"


async def test_a_server_that_is_down_is_reported(site, monkeypatch):
    monkeypatch.setattr("agentturn.a2a.remote_agent._RETRY_PAUSES", (0,))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        flights = RemoteAgent("flights", f"http://127.0.0.1:{closed.getsockname()[1]}")
        result = await ended(await site.host(flights), flights, "Rome")
    assert result.code == "remote_error" and "cannot be reached" in result.reason


async def test_a_turn_that_was_handed_to_it_cancels_its_task(site, airline):
    model = ScriptedModel(call("transfer_to_flights"))
    triage = Agent(name="triage", model=model, handoffs=[RemoteAgent("flights", airline.url)])
    handle = await (await site.host(triage)).start(triage, "hold", conversation_id="trip")
    await waiting(handle, "is working")
    await handle.cancel()
    await handle.result()
    assert airline.cancelled == [airline.messages[0].task_id]


async def test_neither_its_card_nor_a_redirect_sends_the_headers_elsewhere(site, airline):
    flights, other = RemoteAgent("flights", airline.url, headers=HEADERS), Airline()
    turns = await site.host(flights)
    async with serving(other.app, "127.0.0.1", 0) as elsewhere:
        airline.faults.append((307, {"Location": f"{elsewhere}/rpc"}))
        assert "HTTP 307" in (await ended(turns, flights, "Rome")).reason
        airline.card.supported_interfaces[0].url = f"{elsewhere}/rpc"
        assert "another scheme, host or port" in (await ended(turns, flights, "Rome")).reason
    assert other.headers == []


async def test_a_cancel_does_not_wait_long_for_a_send_that_gets_no_reply(
    site, airline, monkeypatch
):
    monkeypatch.setattr("agentturn.a2a.remote_agent._CANCEL_SECONDS", 0.1)
    flights = RemoteAgent("flights", airline.url)
    handle = await (await site.host(flights)).start(flights, "slow message")
    await until(lambda: airline.messages)
    await handle.cancel()
    assert (await handle.result()).status == "cancelled"
    assert "may or may not" in (await events_of(handle, "tool_result"))[0].preview


async def test_a_killed_worker_sends_no_second_task(site, airline):
    worker = await site.spawn("tests.a2a.caller", AIRLINE=airline.url)
    sent = await site.turns.start("flights", "hold")
    await waiting(sent, "is working")
    sending = await site.turns.start("flights", "slow message")
    await until(lambda: len(airline.messages) == 2)
    await kill(worker)
    airline.release.set()
    await site.host(RemoteAgent("flights", airline.url))
    assert (await sent.result()).output == "Booked: hold"
    assert "Whether it took effect is unknown" in (await sending.result()).reason
    assert len(airline.messages) == 2


async def test_a_long_task_is_looked_at_ever_less_often(airline):
    flights = RemoteAgent("flights", airline.url, max_poll_interval=timedelta(seconds=2))
    async with agentturn.local(flights) as turns:
        handle = await turns.start(flights, "hold")
        await advance(turns, timedelta(seconds=7))
        airline.release.set()
        await advance(turns, timedelta(seconds=2))
        assert (await handle.result()).output == "Booked: hold"
        pauses = [event.delay_seconds for event in await events_of(handle, "retry_scheduled")]
    assert pauses == sorted(pauses) and (pauses[0], pauses[-1]) == (0.25, 2)
    assert airline.posts == len(pauses) + 2  # the send, and the look that found the answer


@pytest.mark.parametrize(
    "wrong",
    [
        {"url": "flights.example"},
        {"url": "https://ana:secret@flights.example"},
        {"url": "https://:secret@flights.example"},
        {"url": "https://flights.example?key=1"},
        {"headers": {"Authorization": "secret\n"}},
        {"model": "openai:any"},
        {"max_poll_interval": 5},
        {"max_poll_interval": None},
    ],
)
def test_a_definition_that_cannot_work_is_refused(wrong):
    with pytest.raises(DefinitionError, match=next(iter(wrong))) as refused:
        RemoteAgent(**{"name": "flights", "url": "https://flights.example"} | wrong)
    assert "secret" not in str(refused.value)
