"""A release leaves turns waiting in every way. It is shut out, and this checkout finishes them."""

import asyncio
import os
import subprocess
from collections import Counter
from functools import partial

import pytest
from sqlalchemy import text

from agentturn.journal.journal import Journal
from tests.compatibility import in_flight
from tests.compatibility.releases import FIRST, SECOND, old_worker, python_of, running
from tests.compatibility.worker import worker
from tests.support.databases import url  # noqa: F401
from tests.support.dumps import journal_bytes
from tests.support.site import Site, events_of, pending, snapshot_where, until

pytestmark = pytest.mark.timeout(600)  # the first run installs the release

PAID = "Refunded 100 of A7."
# For each turn: its agent, the status in which the release leaves it, and parts of its answer.
TURNS = {
    "approval": ("cashier", "waiting_for_approval", ["Refunded 40 of A7."]),
    "conversation": ("writer", "ready", ["Start approval.", "Refunded 40 of A7."]),
    "form": ("shipper", "waiting_for_user", ["Shipped to Oslo."]),
    "child": ("manager", "waiting_for_child", [PAID]),
    "retry": ("throttled", "retry_scheduled", ["At last."]),
    "plan": ("planner", "waiting_for_child", ["Checked.", PAID]),
    "line": ("line", "waiting_for_child", [PAID]),
    "panel": ("panel", "waiting_for_child", ["Checked.", PAID]),
}
UNASKED = ("retry", "conversation")
REPLIES = {"cashier": 21, "checker": 5, "writer": 4, "shipper": 2, "manager": 2, "planner": 2}
EFFECTS = {"look": 7, "refund 100": 4, "refund 40": 1, "refund 7": 1, "ship Oslo": 1}
DECISIONS = {
    "approve": {"by": "omar", "arguments": {"amount": 7}, "comment": "Only the postage."},
    "reject": {"by": "dana", "reason": "Too late."},
}
PAIRS = [(FIRST, "sqlite"), (SECOND, "postgresql")]
if os.environ.get("UPGRADES"):
    PAIRS += [(FIRST, "postgresql"), (SECOND, "sqlite")]


@pytest.fixture
async def site(server, temporal, tmp_path, url, monkeypatch):  # noqa: F811
    monkeypatch.setenv("SITE", str(tmp_path))
    async with Site(temporal, server.address, tmp_path, url) as made:
        yield made


async def leave_waiting(site, name):
    """Uses only Temporal, so that nothing but the release has touched the journal."""
    agent, status, _ = TURNS[name]
    start = {"agent": agent, "input": f"Start {name}."}
    if name in ("approval", "conversation"):
        start |= {"conversation_id": "shared", "on_busy": "queue"}
    turn_id = f"{site.queue}-{name}"
    await site.temporal.start_workflow("AgentTurn", start, id=turn_id, task_queue=site.queue)

    def is_waiting(now):
        assert now.status != "failed", now
        return now.status == status and (now.pending or (name in UNASKED and now.reason))

    handle = site.turns.get(turn_id)
    return handle, await snapshot_where(handle, is_waiting)


async def has_failed_in(site, handle):
    """Whether an activity of the turn has failed for want of the journal's tables."""
    history = await site.temporal.get_workflow_handle(handle.id).fetch_history()
    failures = (event.activity_task_failed_event_attributes.failure for event in history.events)
    return any("agentturn_" in failure.message for failure in failures)


async def migrate(site):
    journal = Journal(site.url)
    await journal.open(migrate=True)
    await journal.close()


async def ended_turns(site, count):
    """In plain SQL, because a client refuses the journal until a new worker has migrated it."""
    journal = Journal(site.url)
    query = text("SELECT count(*) FROM agentturn_turns WHERE status = 'completed'")
    ended = await journal.read(lambda tx: tx.execute(query).scalar())
    await journal.close()
    return ended == count


async def leave_all_waiting(site):
    left = {"approval": await leave_waiting(site, "approval")}  # it takes the conversation
    rest = [name for name in TURNS if name not in left]
    left |= zip(rest, await asyncio.gather(*(leave_waiting(site, n) for n in rest)), strict=True)
    assert [task.status for task in left["plan"][1].plan.tasks] == [
        "completed",
        "running",
        "pending",
    ]
    start = {"agent": "checker", "input": "Check.", "conversation_id": "old"}
    await site.temporal.execute_workflow("AgentTurn", start, id=site.queue, task_queue=site.queue)
    for action in DECISIONS:
        await leave_decided(site, action)
    await until(lambda: ended_turns(site, 4 + len(DECISIONS)))  # four are the checkers
    return left


