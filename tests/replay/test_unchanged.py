"""Whatever a turn did, the code that it ran on gives no difference."""

import asyncio
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from pydantic import BaseModel

from agentturn import (
    Agent,
    AssistantMessage,
    Deny,
    Hooks,
    LoopGuard,
    Policy,
    Resolver,
    Retry,
    StopTurn,
    Team,
    ToolContext,
    tool,
)
from agentturn.journal.journal import Journal
from agentturn.replay import Case, check, replay
from agentturn.teams import Sequential
from agentturn.testing import ScriptedModel, call, reply
from tests.compatibility import cast
from tests.compatibility.cast import use
from tests.compatibility.paths import second_release, third_release
from tests.compatibility.saved import PARKED, name_of, read
from tests.replay.cast import above, decided, desk, pay, refund_tool, script, ship_tool
from tests.support.site import pending

QUICKLY = Retry(retries=1, initial_seconds=0)
EDIT = ("approve", {"arguments": {"amount": 40}})


async def assert_no_difference(cases, agents, tmp_path):
    for number, case in enumerate(cases):
        case.save(tmp_path / f"{number}.json")
        assert Case.load(tmp_path / f"{number}.json") == case
    report = await replay(cases, *agents)
    assert report.differences == [], report
    assert report.rulings.before == report.rulings.after
    assert report.usage.model_calls == 0
    return report


def task(name, agent, *depends_on):
    return {"id": name, "title": name, "agent": agent, "depends_on": list(depends_on)}


async def test_children_plans_teams_forms_edits_and_cut_windows(site, tmp_path):
    turns = await site.host(*cast.AGENTS)
    cast.tries.clear()
    refund = [use("refund", amount=100)]
    plan = [task("a", "echo"), task("b", "cashier", "a"), task("c", "broken")]
    child = [use("middle", input=script([use("helper", input=script(refund))]))]
    scenarios = [
        ("desk", script([use("look"), use("glance")], refund), EDIT),
        ("desk", script(refund), "reject"),
        ("desk", script([use("nothing"), use("refund", amount="much")])),
        ("desk", script([use("ship")]), ("submit", {"values": {"city": "Oslo"}})),
        (
            "desk",
            script([use("ask_user", question="Why?")]),
            ("submit", {"values": {"text": "So"}}),
        ),
        ("desk", script([use("finish"), use("look")])),
        ("desk", script([use("hurry")])),
        ("desk", script("empty")),
        ("desk", script("overloaded")),
        ("desk", script("fatal")),
        ("desk", script(child), "approve"),
        ("planner", script([use("create_plan", goal="Pay", tasks=plan[:2])]), "approve"),
        ("planner", script([use("create_plan", goal="Fail", tasks=plan[2:])])),
        ("reader", "Read on."),
        ("office", "Pay.", EDIT),
        ("panel", "Agree."),
    ]
    cases = await asyncio.gather(
        *(decided(turns, text, *said, agent=agent) for agent, text, *said in scenarios)
    )
    report = await assert_no_difference(cases, cast.AGENTS, tmp_path)

    assert [len(case.turns) for case in cases[10:]] == [3, 3, 2, 1, 4, 3]
    assert any(record.cut for record in cases[13].turns[0].records)
    assert (len(report.replayed), report.not_replayed) == (26, {})
    assert (report.rulings.after.asked, report.rulings.after.invalid) == (6, 2)

    def hide(text):
        return "".join("#" if c.isdigit() else c for c in text).upper()

    shown = [cases[0], *cases[10:]]
    hidden = [await turns.export(case.turn_id, redact=hide) for case in shown]
    assert "Refunded" not in "".join(case.to_json() for case in hidden)
    assert [d for d in (await replay(hidden, *cast.AGENTS)).differences if d.kind == "error"] == []


