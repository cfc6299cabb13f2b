"""Tenants that share a deployment, on each database."""

import asyncio
import inspect
import re
import threading
from collections import defaultdict
from datetime import timedelta

import pytest
from sqlalchemy import select
from temporalio.service import RPCError, RPCStatusCode

from agentturn import Agent, AgentTurnError, ChatMemory, ToolContext, TurnClient, TurnHandle, tool
from agentturn.contract.internal import ids
from agentturn.journal.db import tables
from agentturn.journal.retention import erasure
from agentturn.testing import ScriptedModel, call
from tests.compatibility.paths.driving import reset_to
from tests.support.databases import site_url  # noqa: F401
from tests.support.site import events_of, pending, until
from tests.workflows.children.cast import above, following
from tests.workflows.children.flows import Once


@tool(approval=True)
def whose(ctx: ToolContext) -> str:
    return f"{ctx.scope} {ctx.started_by}"


SHOP = above("shop", Agent(name="clerk", model=following(call("whose")), tools=[whose]))


async def outcome(attempt, *ids):
    """What a call gives or raises, without the ids that it was given."""
    try:
        said = repr(await attempt())
    except AgentTurnError as error:
        said = f"{error.code}: {error}"
    for name in ids:
        said = said.replace(name, "ID")
    return re.sub(r"'\S+-later'", "ID", said)


def every_method(turns, turn, request, message, conversation):
    handle = turns.get(turn)
    return {
        "TurnClient.get": lambda: turns.get(turn).snapshot(),
        "TurnClient.inbox": lambda: turns.inbox(status=None, root_id=turn),
        "TurnClient.request": lambda: turns.request(request),
        "TurnClient.complete": lambda: turns.complete(ids.deferred(ids.call_of(request)), result=1),
        "TurnClient.decide": lambda: turns.decide(request, "approve", by="eve"),
        "TurnClient.request_or_hold": lambda: turns.request_or_hold(
            request, "approve", by="eve", roles=None
        ),
        "TurnClient.for_polling": lambda: turns.for_polling(1).tree(turn),
        "TurnClient.overview": lambda: turns.overview(turn),
        "TurnClient.message_details": lambda: turns.message_details(message),
        "TurnClient.authors": lambda: turns.authors(turn),
        "TurnClient.model_request": lambda: turns.model_request(turn, 1),
        "TurnClient.unread": lambda: turns.unread(turn),
        "TurnClient.has_conversation": lambda: turns.has_conversation(conversation),
        "TurnClient.turns": lambda: turns.turns(conversation_id=conversation),
        "TurnClient.fork": lambda: turns.fork(turn),
        "TurnClient.tree": lambda: turns.tree(turn),
        "TurnClient.export": lambda: turns.export(turn),
        "TurnClient.trace": lambda: turns.trace(turn),
        "TurnClient.timeline": lambda: turns.timeline(turn_id=turn),
        "TurnClient.message": lambda: turns.message(message),
        "TurnClient.delete_conversation": lambda: turns.delete_conversation(conversation),
        "TurnClient.erase": lambda: turns.erase(conversation),
        "TurnClient.forget": lambda: turns.forget(conversation, "key"),
        "TurnClient.follow_ups": lambda: turns.follow_ups(conversation),
        "TurnHandle.result": handle.result,
        "TurnHandle.wait": handle.wait,
        "TurnHandle.snapshot": handle.snapshot,
        "TurnHandle.events": lambda: events_of(handle),
        "TurnHandle.approve": lambda: handle.approve(request, by="eve"),
        "TurnHandle.reject": lambda: handle.reject(request, by="eve"),
        "TurnHandle.submit": lambda: handle.submit(request, {}, by="eve"),
        "TurnHandle.send": lambda: handle.send("Hi", by="eve"),
        "TurnHandle.pause": handle.pause,
        "TurnHandle.resume": handle.resume,
        "TurnHandle.step": handle.step,
        "TurnHandle.cancel": handle.cancel,
    }


