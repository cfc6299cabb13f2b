"""The journal is restored from a backup, while Temporal has gone on."""

import asyncio
import json
import sys
from datetime import timedelta

import pytest

from agentturn import Agent, AgentTurnError, Team, tool
from agentturn.contract.internal.encoding import outcome_of
from agentturn.journal.workflow_history import _Reader
from agentturn.teams import Sequential
from agentturn.testing import ScriptedModel, call
from tests.journal.db.test_codecs import Keyring, with_codec
from tests.journal.recovery.shop import asked, backup, calls, clerk, ran, results
from tests.journal.recovery.test_pairing import pair
from tests.support.processes import start_process
from tests.support.site import Site, messages_of, snapshot_where, until

PAY, CONFIRM, LOOK = ("pay", {"amount": 9000}), ("confirm", {}), ("look", {})
MAIL = ("mail", {"to": "ann"})
FORTY = {"amount": 40, "currency": "JPY"}


async def approve(turns, root_id, **fields):
    [request] = await asked(turns, root_id, "approval")
    assert (await turns.decide(request.request_id, "approve", by="maria", **fields)).code is None


async def submit(turns, request, result):
    outcome = await turns.decide(request.request_id, "submit", by="sam", values={"result": result})
    assert outcome.outcome == "accepted"


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
async def test_a_person_is_asked_about_each_call_that_ran_after_the_backup(site, postgres, store):
    if store == "postgresql":
        site.url = await postgres.create_database()
    agent = clerk(LOOK, PAY, MAIL, ("stamp", {}), CONFIRM, LOOK)
    async with with_codec(site, Keyring(7, {7})) as site:
        turns = await site.host(agent)
        turn = await turns.start(agent, "Go.", conversation_id="c")
        await asked(turns, turn.id, "approval")
        restore = await backup(site)
        await approve(turns, turn.id, arguments={"amount": 40})
        await snapshot_where(turn, lambda now: [r.tool for r in now.pending] == ["confirm"])
        await turn.send("Be quick.", by="ann")
        assert await turns.recover() == []
        await restore()

        [affected] = await turns.recover()
        assert (affected.turn_id, affected.problem) == (turn.id, "journal_behind")
        assert calls(affected) == [
            (
                "pay",
                FORTY,
                '[maria edited the arguments before approving: {"amount":40}]\nPaid 40.',
            ),
            ("mail", {"to": "ann"}, "Mailed ann."),
            ("stamp", {}, "Stamped."),
        ]
        assert await turns.recover(settle=True) == [affected]

        paid, mailed, stamped = await asked(turns, turn.id, *["unknown_outcome"] * 3)
        assert (paid.tool, paid.arguments, paid.role) == ("pay", FORTY, "manager")
        assert "Paid 40." in paid.message
        assert await turns.recover() == []
        await submit(turns, paid, "Paid 40.")
        await turns.decide(mailed.request_id, "approve", by="sam")  # run it again
        await submit(turns, stamped, "Stamped.")
        await approve(turns, turn.id)

        result = await turn.result()
        assert result.output == "Look 1. Paid 40. Mailed ann. Stamped. Confirmed. Look 2."
        assert ran == [("pay", 40), ("mail", "ann"), ("stamp",), ("mail", "ann")]
        assert result.usage.model_calls == 8
        assert [m.text for m in await messages_of(turns, turn.id, "user")] == ["Go.", "Be quick."]
        assert await turns.recover() == []


async def test_a_call_that_is_running_at_the_restore_is_asked_about_and_never_run_again(site):
    finish = asyncio.Event()

    @tool(approval=True)
    async def wire(amount: int) -> str:
        ran.append(amount)
        await finish.wait()
        return "Wired."

    agent = clerk(("wire", {"amount": 9000}), more=[wire])
    turns = await site.host(agent)
    turn = await turns.start(agent, "Go.")
    await asked(turns, turn.id, "approval")
    restore = await backup(site)
    await approve(turns, turn.id, arguments={"amount": 40})
    await until(lambda: ran)
    await restore()
    finish.set()
    await snapshot_where(turn, lambda now: "agentturn recover" in (now.reason or ""))

    [affected] = await turns.recover(turn.id, settle=True)

    assert calls(affected) == [("wire", {"amount": 40}, None)]
    [request] = await asked(turns, turn.id, "unknown_outcome")
    await submit(turns, request, "It went through.")
    assert ((await turn.result()).output, ran) == ("It went through.", [40])


