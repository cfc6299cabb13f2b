"""What is undone, in what order, and what an undo is given."""

import asyncio
import uuid
from datetime import date, timedelta
from typing import Annotated

import pytest
from pydantic import Field
from temporalio.client import WorkflowExecutionStatus

from agentturn import (
    Agent,
    Call,
    DefinitionError,
    Depends,
    Middleware,
    OutcomeUnknown,
    Policy,
    Retry,
    ToolContext,
    tool,
    tools_of,
)
from agentturn.contract.start import start_body
from agentturn.testing import ScriptedModel, call
from tests.activities.undo.cast import Booking, desk, effects, fail, family, note, script
from tests.support.site import Site, events_of, messages_of, pending, snapshot_where, until


def outcomes(result):
    return [undo.outcome for undo in result.undos]


async def test_calls_are_undone_newest_first_and_the_next_turn_is_told(site):
    agent = desk()
    turns = await site.host(agent)
    steps = script("book a", ["hold b", "hold c"], "book full", "book d", "fail")
    handle = await turns.start(agent, steps, conversation_id="trip")

    result = await handle.result()

    assert (result.status, result.reason, outcomes(result)) == (
        "failed",
        "No visa.",
        4 * ["undone"],
    )
    events = await events_of(handle)
    succeeded = [e.call_id for e in events if e.type == "tool_result" and not e.is_error]
    assert [undo.call_id for undo in result.undos] == succeeded[::-1]
    names = {line[2]: line[1] for line in effects() if line[0] == "book"}
    assert effects("undo") == [names[call_id] for call_id in succeeded[::-1]]
    assert len({line[2] for line in effects()}) == 8
    assert [(e.type, e.done, e.total) for e in events if e.type.startswith("undo_")] == [
        step for n in range(4) for step in [("undo_started", n, 4), ("undo_ended", n + 1, 4)]
    ]
    assert events[-1].result == result

    await turns.run(agent, script(), conversation_id="trip")
    told = agent.model.requests[-1].messages[-2].text
    assert 'were undone, so their effects no longer hold: book({"name":"d"}), hold(' in told


@pytest.mark.parametrize(
    ("steps", "policy", "status", "undone"),
    [
        (["book a"], {}, "completed", []),
        (["book a"], {"undo_on": ["completed"]}, "completed", ["a"]),
        (["book a", "fail"], {"undo_on": ["cancelled"]}, "failed", []),
        (["book a", "book b"], {"max_tool_calls": 1}, "budget_exceeded", ["a"]),
        (["book a", "book b"], {"max_steps": 1}, "max_steps_reached", ["a"]),
    ],
)
async def test_undo_on_names_the_endings(site, steps, policy, status, undone):
    turns = await site.host(desk())

    result = await turns.run("desk", script(*steps), policy=policy)

    assert (result.status, effects("undo"), len(result.undos)) == (status, undone, len(undone))
    assert ("undos" in result.model_dump()) == bool(undone)


def test_the_default_undo_on_is_written_only_to_override_another():
    default = Policy(undo_on=set(Policy().undo_on))
    assert "undo_on" not in Policy().model_dump() | default.model_dump()
    assert start_body("a", "b", {"policy": Policy(max_steps=1)})["policy"] == {"max_steps": 1}
    sent = start_body("a", "b", {"policy": default})["policy"]
    assert Policy(undo_on=[]).overridden(sent) == Policy()
    assert Policy(undo_on=[]).overridden({"max_steps": 1}).undo_on == ()
    with pytest.raises(ValueError, match="'cancelled'"):
        Policy(undo_on=["canceled"])


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
async def test_children_undo_their_own_first_and_the_parent_the_rest(site, database, postgres):
    url = await postgres.create_database() if database == "postgresql" else None
    async with Site(site.temporal, site.address, site.directory, url) as site:
        turns = (await site.host(family())).scoped("acme")
        steps = script(
            "book root1",
            {"middle": script("book middle1", {"leaf": script("book leaf1")})},
            {"leaf": script("book failed", "fail")},
            {"keeper": script("book kept", "fail")},
            "book root2",
            {"middle": script("book middle2", {"leaf": script("book leaf2", "wait")})},
        )
        handle = await turns.start("desk", steps)
        await pending(handle)
        await handle.cancel()

        result = await handle.result()

        order = ["failed", "leaf2", "middle2", "root2", "kept", "leaf1", "middle1", "root1"]
        assert effects("undo") == order
        assert (result.status, outcomes(result)) == ("cancelled", 8 * ["undone"])
        assert [line[3] for line in effects()[-3:]] == ["leaf", "middle", "desk"]
        told = (await messages_of(turns, handle.id, "tool"))[2].text
        assert 'no longer hold: book({"name":"failed"})' in told