def every_sweep(turns):
    """The methods that name nothing, and so cover the whole scope."""
    return {
        "TurnClient.inbox": lambda: turns.inbox(status=None),
        "TurnClient.turns": turns.turns,
        "TurnClient.audit": lambda: anext(turns.audit(), None),
        "TurnClient.unopened": turns.unopened,
        "TurnClient.scopes": turns.scopes,
        "TurnClient.usage": turns.usage,
        "TurnClient.stored": turns.stored,
        "TurnClient.conversations": turns.conversations,
        "TurnClient.erase": turns.erase,
        "TurnClient.prune": lambda: turns.prune(timedelta(0)),
    }


NOT_WALKED = {
    *("TurnClient.upload", "TurnClient.read_file"),  # tests/files has their scopes
    *("TurnClient.start", "TurnClient.run", "TurnClient.scoped"),  # they name no turn that exists
    *("TurnClient.agents", "TurnClient.hosted_agents", "TurnClient.workers_keep_up"),  # unscoped
    "TurnClient.recover",  # a scoped client refuses it
}


def test_every_public_method_is_walked():
    public = {
        f"{kind.__name__}.{name}"
        for kind in (TurnClient, TurnHandle)
        for name, _ in inspect.getmembers(kind, callable)
        if not name.startswith("_")
    }
    turns = TurnClient(type("Unused", (), {"get_workflow_handle": id})(), database_url="unused")

    assert public == {*every_method(turns, *"abcd"), *every_sweep(turns), *NOT_WALKED}


async def test_to_another_tenant_a_turn_does_not_exist(site):
    turns = await site.host(SHOP)
    acme, eve = turns.scoped("acme"), turns.scoped("acme-2")
    nothing = {name: await outcome(attempt) for name, attempt in every_sweep(eve).items()}
    handle = await acme.scoped("acme/7").start(SHOP, "Hi", conversation_id="main", started_by="al")
    [request] = await pending(handle)
    [root, child] = await acme.tree(handle.id)

    async def walk():
        missing = ("no-turn", "no-request", "no-message", "no-conversation")
        for turn in (root, child):
            real = (turn.turn_id, request.request_id, turn.input_id, "main")
            absent = every_method(eve, *missing)
            for name, attempt in every_method(eve, *real).items():
                assert await outcome(attempt, *real) == await outcome(absent[name], *missing), name
        assert {n: await outcome(attempt) for n, attempt in every_sweep(eve).items()} == nothing

    await walk()
    own = await eve.start(SHOP, "Hi", paused=True, turn_id=f"{handle.id}-eve")
    await until(lambda: has_turns(eve, 1))
    stolen = await outcome(lambda: own.approve(request, by="eve"))
    assert stolen == f"not_found: There is no turn {child.turn_id}."
    assert (await own.approve(request.request_id, by="eve")).code == "unknown_request"
    await eve.erase()

    assert (await acme.decide(request.request_id, "approve", by="bo")).outcome == "accepted"
    assert (await acme.get(handle.id).result()).output == "acme/7 al"
    await walk()
    assert [(r.scope, r.started_by) for r in await acme.tree(handle.id)] == [("acme/7", "al")] * 2
    [record] = (await acme.inbox(status=None)).items
    [conversation] = (await acme.conversations()).items
    assert (record.scope, conversation.scope, conversation.conversation_id) == (
        "acme/7",
        "acme/7",
        "main",
    )
    assert (await events_of(acme.get(handle.id)))[-1].type == "turn_ended"
    assert await acme.prune(timedelta(0)) == 1