@pytest.mark.parametrize("ending", ["completed", "terminated"])
async def test_a_turn_that_ended_after_the_backup_is_never_said_not_to_have_paid(site, ending):
    agent = clerk(PAY) if ending == "completed" else clerk(PAY, CONFIRM)
    turns = await site.host(agent)
    turn = await turns.start(agent, "Go.", conversation_id="c")
    await asked(turns, turn.id, "approval")
    restore = await backup(site)
    await approve(turns, turn.id)
    if ending == "terminated":
        await snapshot_where(turn, lambda now: [r.tool for r in now.pending] == ["confirm"])
        await site.temporal.get_workflow_handle(turn.id).terminate()
    result = await turn.result()
    await restore()

    [record] = (await turns.turns()).items  # a listing ends the turns that were only terminated
    assert (record.result, await results(turns, turn.id)) == (None, [])
    assert (await turns.run(agent, "Go.", conversation_id="c")).code == "conversation_busy"
    [affected] = await turns.recover(settle=True)

    assert calls(affected) == [("pay", {"amount": 9000, "currency": "JPY"}, "Paid 9000.")]
    [record] = await turns.tree(turn.id)
    assert (record.status, record.result.output) == (ending, result.output)
    lost, shown = await results(turns, turn.id)
    assert "has no result" in lost and '"Paid 9000."' in shown
    assert ((await turns.inbox()).items, await turns.recover()) == ([], [])

    await turns.run(agent, "Go.", conversation_id="c")
    assert any("Paid 9000." in m.text for m in agent.model.requests[-1].messages)
    assert ran == [("pay", 9000)]


async def test_turns_that_began_after_the_backup_come_back_in_order_under_new_keys(site):
    quick, slow = clerk(MAIL, name="quick"), clerk(("mail", {"to": "bo"}), CONFIRM, name="slow")
    idle = clerk(name="idle")
    turns = await site.host(quick, slow, idle)
    deleted = await turns.run(idle, "Go.")
    await turns.prune(timedelta(0), audit_older_than=timedelta(0))
    restore = await backup(site)
    acme, chat = turns.scoped("acme"), {"conversation_id": "c", "on_busy": "queue"}
    ended = await acme.run(quick, "Go.", **chat)
    active = await acme.start(slow, "Go.", metadata={"ticket": 7}, **chat)
    await asked(turns, active.id, "approval")
    queued = await acme.start(idle, "Go.", **chat)
    await snapshot_where(queued, lambda now: "Queued" in (now.reason or ""))
    await restore()
    newer = await turns.run(idle, "Go.")  # it takes a lost turn's key

    async def listed():
        return len(found := await turns.recover()) == 3 and found

    assert [a.turn_id for a in await until(listed, 10)] == [ended.turn_id, active.id, queued.id]
    await turns.recover(settle=True)

    [request] = await asked(turns, active.id, "unknown_outcome")
    await submit(turns, request, "Mailed bo.")
    await approve(turns, active.id)
    assert (await active.result()).output == "Mailed bo. Confirmed."
    assert (await queued.result()).status == "completed"
    said = [m.text for m in idle.model.requests[-1].messages if m.role == "assistant" and m.text]
    assert said == ["Mailed ann.", "Mailed bo. Confirmed."]
    assert ran == [("mail", "ann"), ("mail", "bo")]
    records = {record.turn_id: record for record in (await turns.turns()).items}
    assert records.keys() == {ended.turn_id, active.id, queued.id, newer.turn_id}
    assert (records[active.id].scope, records[active.id].metadata) == ("acme", {"ticket": 7})
    assert deleted.turn_id not in records
    assert (await acme.erase()).turns == 3