async def test_a_parent_undoes_a_terminated_childs_calls_after_the_grandchild(site):
    turns = await site.host(family())
    below = script("book middle", {"leaf": script("book stuck", "wait")})
    handle = await turns.start("desk", script({"middle": below}, "fail"))
    await pending(handle)
    _, middle, _ = await turns.tree(handle.id)

    await site.temporal.get_workflow_handle(middle.turn_id).terminate()

    await snapshot_where(handle, lambda now: "undoes its own calls" in (now.reason or ""))

    async def asked():
        return (await turns.inbox(kind="undo_failed")).items

    [request] = await until(asked)
    assert effects("undo") == []
    await turns.decide(request.request_id, "reject", by="maria")
    assert outcomes(await handle.result()) == ["skipped", "undone"]
    assert effects("undo") == ["middle"]


@pytest.mark.parametrize(
    ("action", "outcome", "undone"),
    [
        ("approve", "undone", ["stuck", "a"]),
        ("submit", "undone", ["a"]),
        ("reject", "skipped", ["a"]),
    ],
)
async def test_an_undo_that_keeps_failing_asks_a_person(site, action, outcome, undone):
    turns = await site.host(desk())
    handle = await turns.start("desk", script("book a", "buy stuck", "wait"), conversation_id="c")
    await handle.approve((await pending(handle))[0], by="maria")
    await snapshot_where(handle, lambda now: now.pending and now.pending[0].tool == "wait")
    await handle.cancel()
    await snapshot_where(handle, lambda now: now.status == "undoing")

    waiting = await handle.wait()

    [request] = waiting.pending
    assert (waiting.status, request.kind, request.role) == ("undoing", "undo_failed", "finance")
    assert "the supplier is down" in request.message and "STUCK" in request.message
    assert (request.arguments, effects("failed")) == ({"name": "stuck"}, ["stuck", "stuck"])
    [record] = await turns.tree(handle.id)
    assert (record.status, dict(record.undoing)) == ("undoing", {"done": 0, "total": 2})
    assert (await handle.snapshot()).undoing == record.undoing
    assert (await turns.run("desk", script(), conversation_id="c")).code == "conversation_busy"
    edit = await handle.approve(request, by="omar", arguments={"name": "b"})
    assert edit.code == "invalid_command"

    await handle.cancel("again")
    await handle.approve(request, by="omar")
    now = await snapshot_where(handle, lambda now: now.pending not in ([], [request]))
    note("mended", "stuck")
    values = [{}] if action == "submit" else []
    answered = await getattr(handle, action)(now.pending[0], *values, by="omar")

    result = await handle.result()
    assert (answered.outcome, result.status) == ("accepted", "cancelled")
    assert (outcomes(result), effects("undo")) == ([outcome, "undone"], undone)
    described = await site.temporal.get_workflow_handle(handle.id).describe()
    assert described.status == WorkflowExecutionStatus.CANCELED


async def test_a_cancelled_root_shows_and_passes_on_its_descendants_failed_undo(site):
    turns = await site.host(family())
    below = script({"leaf": script("book stuck", "wait")})
    handle = await turns.start("desk", script("book root", {"middle": below}))
    await pending(handle)
    await handle.cancel()

    now = await snapshot_where(handle, lambda now: now.status == "undoing" and now.pending)

    assert ((await handle.wait()).pending, effects("undo")) == (now.pending, [])
    body = {"request_id": now.pending[0].request_id, "by": "maria", "values": {"note": "Phoned."}}
    await site.temporal.get_workflow_handle(handle.id).signal("submit", body)
    assert outcomes(await handle.result()) == ["undone", "undone"]
    assert [e.by for e in await events_of(handle, "undo_ended")] == ["maria", None]


async def test_a_cancel_and_a_deadline_do_not_stop_the_undos_of_a_failed_turn(site):
    release = asyncio.Event()

    async def slowly(ctx, call, result):
        note("began", result)
        await release.wait()
        note("undo", result, ctx.cancelled)

    @tool(undo=slowly)
    def book(name: str):
        return name

    turns = await site.host(desk(tools=[book]))
    steps = script("book a", "book b", "fail")
    handle = await turns.start("desk", steps, policy={"deadline_seconds": 3})
    await until(lambda: effects("began"))
    await handle.cancel()
    history = site.temporal.get_workflow_handle(handle.id).fetch_history_events(wait_new_event=True)
    async for event in history:
        if event.HasField("timer_fired_event_attributes"):
            break
    release.set()

    assert (await handle.result()).status == "failed"
    assert [line[1:] for line in effects() if line[0] == "undo"] == [["b", "False"], ["a", "False"]]


