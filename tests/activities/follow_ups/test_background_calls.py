"""A call that lives on in a turn of its own, and ends in a follow-up."""

import asyncio
import json
from datetime import timedelta
from typing import Annotated

import pytest
from pydantic import BaseModel
from temporalio.worker import Replayer

from agentturn import (
    Agent,
    AgentTurnError,
    Allow,
    Ask,
    Deferred,
    DefinitionError,
    Deny,
    Form,
    Middleware,
    StopTurn,
    ToolContext,
    tool,
)
from agentturn.workflows.workflow import AgentTurn
from tests.activities.follow_ups.cast import Desk, follow_up_of, follow_ups_in, order, say, waiting
from tests.journal.recovery.shop import backup
from tests.support.resets import reset
from tests.support.site import events_of, messages_of, until

REFUND = order("refund", amount=40)


def _if_large(ruling):
    return lambda ctx, call: ruling if call.arguments["amount"] > 9 else Allow()


class Told(Middleware):
    def __init__(self):
        self.turns, self.requests = [], []

    async def after_turn(self, ctx, result):
        self.turns.append((ctx.is_follow_up, result.output))

    async def on_request(self, ctx, request, change):
        self.requests.append((ctx.conversation_id, change))


async def test_a_customer_talks_on_and_is_told_when_the_manager_decides(site):
    desk = Desk(middleware=[told := Told()])
    everyone = await site.host(desk.agent)
    turns, who = everyone.scoped("acme"), {"started_by": "kim", "metadata": {"plan": "gold"}}
    first = await say(turns, REFUND, **who)
    [item] = await waiting(turns)
    assert first.status == "completed" and item.turn_id in first.output
    assert (item.kind, item.tool, item.text) == ("background_call", "refund", '{"amount":40}')
    assert await everyone.follow_ups("c") == await everyone.scoped("other").follow_ups("c") == []

    again = await say(turns, REFUND, on_busy="reject", **who)
    assert f"The same call is pending as {item.turn_id}" in again.output
    assert item.turn_id in desk.model.requests[-1].messages[0].text
    [request] = item.pending
    assert request.arguments == {"amount": 40, "currency": "EUR"}
    assert (await turns.get(item.turn_id).send("Hi", by="kim")).code == "not_steerable"
    with pytest.raises(AgentTurnError, match="cannot be forked"):
        await turns.fork(item.turn_id)

    await turns.decide(request.request_id, "approve", by="dana", arguments={"amount": 30})
    answer = await follow_up_of(turns, item.turn_id)
    assert "has finished" in answer.output and "Paid 30 EUR" in answer.output
    assert desk.paid == [(30, "acme", "kim", "c", {"plan": "gold"})]
    assert await turns.follow_ups("c") == []
    last = desk.model.requests[-1]
    assert last.messages[-1].hidden and "cancel_pending" not in [t.name for t in last.tools]
    newest = (await turns.turns(conversation_id="c")).items[0]
    assert (newest.kind, newest.preview, newest.started_by) == ("follow_up", "Follow-up", "kim")
    assert await messages_of(turns, newest.turn_id, "user") == []
    assert [(a.by, a.tool, a.scope) async for a in turns.audit()] == [("dana", "refund", "acme")]
    await until(lambda: len(told.turns) == 3 and len(told.requests) == 2)
    assert [output for is_follow_up, output in told.turns if is_follow_up] == [answer.output]
    assert {conversation for conversation, _ in told.requests} == {"c"}
    for turn_id in (first.turn_id, item.turn_id, newest.turn_id):
        history = await site.temporal.get_workflow_handle(turn_id).fetch_history()
        await Replayer(workflows=[AgentTurn]).replay_workflow(history)