@pytest.mark.parametrize("child_is_in_backup", [True, False])
async def test_a_childs_calls_are_put_to_a_person_in_its_root(site, child_is_in_backup):
    helper = clerk(MAIL, PAY, CONFIRM, name="helper")

    def lead(request):
        seen = [m.text for m in request.messages if m.role == "tool" and not m.is_error]
        return " ".join(seen) if seen else call("helper", input="Go.")

    boss = Agent(name="boss", model=ScriptedModel.answering(lead), tools=[helper.as_tool()])
    turns = await site.host(boss, helper)
    turn = await turns.start(boss, "Go.", paused=True)
    await turn.wait()
    restore = await backup(site)
    await turn.resume()
    [request] = await asked(turns, turn.id, "approval")
    restore = await backup(site) if child_is_in_backup else restore
    await approve(turns, turn.id)
    await snapshot_where(turn, lambda now: [r.tool for r in now.pending] == ["confirm"])
    await restore()

    [affected] = await turns.recover(settle=True)

    lost = ["pay"] if child_is_in_backup else ["mail", "pay"]
    assert [(c.turn_id, c.tool) for c in affected.calls] == [(request.turn_id, t) for t in lost]
    for unknown in await asked(turns, turn.id, *["unknown_outcome"] * len(lost)):
        assert unknown.actions == ["submit", "reject"]  # the root's agent cannot run them again
        await submit(turns, unknown, {"mail": "Mailed ann.", "pay": "Paid."}[unknown.tool])
    assert (await turn.result()).output == "Mailed ann. Paid."
    assert ran == [("mail", "ann"), ("pay", 9000)]
    assert (await turns.get(request.turn_id).result()).status == "terminated"
    assert all(record.result for record in await turns.tree(turn.id))


async def test_a_turn_that_was_cancelled_while_it_waited_for_recovery_undoes_each_call_once(site):
    agent = clerk(("book", {"room": 1}), PAY, ("book", {"room": 2}), CONFIRM)
    turns = await site.host(agent)
    turn = await turns.start(agent, "Go.")
    await asked(turns, turn.id, "approval")
    restore = await backup(site)
    await approve(turns, turn.id)
    await snapshot_where(turn, lambda now: [r.tool for r in now.pending] == ["confirm"])
    await restore()
    await turn.cancel("Not needed.")

    await turns.recover(settle=True)

    [request] = await asked(turns, turn.id, "unknown_outcome")
    assert (request.tool, request.arguments) == ("book", {"room": 2})
    await submit(turns, request, "Booked.")
    result = await turn.result()
    assert (result.status, result.reason) == ("cancelled", "The turn was cancelled: Not needed.")
    assert ran[3:] == [("cancel_room", 2), ("cancel_room", 1)]


async def test_calls_are_found_in_earlier_runs_and_a_lost_journal_is_rebuilt(site):
    agent = clerk(
        *(("mail", {"to": f"{n}{'x' * 300 * n}"}) for n in range(2)), *[LOOK] * 4, CONFIRM
    )
    async with site.worker(agent, max_history_events=20):
        turn = await site.turns.start(agent, "Go.")
        await asked(site.turns, turn.id, "approval")
    async with Site(site.temporal, site.address, site.directory / "new") as new:
        new.queue = new.turns.task_queue = site.queue
        await pair(new, new.url)

        [affected] = await until(lambda: new.turns.recover(settle=True), 10)

        assert [call.arguments for call in affected.calls] == [{"to": "0"}, None]
        turns = await new.host(agent)
        short, long = await asked(turns, turn.id, *["unknown_outcome"] * 2)
        await submit(turns, short, "Mailed.")
        assert long.arguments.keys() == {"$lost"}  # so it cannot run again on a guess
        await submit(turns, long, "Mailed.")
        await approve(turns, turn.id)
        assert ((await turn.result()).status, len(ran)) == ("completed", 2)