async def test_a_scope_is_text_and_has_its_own_conversations(site):
    turns = await site.host(Agent(name="echo", model=following("One", "Two")))
    scopes = ["acme", "acme/7", "Acme", "acme-2", "acme0", "ac%", "acm_", "acmé", "acme.x/7"]
    for scope in scopes:
        assert (await turns.scoped(scope).run("echo", "Hi", conversation_id="main")).output == "One"

    for scope in scopes:
        seen = {turn.scope for turn in (await turns.scoped(scope).turns()).items}
        assert seen == ({"acme", "acme/7"} if scope == "acme" else {scope})
    for bad in ("", "acme-2", "7", "acme/", "acme//7", "acme/ 7", "acme/\x85", "acme/" + "x" * 251):
        with pytest.raises(AgentTurnError, match="scope"):
            turns.scoped("acme").scoped(bad)
    with pytest.raises(AgentTurnError, match="lies outside"):
        await turns.scoped("acme").start("echo", "Hi", scope="acme-2")
    with pytest.raises(AgentTurnError, match="give a scope or a conversation_id"):
        await turns.erase()


async def test_erasing_leaves_nothing_of_a_customer_and_all_of_a_neighbour(site):
    turns, marker = await site.host(SHOP), "marker-of-ann"
    ann, bob = turns.scoped("acme/ann"), turns.scoped("acme/anna")
    parked = await ann.start(SHOP, marker * 900, conversation_id="main", turn_id=f"{site.queue}'\"")
    neighbour = await bob.start(SHOP, "Hi", conversation_id="main")
    [request], _ = await pending(neighbour), await pending(parked)
    queued = await ann.start(SHOP, marker, conversation_id="main", on_busy="queue")
    await until(lambda: has_turns(ann, 2))
    workflows = [queued.id, *(record.turn_id for record in await ann.tree(parked.id))]

    assert marker in await turns._journal.read(everything)
    erased = await ann.erase()

    assert (erased.turns, erased.terminated, erased.runs) == (3, 3, 3)
    assert marker not in await turns._journal.read(everything)
    assert not any(marker.encode() in f.read_bytes() for f in site.directory.glob("journal.db*"))
    assert (await ann.erase()).turns == 0
    await neighbour.approve(request, by="bo")
    assert (await neighbour.result()).output == "acme/anna None"
    for turn_id in workflows:
        await until(lambda turn_id=turn_id: is_gone(turns, turn_id), 25)


async def test_an_erasure_that_fails_midway_hangs_nobody_and_can_be_repeated(site, monkeypatch):
    turns = await site.host(SHOP)
    ann = turns.scoped("acme/ann")
    await pending(await ann.start("clerk", "Hi", conversation_id="main"))

    def down(*_):
        raise AgentTurnError("The journal is down.")

    with monkeypatch.context() as patch, pytest.raises(AgentTurnError, match="is down"):
        patch.setattr(erasure, "batch", down)
        await ann.erase()

    async with asyncio.timeout(20):
        await turns.inbox()
        assert (await ann.run("clerk", "Hi", conversation_id="main")).code == "conversation_busy"
    assert (await ann.erase(" main ")).turns == 2  # as a start does, it ignores outer spaces


async def test_erasing_after_a_reset_finds_both_runs(site):
    turns = await site.host(SHOP)
    acme = turns.scoped("acme")
    handle = await acme.start("clerk", "marker-of-ann")
    await handle.approve((await pending(handle))[0], by="bo")
    await handle.result()
    first = (await site.temporal.get_workflow_handle(handle.id).describe()).run_id
    await reset_to(site, handle, 0)
    await pending(acme.get(handle.id))

    erased = await acme.erase()
    assert (erased.turns, erased.terminated, erased.runs) == (1, 1, 2)
    assert "marker-of-ann" not in await turns._journal.read(everything)
    await until(lambda: is_deleted(site.temporal.get_workflow_handle(handle.id, run_id=first)), 25)


