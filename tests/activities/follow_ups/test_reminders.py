"""`ctx.follow_up` and `Reminders`, and what becomes of pending items with their conversation."""

import dataclasses
import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from temporalio.client import Client
from temporalio.converter import DataConverter

import agentturn
from agentturn import AgentTurnError, Allow, Retry, ToolContext, tool
from agentturn.replay import check, replay
from agentturn.testing import advance, context
from agentturn.toolsets import Reminders
from tests.activities.follow_ups.cast import (
    Desk,
    follow_up_of,
    follow_ups_in,
    order,
    say,
    schedule_and_die,
    waiting,
)
from tests.journal.db.test_codecs import Keyring
from tests.support.databases import url  # noqa: F401
from tests.support.resets import reset
from tests.support.site import Site, kill, until

DAY = timedelta(days=1)
BOTH = json.dumps([["refund", {"amount": 40}], ["later", {"seconds": 1000, "text": "Secret"}]])


async def test_reminders_fall_due_in_order_when_a_test_moves_the_clock():
    desk = Desk(Reminders(ZoneInfo("Asia/Tokyo")))
    friday = (datetime.now(UTC) + 3 * DAY).replace(microsecond=0)
    async with agentturn.local(desk.agent) as turns:
        await say(turns, order("remind", text="Second", at=friday.isoformat()))
        await say(turns, order("remind", text='First "one"', in_minutes=60))
        assert "Asia/Tokyo (+0900)" in desk.model.requests[0].instructions
        for at, fault in {
            "2040-01-01T09:00": "no time zone",
            "2020-01-01T09:00Z": "passed",
        }.items():
            assert fault in (await say(turns, order("remind", text="No", at=at))).output
        second, first = await waiting(turns, 2)
        assert (second.status, second.due_at) == ("scheduled", friday)

        await advance(turns, DAY)
        assert await turns.follow_ups("c") == [second]
        await advance(turns, 2 * DAY)
        told = [text.rpartition("Its text: ")[2] for text in follow_ups_in(desk.model.requests[-1])]
        assert list(map(json.loads, told)) == [first.text, "Second"]
        await turns.run("desk", "Hello")
        assert "remind" not in [each.name for each in desk.model.requests[-1].tools]


@pytest.mark.parametrize(
    ("text", "when", "fault"),
    [
        ("Hi", {"at": datetime(2040, 1, 1)}, "has no time zone"),
        ("Hi", {}, "either"),
        ("Hi", {"after": 5}, "either"),
        ("Hi", {"after": DAY, "at": datetime.now(UTC)}, "either"),
        ("Hi", {"after": -DAY}, "from zero"),
        ("Hi", {"at": datetime.max.replace(tzinfo=UTC)}, "100 years"),
        (" ", {"after": DAY}, "characters"),
        ("x" * 10_001, {"after": DAY}, "characters"),
        ("\ud800", {"after": DAY}, "surrogate"),
    ],
    ids=range(9),
)
async def test_a_bad_follow_up_is_refused_with_its_cause(text, when, fault):
    ctx = context()
    with pytest.raises(AgentTurnError, match=fault):
        await ctx.follow_up(text, **when)
    await ctx.follow_up("Hi", after=DAY)
    assert ctx.follow_ups == [("Hi", DAY)]


async def test_one_reminder_through_a_kill_retries_and_a_reset(site):
    tries = []

    @tool(retry=Retry(retries=2, initial_seconds=0))
    async def flaky(ctx: ToolContext) -> str:
        tries.append([await ctx.follow_up(text, after=DAY) for text in "ab"])
        if len(tries) < 3:
            raise ConnectionError
        return "Set"

    worker = await site.spawn("tests.activities.follow_ups.cast", HANG="1")
    handle = await site.turns.start("desk", order("schedule_and_die"), conversation_id="c")
    await until((site.directory / "scheduled").exists)
    await kill(worker)
    turns = await site.host(Desk(schedule_and_die, flaky).agent)
    turn_id = (await handle.result()).output
    await reset(site, handle, lambda e: e.HasField("activity_task_scheduled_event_attributes"))
    assert (await turns.get(handle.id).result()).background == [turn_id]
    await say(turns, order("flaky"))
    assert tries == [tries[0]] * 3
    assert [item.text for item in await turns.follow_ups("c")] == ["Once", "a", "b"]


