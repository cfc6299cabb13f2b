"""Tenants that share a deployment, on each database."""

import inspect
from datetime import timedelta

from agentturn import Agent, AgentTurnError, ToolContext, TurnClient, TurnHandle, tool
from agentturn.testing import call
from tests.children.cast import above, following
from tests.support.site import events_of, pending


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
    return said


def every_method(turns, turn, request, message, conversation):
    handle = turns.get(turn)
    return {
        "TurnClient.get": lambda: turns.get(turn).snapshot(),
        "TurnClient.inbox": lambda: turns.inbox(status=None, root_id=turn),
        "TurnClient.request": lambda: turns.request(request),
        "TurnClient.decide": lambda: turns.decide(request, "approve", by="eve"),
        "TurnClient.turns": lambda: turns.turns(conversation_id=conversation),
        "TurnClient.tree": lambda: turns.tree(turn),
        "TurnClient.trace": lambda: turns.trace(turn),
        "TurnClient.timeline": lambda: turns.timeline(turn_id=turn),
        "TurnClient.message": lambda: turns.message(message),
        "TurnClient.delete_conversation": lambda: turns.delete_conversation(conversation),
        "TurnHandle.result": handle.result,
        "TurnHandle.wait": handle.wait,
        "TurnHandle.snapshot": handle.snapshot,
        "TurnHandle.events": lambda: events_of(handle),
        "TurnHandle.approve": lambda: handle.approve(request, by="eve"),
        "TurnHandle.reject": lambda: handle.reject(request, by="eve"),
        "TurnHandle.submit": lambda: handle.submit(request, {}, by="eve"),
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
        "TurnClient.conversations": turns.conversations,
        "TurnClient.prune": lambda: turns.prune(timedelta(0)),
    }


# The first three have their own tests below. Agents belong to no scope.
NOT_WALKED = {"TurnClient.start", "TurnClient.run", "TurnClient.scoped", "TurnClient.agents"}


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
    stolen = await outcome(lambda: own.approve(request, by="eve"))
    assert stolen == f"not_found: There is no turn {child.turn_id}."
    assert (await own.approve(request.request_id, by="eve")).code == "unknown_request"
    await own.cancel()
    await own.result()
    assert await eve.prune(timedelta(0)) <= 1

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