async def test_a_history_without_positions_is_compared_by_its_entries(site, monkeypatch):
    """Those of earlier releases have none."""
    read = _Reader._json

    async def without_position(*arguments):
        return outcome_of(await read(*arguments))

    monkeypatch.setattr(_Reader, "_json", without_position)
    agent = clerk(PAY, CONFIRM)
    turns = await site.host(agent)
    turn = await turns.start(agent, "Go.")
    await asked(turns, turn.id, "approval")
    restore = await backup(site)
    await approve(turns, turn.id)
    await snapshot_where(turn, lambda now: [r.tool for r in now.pending] == ["confirm"])
    assert await turns.recover() == []
    await restore()
    assert [[call.tool for call in turn.calls] for turn in await turns.recover()] == [["pay"]]


async def test_a_queued_turn_is_settled_once_and_then_waits_for_its_place(site):
    agent = clerk(CONFIRM)
    turns = await site.host(agent)
    first = await turns.start(agent, "Go.", conversation_id="c")
    await asked(turns, first.id, "approval")
    restore = await backup(site)
    second = await turns.start(agent, "Go.", conversation_id="c", on_busy="queue")
    await snapshot_where(second, lambda now: "Queued" in (now.reason or ""))
    await restore()

    assert [turn.turn_id for turn in await turns.recover(settle=True)] == [second.id]

    async def is_settled():
        return await turns.recover() == []

    await until(is_settled, 20)
    for turn in (first, second):
        await approve(turns, turn.id)
        assert (await turn.result()).output == "Confirmed."


async def test_a_team_ends_since_going_on_would_repeat_its_members_work(site):
    payer = clerk(PAY, CONFIRM, name="payer")
    team = Team(name="team", members=[payer], protocol=Sequential())
    turns = await site.host(team, payer)
    turn = await turns.start(team, "Go.")
    await asked(turns, turn.id, "approval")
    restore = await backup(site)
    await approve(turns, turn.id)
    await snapshot_where(turn, lambda now: [r.tool for r in now.pending] == ["confirm"])
    await restore()

    [affected] = await turns.recover(settle=True)

    assert [call.tool for call in affected.calls] == ["pay"]
    assert ((await turn.result()).code, ran) == ("restored", [("pay", 9000)])
    assert "Paid 9000." in (await results(turns, turn.id))[-1]


async def test_turns_that_are_at_work_are_not_listed(site):
    helper = clerk(LOOK, MAIL, PAY, LOOK, name="helper")
    model = ScriptedModel.answering(
        lambda r: "Done." if len(r.messages) > 1 else call("helper", input="Go.")
    )
    boss = Agent(name="boss", model=model, tools=[helper.as_tool()])
    turns = await site.host(boss, helper, max_history_events=20)

    async def work(agent):
        turn = await turns.start(agent, "Go.", conversation_id=agent.name)
        await approve(turns, turn.id)
        await turn.result()

    working = asyncio.gather(work(boss), work(helper))
    while not working.done():
        assert await turns.recover() == []
    await working


async def test_the_command_lists_and_then_settles(site):
    agent = clerk(PAY)
    turns = await site.host(agent)
    turn = await turns.start(agent, "Go.")
    await asked(turns, turn.id, "approval")
    restore = await backup(site)
    await approve(turns, turn.id)
    await turn.result()
    await restore()

    async def run(*words):
        command = (sys.executable, "-m", "agentturn", "recover", *words)
        process = await start_process(*command, env=site.env, stdout=asyncio.subprocess.PIPE)
        return (await process.stdout.read()).decode(), await process.wait()

    shown, code = await run()
    assert 'May have run: pay {"amount":9000,"currency":"JPY"}, gave: Paid 9000.' in shown
    assert code == 3
    shown, code = await run(turn.id, "--settle", "--json")
    assert ([item["turn_id"] for item in json.loads(shown)["items"]], code) == ([turn.id], 0)
    assert await turns.recover() == []
    with pytest.raises(AgentTurnError, match="every scope"):
        await turns.scoped("acme").recover()