async def test_form_parameters_steering_forks_and_conversations(site, tmp_path):
    seen = []

    @tool
    async def count(ctx: ToolContext) -> str:
        ctx.state["count"] = ctx.state.get("count", 0) + 1
        return "Counted."

    async def policy(ctx, call):
        past = [message.text for message in await ctx.history()]
        facts = (ctx.turn_id, ctx.step, ctx.state, ctx.usage, ctx.scope, ctx.metadata, past)
        seen.append((ctx.is_replay, repr(facts)))
        return Deny("Too much.") if call.arguments["amount"] > 900 else above(50)(ctx, call)

    agent = desk(refund_tool(policy), ship_tool(), count, middleware=[LoopGuard()])
    turns, ship, counting = await site.host(agent), script([["ship", {}]]), [["count", {}]]
    oslo, rome = (("submit", {"values": {"city": city}}) for city in ("Oslo", "Rome"))
    chat = {"conversation_id": "chat", "scope": "acme", "metadata": {"tier": 1}}
    cases = [
        await decided(turns, ship, oslo, "approve"),
        await decided(turns, ship, rome),
        await decided(turns, ship, "reject"),
        await decided(turns, script(counting, pay(5), counting, pay(999)), **chat),
        await decided(turns, script(pay(100)), EDIT, **chat),
    ]
    fork = await turns.fork(cases[3].turn_id, step=1)
    await fork.result()
    steered = await turns.start("desk", script(pay(100)))
    await pending(steered)
    await steered.send(script(counting, pay(7)), by="ada", interrupt=True)
    await steered.result()
    cancelled = await turns.start("desk", script(pay(100)))
    await pending(cancelled)
    still_open = await turns.export(cancelled.id)
    await cancelled.cancel()
    await cancelled.result()
    cases += [await turns.export(each.id) for each in (fork, steered, cancelled)]
    report = await assert_no_difference([*cases, still_open], [agent], tmp_path)

    assert [case.turns[0].records[0].step.calls[0].ruling for case in cases[:3]] == [
        "asked",
        "allowed",
        "form",
    ]
    assert report.rulings.after.denied == 2
    live, replayed = ({facts for was, facts in seen if was == flag} for flag in (False, True))
    assert replayed == live


async def test_middleware_repairs_and_a_supervised_team(site, tmp_path):
    class Verdict(BaseModel):
        fine: bool

    def sign(ctx, given):
        return replace(given, message=AssistantMessage(content=given.message.text + " Yours, Al"))

    def guard(ctx, given):
        raise StopTurn("Rude.", code="guardrail")

    def agent(name, *replies, **options):
        return Agent(name=name, model=ScriptedModel(*replies), **options)

    inner = Team(name="inner", members=[agent("writer", "Text.")], protocol=Sequential())
    agents = [
        agent("signed", "Hello.", middleware=[Hooks(after_model=sign)]),
        agent("guarded", "Hello.", middleware=[Hooks(after_model=guard)]),
        agent("typed", "Yes.", reply("{", finish="truncated"), '{"fine": true}', output=Verdict),
        agent("hopeless", "Yes.", output=Verdict, policy=Policy(max_repairs=0)),
        agent("thorough", "Hm.", call("done", message="Finished."), require_done=True),
        agent("long", "word " * 20_000),
        agent("strict", call("nothing"), policy=Policy(on_tool_error="fail_turn")),
        agent("cut_off", tools=[Resolver(lambda ctx: 1 / 0)], policy=Policy(model_retry=QUICKLY)),
        Team(
            name="led",
            members=[inner],
            model=ScriptedModel(
                '{"assignments": [{"member": "inner", "task": "Write."}], "answer": null}',
                '{"assignments": [], "answer": "Over."}',
            ),
        ),
    ]
    turns = await site.host(*agents)
    cases = await asyncio.gather(*(decided(turns, "Go.", agent=each.name) for each in agents))
    await assert_no_difference(cases, agents, tmp_path)
    statuses = [case.turns[0].status for case in cases]
    assert [n for n, status in enumerate(statuses) if status != "completed"] == [1, 3, 6, 7]
    assert len(cases[-1].turns) == 3


@pytest.mark.parametrize("file", PARKED, ids=name_of)
async def test_the_turns_of_a_released_journal(file, site, tmp_path):
    with closing(sqlite3.connect(tmp_path / "journal.db")) as database:
        database.executescript("\n".join(read(file)["journal"]))
    journal = Journal(site.url)
    await journal.open(migrate=True)
    await journal.close()
    with closing(sqlite3.connect(tmp_path / "journal.db")) as database:
        roots = database.execute("SELECT id FROM agentturn_v3_turns WHERE parent_id IS NULL")
        turn_ids = [turn_id for (turn_id,) in roots]
    agents = [*cast.AGENTS, *second_release.AGENTS, *third_release.AGENTS]

    cases = [await site.turns.export(turn_id) for turn_id in turn_ids]
    report = await assert_no_difference(cases, agents, tmp_path)
    assert report.rulings.after.asked >= 1
    assert await check(site.turns, *agents) == []
    without = [replace(a, tools=[]) if a is cast.desk else a for a in agents]
    assert "tool_missing" in {problem.code for problem in await check(site.turns, *without)}