async def test_the_limits_stop_a_runaway_and_lose_nothing(site, monkeypatch):
    monkeypatch.setattr("agentturn.activities.follow_ups.schedule.MAX_PENDING", 2)
    monkeypatch.setattr("agentturn.activities.follow_ups.open.MAX_UNPROMPTED_TURNS", 1)
    turns = await site.host((desk := Desk()).agent)
    first = await say(turns, json.dumps([["refund", {"amount": n}] for n in (1, 2, 3)]))
    assert "has 2 background calls and reminders pending" in first.output
    results = []
    for item in await waiting(turns, 2):
        await turns.decide(item.pending[0].request_id, "approve", by="dana")
        results.append(await follow_up_of(turns, item.turn_id))
    assert [result.code for result in results] == [None, "follow_up_limit"]
    await say(turns, order("refund", amount=4))
    assert "Paid 2" in follow_ups_in(desk.model.requests[-1])[-1]
    [item] = await waiting(turns)
    await turns.decide(item.pending[0].request_id, "approve", by="dana")
    assert (await follow_up_of(turns, item.turn_id)).status == "completed"


async def test_pruning_waits_and_deleting_or_erasing_cancels_under_a_codec(server, tmp_path, url):  # noqa: F811
    converter = dataclasses.replace(DataConverter.default, payload_codec=Keyring(7, {7}))
    temporal = await Client.connect(server.address, data_converter=converter)
    async with Site(temporal, server.address, tmp_path, url) as site:
        turns = (await site.host((desk := Desk()).agent)).scoped("acme")
        for name in "abc":
            await say(turns, BOTH, conversation_id=name)
        a, b, c = [await waiting(turns, 2, name) for name in "abc"]
        assert await turns.prune(timedelta(0)) == 0
        assert all(b"Secret" not in file.read_bytes() for file in tmp_path.glob("journal.db*"))

        assert await turns.delete_conversation("a") == 3
        assert [(await turns.get(item.turn_id).result()).status for item in a] == ["cancelled"] * 2
        erased = await turns.erase("b")
        assert (erased.turns, erased.terminated) == (3, 2)
        assert await turns.follow_ups("a") == await turns.follow_ups("b") == []
        assert [request.turn_id for request in (await turns.inbox()).items] == [c[0].turn_id]

        await turns.decide(c[0].pending[0].request_id, "approve", by="dana")
        assert "Paid 40" in (await follow_up_of(turns, c[0].turn_id)).output
        failed = await say(
            turns, order("later", seconds=9), conversation_id="c", policy={"max_steps": 1}
        )
        assert (await turns.get(failed.background[0]).result()).status == "cancelled"
        await turns.get(c[1].turn_id).cancel()
        assert (await turns.get(c[1].turn_id).result()).follow_up is None
        await turns.prune(timedelta(0))
        assert (await turns.turns()).items == [] and len(desk.paid) == 1
        assert b[0].turn_id not in [record.turn_id async for record in turns.audit()]


async def test_check_and_replay_see_a_background_call_as_any_other(site):
    turns = await site.host((desk := Desk()).agent)
    await say(turns, BOTH)
    call, _ = await waiting(turns, 2)
    assert await check(turns, desk.agent) == []
    problems = await check(turns, dataclasses.replace(desk.agent, tools=[]))
    assert [(p.turn_id, p.code) for p in problems] == [(call.turn_id, "tool_missing")]
    problems = await check(turns, dataclasses.replace(desk.agent, version="2"))
    assert [(p.turn_id, p.code) for p in problems] == [(call.turn_id, "agent_missing")]

    await turns.decide(call.pending[0].request_id, "reject", by="dana")
    await follow_up_of(turns, call.turn_id)
    assert "is cancelled" in (await say(turns, "Never mind")).output
    ids = [call.turn_id, *(turn.turn_id for turn in (await turns.turns(limit=2)).items)]
    cases = [await turns.export(turn_id) for turn_id in ids]
    assert (await replay(cases, desk.agent)).differences == []
    [found] = (await replay(cases, Desk(approval=Allow()).agent)).regressions
    assert (found.tool, found.before, found.after) == ("refund", "asked", "allowed")