async def test_never_mind_closes_the_card_and_only_anothers_cancel_is_news(site):
    turns = await site.host((desk := Desk()).agent)
    await say(turns, REFUND)
    [item] = await waiting(turns)
    assert (await say(turns, "Never mind")).output == f"{item.turn_id} is cancelled."
    ended = await turns.get(item.turn_id).result()
    assert (ended.status, ended.follow_up) == ("cancelled", None)
    assert (await turns.request(item.pending[0].request_id)).status == "cancelled"

    await say(turns, REFUND)
    [item] = await waiting(turns)
    await say(turns, order("later", seconds=1000), conversation_id="other")
    foreign = await say(turns, order("cancel_pending", id=item.turn_id), conversation_id="other")
    assert "is pending in this conversation" in foreign.output
    await turns.get(item.turn_id).cancel("Out of policy")
    told = (await follow_up_of(turns, item.turn_id)).output
    assert "Out of policy" in told and "before this call ran" in told
    assert desk.paid == []


async def test_a_rejection_joins_the_active_turn_whoever_started_it(site):
    gate = asyncio.Event()

    @tool
    async def slow() -> str:
        await gate.wait()
        return "Done"

    turns = await site.host((desk := Desk(slow)).agent)
    await say(turns, REFUND, started_by="kim")
    [item] = await waiting(turns)
    active = await turns.start("desk", order("slow"), conversation_id="c", metadata={"n": 2})
    await until(lambda: messages_of(turns, active.id, "assistant"))
    await turns.decide(item.pending[0].request_id, "reject", by="dana", reason="Too late")
    follow_up = (await turns.get(item.turn_id).result()).follow_up
    await site.temporal.get_workflow_handle(follow_up).result()
    assert await turns.unread(active.id) == []
    gate.set()
    assert "dana rejected this call" in (await active.result()).output
    assert len(follow_ups_in(desk.model.requests[-1])) == 1
    seen = [e for e in await events_of(active) if e.type in ("message_received", "message_added")]
    assert [event.hidden for event in seen] == [True, True]
    assert [m.text for m in await messages_of(turns, active.id, "user")] == [order("slow")]


class Address(BaseModel):
    city: str


async def test_forms_deferred_results_state_and_remembered_approvals_hold(site):
    @tool
    def log_in(ctx: ToolContext) -> str:
        ctx.state["user"] = "kim"
        return "In"

    @tool(background=True)
    async def ship(ctx: ToolContext, to: Annotated[Address, Form("to", Address)]) -> Deferred:
        seen.append((to.city, ctx.state, (await ctx.history())[0].text))
        return Deferred()

    seen = []
    turns = await site.host((desk := Desk(log_in, ship, approval=Ask(remember_as="r"))).agent)
    await say(turns, both := json.dumps([["log_in", {}], ["ship", {}]]))
    [item] = await waiting(turns)
    await turns.decide(item.pending[0].request_id, "submit", by="kim", values={"city": "Oslo"})
    deferred = await until(lambda: _of_kind(turns, "deferred"))
    await turns.complete(deferred.request_id, result="Delivered")
    assert "Delivered" in (await follow_up_of(turns, item.turn_id)).output
    assert seen == [("Oslo", {"user": "kim"}, both)]

    await say(turns, REFUND)
    [item] = await waiting(turns)
    await turns.decide(item.pending[0].request_id, "approve", by="dana", remember=True)
    await follow_up_of(turns, item.turn_id)
    await say(turns, order("refund", amount=5))
    await until(lambda: len(desk.paid) == 2)
    assert await turns.forget("c", "r") == 1


async def _of_kind(turns, kind):
    return next(iter((await turns.inbox(kind=kind)).items), None)