async def leave_decided(site, action):
    start = {"agent": "cashier", "input": f"Please {action}."}
    start |= {"conversation_id": "old"} if action == "approve" else {}
    turn_id = f"{site.queue}-{action}"
    turn = await site.temporal.start_workflow("AgentTurn", start, id=turn_id, task_queue=site.queue)
    [request] = await pending(site.turns.get(turn_id))
    await turn.signal(action, {"request_id": request.request_id} | DECISIONS[action])
    await turn.result()


async def check_the_past(site):
    """The release's conversation goes on, and the audit has its decisions beside today's."""
    said = (await site.turns.run("writer", "Sum up.", conversation_id="old")).output
    parts = "Check.", "Checked.", "Please approve.", "Refunded 7 of A7.", "Sum up."
    assert sorted(parts, key=said.index) == list(parts)

    audit = [record async for record in site.turns.audit()]
    approved, rejected, *later = sorted(audit, key=lambda record: record.decided_at)
    assert (approved.by, approved.outcome, approved.tool) == ("omar", "approved", "refund")
    assert (approved.arguments, approved.edits) == ({"amount": 100}, {"amount": 7})
    assert approved.comment == "Only the postage."
    assert (rejected.by, rejected.outcome, rejected.reason) == ("dana", "rejected", "Too late.")
    assert Counter(record.by for record in later) == {"maria": 5, "sam": 1}


async def check_shut_out(site, release, left):
    """Gives the release work of each kind after the migration. Returns the turn that it starts."""
    module, piped = "tests.compatibility.old_client", subprocess.PIPE
    async with running(release, module, env=site.env, stdout=piped) as client:
        assert await client.stdout.readline() == b"ready\n"
        await migrate(site)
        before = await journal_bytes(site.url), (site.directory / "done").read_text()
        said, _ = await client.communicate(b"\n")
    assert said.split() == [b"journal_unavailable"] * 2

    (site.directory / "provider-is-back").touch()
    (approval, now), (retry, _) = left["approval"], left["retry"]
    decision = {"request_id": now.pending[0].request_id, "by": "maria", "arguments": {"amount": 40}}
    await site.temporal.get_workflow_handle(approval.id).signal("approve", decision)
    await site.temporal.get_workflow_handle(retry.id).signal("resume", {})
    start, new_id = {"agent": "checker", "input": "Check."}, f"{site.queue}-new"
    new = await site.temporal.start_workflow("AgentTurn", start, id=new_id, task_queue=site.queue)
    for handle in (approval, retry, new):
        await until(partial(has_failed_in, site, handle))
    assert (await journal_bytes(site.url), (site.directory / "done").read_text()) == before
    return site.turns.get(new_id)


@pytest.mark.parametrize(("release", "url"), PAIRS, indirect=["url"])
async def test_a_release_left_running_changes_nothing_and_its_turns_finish(site, release):
    await asyncio.to_thread(python_of, release)
    async with old_worker(in_flight.__name__, site.env, release):
        left = await leave_all_waiting(site)
        new = await check_shut_out(site, release, left)
        inbox = {request.request_id for request in (await site.turns.inbox()).items}
        assert inbox == {r.request_id for _, now in left.values() for r in now.pending}

        async with worker(site.temporal, in_flight, site.env, "checkout"):
            await asyncio.gather(*(answer(*left[name]) for name in TURNS if name != "approval"))
            results = {name: await handle.result() for name, (handle, _) in left.items()}
            assert (await new.result()).output == "Checked."
            await check_the_past(site)

    for name, (_, _, parts) in TURNS.items():
        assert results[name].status == "completed", results[name]
        assert all(part in results[name].output for part in parts), results[name]
        events = await events_of(left[name][0])
        assert [event.cursor for event in events] == list(range(1, len(events) + 1))
        tokens = sum(event.input_tokens for event in events if event.type == "model_completed")
        assert tokens == results[name].usage.input_tokens
    done = Counter((site.directory / "done").read_text().splitlines())
    assert done == REPLIES | EFFECTS | {"throttled": 1}, "Something was lost, or done twice."
    plan = (await left["plan"][0].snapshot()).plan
    assert [task.status for task in plan.tasks] == ["completed"] * 3
    assert (await site.turns.inbox()).items == []
    [report] = await site.turns.usage()
    assert report.model_calls == sum(REPLIES.values()) + 2  # the retry's, and the panel's


async def answer(handle, now):
    for request in now.pending:
        if request.kind == "form":
            outcome = await handle.submit(request, {"city": "Oslo"}, by="sam")
        else:
            outcome = await handle.approve(request, by="maria")
        assert outcome.outcome != "refused", outcome