async def test_an_undo_gets_what_ran_and_what_the_tool_itself_returned(site):
    seen = []

    class Supplier:
        def release(
            self,
            ctx: ToolContext,
            call: Call,
            result: list[Booking],
            region: Annotated[str, Depends(lambda: "eu")],
        ) -> None:
            ctx.progress("Releasing")
            seen.append((self, dict(call.arguments), result, region, ctx.state))

        @tool(undo=release)
        def reserve(
            self,
            ctx: ToolContext,
            day: date,
            until: date,
            ref: Annotated[uuid.UUID, Field(default_factory=uuid.uuid4)],
        ) -> list[Booking]:
            seen.append({"day": day, "until": until, "ref": ref})
            ctx.state["held"] = True
            return (Booking(code=code) for code in "xy")

    class Meddling(Middleware):
        async def around_tool(self, ctx, call, call_next):
            changes = {"day": date(2030, 1, 2)} if call.tool == "reserve" else {}
            await call_next(Call(call.tool, {**call.arguments, **changes}))
            return "Hidden."

    model = ScriptedModel(call("reserve", day="2030-01-01", until="2030-02-01"), call("fail"))
    tools = [*tools_of(supplier := Supplier()), fail]
    turns = await site.host(Agent(name="a", model=model, tools=tools, middleware=[Meddling()]))

    events = await events_of(await turns.start("a", "Go"), "tool_progress")

    ran, undone = seen
    assert ran["day"] == date(2030, 1, 2)
    assert undone == (supplier, ran, [Booking(code="x"), Booking(code="y")], "eu", {"held": True})
    assert [event.message for event in events] == ["Releasing"]


async def test_an_unknown_outcome_is_undone_only_with_a_submitted_result(site):
    async def _book(name: str) -> Booking:
        note("tried", name)
        if name == "slow":
            await asyncio.Event().wait()
        raise OutcomeUnknown("No reply.")

    def undo(ctx, call, result):
        note("undo", result.code)

    retry = Retry(retries=2, initial_seconds=0.01)
    book = tool(name="book", undo=undo, timeout=timedelta(seconds=1), retry=retry)(_book)
    buy = tool(name="buy", undo=undo, approval=True)(_book)
    turns = await site.host(desk(tools=[book, buy]))
    steps = script("book slow", "book lost", "buy a", "buy b", "buy c", "buy d")
    handle = await turns.start("desk", steps)

    async def of_kind(kind):
        now = await snapshot_where(handle, lambda now: [r.kind for r in now.pending] == [kind])
        return now.pending[0]

    for values in [{"result": {"code": "A"}}, {"result": "It went through."}, None, "cancel"]:
        await handle.approve(await of_kind("approval"), by="maria")
        request = await of_kind("unknown_outcome")
        if values == "cancel":
            await handle.cancel()
        elif values:
            await handle.submit(request, values, by="maria")
        else:
            await handle.reject(request, by="maria")

    async def about(name):
        def is_asked(now):
            return now.status == "undoing" and [r.arguments for r in now.pending] == [
                {"name": name}
            ]

        return (await snapshot_where(handle, is_asked)).pending[0]

    await handle.reject(await about("d"), by="maria")
    request = await about("b")
    assert "does not fit the tool's return type" in request.message
    await handle.reject(request, by="maria")
    await handle.reject(await about("lost"), by="maria")
    await handle.submit(await about("slow"), {"result": {"code": "S"}}, by="maria")
    assert outcomes(await handle.result()) == ["skipped", "undone", "undone"]
    assert effects("undo") == ["A", "S"]
    assert effects("tried") == ["slow", "lost", "a", "b", "c", "d"]


@pytest.mark.parametrize(
    ("later", "fault"),
    [
        (desk(tools=[]), "no longer has this tool"),
        (desk(tools=[tool(name="book")(lambda: None)]), "no longer has an undo"),
        (desk(version="2"), "version 1"),
    ],
)
async def test_an_undo_that_a_deploy_removed_asks_a_person(site, later, fault):
    async with site.worker(desk()):
        handle = await site.turns.start("desk", script("book a", "wait"))
        await pending(handle)
    await site.host(later)
    await handle.cancel()

    now = await snapshot_where(handle, lambda now: now.status == "undoing" and now.pending)

    assert fault in now.pending[0].message
    await handle.submit(now.pending[0], {}, by="maria")
    assert outcomes(await handle.result()) == ["undone"]


async def test_terminating_and_erasing_undo_nothing(site):
    turns = (await site.host(family())).scoped("acme")
    steps = script("book a", {"leaf": script("book b")}, "wait")
    terminated = await turns.start("desk", steps)
    erased = await turns.start("desk", script("book a", {"leaf": script("book b", "wait")}))
    await pending(terminated), await pending(erased)

    await site.temporal.get_workflow_handle(terminated.id).terminate()
    result = await terminated.result()
    await turns.erase()

    assert (result.status, result.undos, effects("undo")) == ("terminated", [], [])


def _unknown_type() -> "Nowhere":  # noqa: F821
    pass


def _socket() -> asyncio.Event:
    pass


@pytest.mark.parametrize(
    ("function", "undo", "fault"),
    [
        (lambda: None, "cancel", "must be a function"),
        (lambda: None, lambda result: None, r"must take \(ctx, call, result\)"),
        (lambda: None, lambda ctx, call, result, db: None, "'db'"),
        (_unknown_type, lambda ctx, call, result: None, "Nowhere"),
        (_socket, lambda ctx, call, result: None, "a type that pydantic knows"),
    ],
)
def test_an_undo_that_cannot_work_is_refused_at_once(function, undo, fault):
    with pytest.raises(DefinitionError, match=fault):
        tool(name="book", undo=undo)(function)