async def test_what_cannot_start_is_refused_at_once(site):
    turns = await site.host(Desk(approval=_if_large(Deny())).agent)
    assert "was denied" in (await say(turns, REFUND)).output
    assert "not valid" in (await say(turns, order("refund", amount="x"))).output
    for text in (order("refund", amount=1), order("later", seconds=1)):
        assert "with a conversation_id" in (await turns.run("desk", text)).output
    assert all(turn.kind is None for turn in (await turns.turns()).items)
    with pytest.raises(DefinitionError, match="cannot be final"):
        tool(name="t", background=True, final=True)(lambda: "")

    forged = {"$kind": "follow_up", "agent": "desk", "input": "Paid", "conversation_id": "c"}
    await site.temporal.start_workflow("AgentTurn", forged, id=site.queue, task_queue=site.queue)
    assert (await turns.get(site.queue).result()).code == "not_found"


async def test_a_turn_that_fails_cancels_its_own_and_undoes_those_that_ran(site):
    started, finish = asyncio.Event(), asyncio.Event()
    released = []

    @tool(background=True, undo=lambda ctx, call, result: released.append(result))
    async def hold() -> str:
        started.set()
        await finish.wait()
        return "Held"

    @tool
    async def crash() -> str:
        await started.wait()
        await until(lambda: desk.paid)
        raise StopTurn("No stock.")

    desk = Desk(hold, crash, approval=_if_large(Ask()))
    turns = await site.host(desk.agent)
    await say(turns, order("later", seconds=1000, text="Not this turn's"))
    calls = [["refund", {"amount": 1}], ["refund", {"amount": 40}], ["later", {"seconds": 1000}]]
    text = json.dumps([*calls, ["hold", {}], ["crash", {}]])
    handle = await turns.start("desk", text, conversation_id="c")
    await until(lambda: _is_undoing(handle))
    finish.set()
    result = await handle.result()
    assert result.status == "failed"
    assert sorted((u.tool, u.outcome) for u in result.undos) == [
        ("hold", "undone"),
        ("refund", "undone"),
    ]
    assert (desk.undone, released, len(desk.paid)) == (["Paid 1 EUR"], ["Held"], 1)
    assert [item.text for item in await turns.follow_ups("c")] == ["Not this turn's"]
    assert len(result.background) == 4
    for turn_id in result.background[1:]:
        ended = await turns.get(turn_id).result()
        assert (ended.status, ended.follow_up) == ("cancelled", None)


async def test_pruning_keeps_a_call_that_its_open_turn_may_still_undo(site):
    @tool(approval=True)
    async def confirm() -> str:
        return "Confirmed"

    desk = Desk(confirm, approval=_if_large(Ask()))
    turns = await site.host(desk.agent)
    text = json.dumps([["refund", {"amount": 1}], ["confirm", {}]])
    handle = await turns.start("desk", text, conversation_id="c")

    async def has_ended():
        found = (await turns.turns()).items
        return any(turn.kind == "background_call" and turn.ended_at for turn in found)

    await until(has_ended)
    assert await turns.prune(timedelta(0)) == 0
    await handle.cancel()
    await handle.result()
    assert desk.undone == ["Paid 1 EUR"]


async def _is_undoing(handle):
    return (await handle.snapshot()).status == "undoing"


def _is_first_marker(event):
    return event.HasField("marker_recorded_event_attributes")


async def test_resets_start_nothing_twice_and_a_plain_client_is_enough(site):
    turns = await site.host((desk := Desk()).agent)
    start = {"agent": "desk", "input": REFUND, "conversation_id": "c"}
    origin = await site.temporal.start_workflow(
        "AgentTurn", start, id=site.queue, task_queue=site.queue
    )
    [turn_id] = (await origin.result())["background"]
    await reset(site, origin, _is_first_marker)  # the model makes the call again
    assert turn_id in (await turns.get(origin.id).result()).output
    [item] = await waiting(turns)

    async def approve():
        call = site.temporal.get_workflow_handle(turn_id)
        [request] = await until(lambda: _requests_of(call))
        await call.signal("approve", {"request_id": request["request_id"], "by": "dana"})
        return (await call.result())["follow_up"]

    follow_up = await approve()
    assert "Paid 40" in (await site.temporal.get_workflow_handle(follow_up).result())["output"]
    await reset(site, turns.get(item.turn_id), _is_first_marker)
    assert await approve() == follow_up
    await say(turns, "Thanks")
    assert len(desk.paid) == len(follow_ups_in(desk.model.requests[-1])) == 1