async def test_a_tool_that_outlives_its_erased_turn_leaves_nothing(site):
    begun, release = threading.Event(), threading.Event()

    @tool
    def slow(ctx: ToolContext) -> str:
        begun.set()
        release.wait(60)
        ctx.state["note"] = "marker-of-ann"
        return "marker-of-ann"

    turns, busy = site.turns, Agent(name="busy", model=following(call("slow")), tools=[slow])
    async with site.worker(SHOP, busy):  # leaving it waits for the tool's activity
        await turns.start(busy, "marker-of-ann", scope="ann")
        await until(begun.is_set)
        assert (await turns.scoped("ann").erase()).terminated == 1
        neighbour = await turns.start("clerk", "Hi", scope="bob")
        [request] = await pending(neighbour)
        release.set()
        await neighbour.approve(request, by="bo")
        assert (await neighbour.result()).output == "bob None"
    assert "marker-of-ann" not in await turns._journal.read(everything)
    assert not any(b"marker-of-ann" in f.read_bytes() for f in site.directory.glob("journal.db*"))


async def test_a_chat_memory_has_a_key_for_each_scope(site):
    saved = defaultdict(list)

    class Lists(ChatMemory):
        async def load(self, conversation_id):
            return saved[conversation_id]

        async def save(self, conversation_id, message_id, message):
            saved[conversation_id].append(message)

    model = ScriptedModel.answering(lambda request: request.messages[0].text)
    turns = await site.host(Agent(name="chat", model=model, memory=Lists()))
    for scope, text, first in (("", "a", "a"), ("acme", "b", "b"), ("acme", "c", "b")):
        assert (await turns.run("chat", text, conversation_id="main", scope=scope)).output == first
    assert list(saved) == ["main", "acme\x1fmain"]


async def test_a_workflow_runs_an_agent_in_a_scope(site):
    turns = await site.host(SHOP, workflows=[Once])

    def once(**options):
        where = {"id": f"{site.queue}-{len(options)}", "task_queue": site.queue}
        return site.temporal.execute_workflow(Once.run, args=["shop", "Hi", options], **where)

    running = asyncio.create_task(once(scope="acme/ann", started_by="ann"))

    async def inbox(scope):
        return (await turns.scoped(scope).inbox()).items

    [request] = await until(lambda: inbox("acme"))
    assert await inbox("acme/bob") == []
    await turns.scoped("acme").decide(request.request_id, "approve", by="bo")
    assert (await running)["output"] == "acme/ann ann"
    refused = await once(scope="acme//ann")
    assert (refused["status"], "scope" in refused["reason"]) == ("failed", True)


def everything(tx):
    rows = [tx.execute(select(table)).all() for table in tables.metadata.tables.values()]
    return repr([list(map(tuple, table)) for table in rows])


async def is_deleted(run):
    try:
        await run.describe()
    except RPCError as error:
        return error.status == RPCStatusCode.NOT_FOUND


async def has_turns(turns, count):
    return len((await turns.turns()).items) == count


async def is_gone(turns, turn_id):
    return (await outcome(turns.get(turn_id).result)).startswith("not_found")


async def test_a_scope_holds_across_runs_and_erasing_finds_them_all(site):
    turns = await site.host(SHOP)
    acme = turns.scoped("acme")
    start = {"agent": "clerk", "input": "Hi", "scope": "acme", "conversation_id": "main"}
    first = await site.temporal.start_workflow(
        "AgentTurn", start, id=site.queue, task_queue=site.queue
    )
    handle = acme.get(first.id)
    await pending(handle)

    async def has_continued():
        await asyncio.gather(*(first.signal("agentturn.wake", {}) for _ in range(50)))
        await first.signal("resume", {})
        return (await first.describe()).run_id != first.first_execution_run_id

    await until(has_continued, 30)
    assert await pending(handle)
    assert await is_gone(turns.scoped("other"), first.id)
    assert (await turns.erase("main")).turns == 0  # the empty scope's own conversation
    erased = await acme.erase("main")
    assert (erased.turns, erased.runs >= 2) == (1, True)