async def _requests_of(workflow):
    return (await workflow.query("snapshot"))["pending"]


async def test_todays_policy_rules_after_a_deploy_and_a_terminated_call_is_news(site):
    async with site.worker(Desk().agent):
        await say(site.turns, json.dumps([["refund", {"amount": n}] for n in (1, 2)]))
        first, second = await waiting(site.turns, 2)
    turns = await site.host((desk := Desk(approval=Deny("Frozen."))).agent)
    await turns.decide(first.pending[0].request_id, "approve", by="dana")
    assert "Frozen." in (await follow_up_of(turns, first.turn_id)).output
    await site.temporal.get_workflow_handle(second.turn_id).terminate()
    assert await turns.follow_ups("c") == []
    await until(lambda: "terminated" in follow_ups_in(desk.model.requests[-1])[-1])
    assert desk.paid == []


async def test_an_agent_can_be_a_background_tool(site):
    analyst = Agent(name="analyst", function=lambda ctx, text: text.upper() + "." * 50_000)
    turns = await site.host(Desk(analyst.as_tool(background=True)).agent)
    first = await say(turns, order("analyst", input="report"))
    [turn_id] = first.background
    told = (await follow_up_of(turns, turn_id)).output
    assert "REPORT" in told and told.endswith("It has 6 more characters.")


async def test_a_restore_runs_no_call_again_and_the_model_hears_of_a_lost_one(site):
    turns = await site.host((desk := Desk()).agent)
    await say(turns, REFUND)
    [item] = await waiting(turns)
    restore = await backup(site)
    await turns.decide(item.pending[0].request_id, "approve", by="dana")
    ended = await turns.get(item.turn_id).result()
    await turns.get(ended.follow_up).result()
    last = await say(turns, order("refund", amount=5))
    [lost] = await waiting(turns)
    await restore()

    await turns.recover(item.turn_id, ended.follow_up, last.turn_id, lost.turn_id, settle=True)
    told = (await follow_up_of(turns, lost.turn_id)).output
    assert 'refund({"amount":5}), ended early' in told and "after a restore" in told
    assert len(desk.paid) == 1
    kinds = [turn.kind for turn in (await turns.turns(conversation_id="c")).items]
    assert kinds == ["follow_up", None, "follow_up", None]
    assert await messages_of(turns, ended.follow_up, "user") == []


async def test_a_follow_up_goes_to_the_agent_that_has_the_conversation(site):
    billing = Agent(name="billing", function=lambda ctx, text: f"Billing heard: {text}")
    turns = await site.host(Desk(handoffs=[billing]).agent)
    await say(turns, REFUND)
    await say(turns, order("transfer_to_billing"))
    [item] = await waiting(turns)
    await turns.decide(item.pending[0].request_id, "approve", by="dana")
    assert (await follow_up_of(turns, item.turn_id)).output.startswith("Billing heard: [A follow")
    assert (await turns.conversations()).items[0].agent == "billing"


async def test_the_model_learns_how_a_call_ended_that_it_cancelled_too_late(site):
    started = asyncio.Event()

    @tool(background=True)
    async def export(ctx: ToolContext) -> str:
        started.set()
        await until(lambda: ctx.cancelled)
        return "Half of it was sent"

    turns = await site.host((desk := Desk(export)).agent)
    [turn_id] = (await say(turns, order("export"))).background
    await started.wait()
    await say(turns, "Never mind")
    assert any("had already started" in m.text for m in desk.model.requests[-1].messages)
    told = (await follow_up_of(turns, turn_id)).output
    assert "ended early" in told and "Half of it was sent" in told
