import asyncio
import uuid

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from agentturn import Agent, AgentTurnError, Ask, Planning, Team, tool
from agentturn.contract.limits import MAX_COMMAND_BYTES, MAX_UNREAD
from agentturn.events import TextDelta
from agentturn.models import ModelError
from agentturn.teams import Sequential
from agentturn.testing import ScriptedModel, call
from tests.support.resets import accepts_an_update, reset
from tests.support.site import events_of, kill, messages_of, pending, until
from tests.workflows.steering.cast import Gate, echo, said


def desk(*replies, **fields):
    return Agent(name="desk", model=ScriptedModel(*replies), **fields)


async def test_messages_override_an_answer_once_and_in_order(site):
    agent = desk(gate := Gate("Monday it is."), echo)
    turn = await (await site.host(agent)).start(agent, "Book Monday")
    await gate.reached.wait()
    for _ in range(2):
        assert (await turn.send("Friday", by="ann", command_id="1")).outcome == "accepted"
    raw = site.temporal.get_workflow_handle(turn.id)
    for _ in range(2):
        await raw.signal("send", {"input": "Aisle", "by": "ann"})
    assert (await turn.send(["Two", "seats"], by="bob", command_id="1")).outcome == "accepted"
    gate.opened.set()
    assert (await turn.result()).output == "Book Monday | Friday | Aisle | Aisle | Two\nseats"
    kinds = [event.type for event in await events_of(turn)]
    assert [kinds.count(k) for k in ("message_received", "message_added")] == [4, 4]
    assert [e.step for e in await events_of(turn, "step_completed")] == [1, 2]
    roles = [message.role for message in await messages_of(site.turns, turn.id)]
    assert roles == ["user", "assistant", *["user"] * 4, "assistant"]
    assert (await turn.send("Friday", by="ann", command_id="1")).outcome == "accepted"
    assert (await turn.send("Too late", by="ann")).code == "turn_ended"


async def test_a_message_overrides_the_done_tool(site):
    gate = Gate(call("done", message="1"))
    agent = desk(gate, call("done", message="2"), require_done=True)
    turn = await (await site.host(agent)).start(agent, "Go")
    await gate.reached.wait()
    await turn.send("More", by="ann")
    gate.opened.set()
    assert (await turn.result()).output == "2"
    assert said(agent.model.requests[1]) == ["Go", "More"]


@pytest.mark.parametrize("ending", ["max_iterations_reached", "failed", "cancelled", "terminated"])
async def test_a_turn_that_ends_first_keeps_the_message(site, ending):
    agent = desk(gate := Gate(ModelError("No.") if ending == "failed" else "Yes."), echo)
    turns = await site.host(agent)
    turn = await turns.start(agent, "One", conversation_id="c", policy={"max_iterations": 1})
    await gate.reached.wait()
    await turn.send("Two", by="ann")
    if ending == "cancelled":
        await turn.cancel()
    elif ending == "terminated":
        await site.temporal.get_workflow_handle(turn.id).terminate()
    else:
        gate.opened.set()
    assert (await turn.result()).status == ending
    assert (await turns.run(agent, "Three", conversation_id="c")).output == "One | Two | Three"
    gate.opened.set()


async def test_an_interrupt_drops_a_streaming_reply(site):
    gate = Gate()

    async def stream(request):
        request.on_delta(TextDelta(text="Monday"))
        return await gate(request)

    agent = desk(stream, echo)
    turns = await site.host(agent)
    turn = await turns.start(agent, "Monday", streaming=True, policy={"max_iterations": 1})
    async for event in turn.events():
        if event.type == "text_delta":
            break
    await turn.send("Friday", by="ann", interrupt=True)
    assert (await turn.result()).output == "Monday | Friday"
    await gate.dropped.wait()
    kinds = [event.type for event in await events_of(turn)]
    assert kinds.index("message_received") < kinds.index("retracted") < kinds.index("message_added")
    assert kinds.count("step_started") == 1


async def test_an_interrupt_closes_only_the_calls_that_have_not_started(site):
    gate, ran = Gate("Found."), []

    @tool
    async def search() -> str:
        return await gate()

    @tool(approval=True)
    def pay() -> str:
        ran.append("pay")

    @tool
    def mail() -> str:
        ran.append("mail")

    calls = [call("search"), call("pay"), call("pay"), call("mail"), call("ask_user", question="?")]
    agent = desk(calls, echo, tools=[search, pay, mail], ask_user=True)
    turn = await (await site.host(agent)).start(agent, "Go")
    await gate.reached.wait()
    first, second, *_ = await until(lambda: _pending(turn))
    await turn.approve(first, by="maria")
    await turn.send("Stop", by="ann", interrupt=True)
    await pending(turn, 0)
    assert (await turn.approve(second, by="maria")).code == "cancelled"
    gate.opened.set()
    assert (await turn.result()).output == "Go | Stop"
    found, *dropped, _ = agent.model.requests[1].messages[2:]
    assert (found.text, ran, len(dropped)) == ("Found.", [], 4)
    assert all("interrupted the step" in message.text for message in dropped)


@pytest.mark.parametrize("kind", [{}, {"read_only": True}, {"background": True}])
async def test_a_dropped_call_stays_dropped_when_temporal_loses_the_interrupt(site, kind):
    gate, ran = Gate("Found."), []

    @tool
    async def search() -> str:
        return await gate()

    @tool(**kind)
    def mail() -> str:
        ran.append("mail")

    agent = desk([call("search"), call("mail")], echo, echo, tools=[search, mail])
    turn = await (await site.host(agent)).start(agent, "Go", conversation_id="c")
    await gate.reached.wait()
    await turn.send("Stop", by="ann", interrupt=True)
    await until(lambda: messages_of(site.turns, turn.id, "tool"))
    gate.opened.set()
    await turn.result()

    await reset(site, turn, accepts_an_update)

    result = await site.turns.get(turn.id).result()
    assert (result.status, result.background) == ("completed", [])
    dropped, found = await messages_of(site.turns, turn.id, "tool")
    assert (ran, found.text) == ([], "Found.")
    assert "interrupted the step" in dropped.text


async def test_an_interrupt_leaves_a_tool_that_runs_in_its_step_alone(site):
    gate = Gate("Found.")

    @tool(read_only=True, local=True)
    async def search() -> str:
        return await gate()

    agent = desk(call("search"), echo, tools=[search])
    turn = await (await site.host(agent)).start(agent, "Go")
    await gate.reached.wait()
    await turn.send("Stop", by="ann", interrupt=True)
    gate.opened.set()
    result = await turn.result()
    assert (result.output, result.usage.tool_calls) == ("Go | Stop", 1)
    assert agent.model.requests[1].messages[2].text == "Found."
    assert not gate.dropped.is_set()


async def _pending(turn):
    return (await turn.snapshot()).pending


async def test_a_planner_reads_between_tasks_and_children_refuse(site):
    gate = Gate("Flight booked.")
    helper = Agent(name="helper", model=ScriptedModel(gate, echo))
    flight = {"id": "a", "title": "Flight", "agent": "helper"}
    hotel = {"id": "b", "title": "Hotel", "agent": "helper", "depends_on": ["a"]}
    agent = desk(
        call("create_plan", goal="Trip", tasks=[flight, hotel]),
        call("revise_plan", reason="Asked", tasks=[hotel | {"title": "Hostel"}]),
        "Done.",
        planning=Planning(agents=[helper]),
    )
    turns = await site.host(agent)
    turn = await turns.start(agent, "Plan it")
    await gate.reached.wait()
    _, child = await turns.tree(turn.id)
    assert (await turns.get(child.turn_id).send("Hi", by="ann")).code == "not_steerable"
    await turn.send("Cheaper", by="ann", interrupt=True)
    gate.opened.set()
    assert (await turn.result()).output == "Done."
    first, second, _ = agent.model.requests
    assert said(second) == ["Plan it", "Cheaper"]
    assert "revise_plan" not in [spec.name for spec in first.tools]
    assert "Hostel" in helper.model.requests[1].messages[0].text


async def test_refusals(site):
    agent = Agent(name="desk", model=ScriptedModel.answering(echo))
    plain = Agent(name="plain", function=lambda ctx, text: text)
    team = Team(name="team", members=[plain], protocol=Sequential())
    turns = await site.host(agent, plain, team)
    for other in (plain, team):
        turn = await turns.start(other, "Hi", paused=True)
        assert (await turn.send("Hi", by="ann")).code == "not_steerable"
        await turn.cancel()
    turn = await turns.scoped("acme").start(agent, "0", paused=True)
    for other in (turns.scoped("other").get(turn.id), turns.get("nobody")):
        with pytest.raises(AgentTurnError, match="There is no turn"):
            await other.send("Hi", by="eve")
    for text, by in [(" ", "ann"), ("Hi", ""), ("x" * MAX_COMMAND_BYTES, "ann"), ("\ud800", "ann")]:
        assert (await turn.send(text, by=by)).code == "invalid_command"
    raw = site.temporal.get_workflow_handle(turn.id)
    assert "text" in (await raw.execute_update("send", {"text": "Hi", "by": "ann"}))["reason"]
    for number in range(1, MAX_UNREAD + 1):
        await raw.signal("send", {"input": str(number), "by": "ann"})
    # Unlike `send`, a raw update waits however long the worker takes over those signals.
    one_more = await raw.execute_update("send", {"input": "One more", "by": "ann"})
    assert one_more["code"] == "rate_limited"
    await turn.resume()
    assert (await turn.result()).output == " | ".join(map(str, range(MAX_UNREAD + 1)))


async def test_messages_survive_new_runs_without_growing_the_state(site):
    agent = Agent(name="desk", model=ScriptedModel.answering(echo))
    turn = await (await site.host(agent, max_history_events=20)).start(agent, "0", paused=True)
    texts = [str(number) * 5000 for number in range(1, 9)]
    for text in texts:
        assert (await turn.send(text, by="ann")).outcome == "accepted"
    await turn.resume()
    assert (await turn.result()).output == " | ".join(["0", *texts])
    first, *_ = (await site.temporal.get_workflow_handle(turn.id).fetch_history()).events
    started = first.workflow_execution_started_event_attributes
    assert started.continued_execution_run_id
    assert len(started.input.payloads[0].data) < 1500


async def test_messages_survive_a_killed_worker_and_a_reset(site):
    worker = await site.spawn("tests.workflows.steering.cast")
    turn = await site.turns.start("desk", "One", conversation_id="c")
    await until((site.directory / "asked").exists)
    raw = site.temporal.get_workflow_handle(turn.id)
    await turn.send("Two", by="ann")
    joining = await site.turns.start("desk", "Three", conversation_id="c", on_busy="steer")
    await site.temporal.get_workflow_handle(joining.id).result()
    await kill(worker)
    await raw.signal("send", {"input": "Four", "by": "ann"})
    await site.host(Agent(name="desk", model=ScriptedModel.answering(echo)))
    assert (await turn.result()).output == "One | Two | Three | Four"

    events = (await raw.fetch_history()).events
    first = next(e for e in events if e.HasField("workflow_task_completed_event_attributes"))
    await site.temporal.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=site.temporal.namespace,
            workflow_execution=WorkflowExecution(workflow_id=turn.id),
            workflow_task_finish_event_id=first.event_id,
            request_id=str(uuid.uuid4()),
        )
    )
    result = await site.turns.get(turn.id).result()
    assert (result.output, result.usage.model_calls) == ("One | Two | Three | Four", 1)


async def test_a_start_joins_only_a_turn_like_itself(site):
    gate = Gate()

    async def answer(request):
        return echo(request) if gate.reached.is_set() else await gate(request)

    agent = Agent(name="desk", model=ScriptedModel.answering(answer))
    other = Agent(name="other", model=ScriptedModel())
    turns = (await site.host(agent, other)).scoped("acme")
    same = {"conversation_id": "c", "on_busy": "steer", "started_by": "ann", "metadata": {"a": 1}}
    active = await turns.start(agent, "One", **same)
    await gate.reached.wait()
    unlike = [
        {"started_by": "bob"},
        {"metadata": {"a": 2}},
        {"variables": {"a": 1}},
        {"policy": {"max_steps": 5}},
        {"history": []},
    ]
    queued = [await turns.start(agent, "Own", **same | change) for change in unlike]
    queued.append(await turns.start(other, "Own", **same))
    await asyncio.gather(*(until(lambda q=q: _is_queued(q)) for q in queued))
    joining = await turns.start(agent, "Two", **same)
    following = asyncio.create_task(events_of(joining))
    raw = await site.temporal.get_workflow_handle(joining.id).result()
    assert (raw["status"], raw["into"]) == ("steered", active.id)
    assert (await joining.send("Three", by="ann")).outcome == "accepted"
    assert (await joining.snapshot()).status == "running"
    for turn in queued:
        await turn.cancel()
        assert (await turn.result()).status == "cancelled"
    gate.opened.set()
    result = await joining.wait()
    assert (result.turn_id, result.output) == (active.id, "One | Two | Three")
    assert await joining.result() == await active.result()
    assert await following == await events_of(active)
    assert [r.turn_id for r in (await turns.turns(status="steered")).items] == [joining.id]
    timeline = (await turns.timeline(conversation_id="c")).items
    assert [item.message.text for item in timeline].count("Two") == 1


async def _is_queued(turn):
    return "Queued behind" in ((await turn.snapshot()).reason or "")


async def test_whoever_steers_cannot_approve_for_a_descendant(site):
    @tool(approval=lambda ctx, call: Ask(allow_starter=False))
    def pay() -> str:
        return "Paid."

    clerk = Agent(name="clerk", model=ScriptedModel(call("pay"), "Paid."), tools=[pay])
    agent = desk(call("clerk", input="Pay"), echo, tools=[clerk.as_tool()])
    turn = await (await site.host(agent, clerk)).start(agent, "Go", started_by="ann")
    [request] = await pending(turn)
    await turn.send("Quickly", by="bob", interrupt=True)
    assert (await turn.approve(request, by="Bob")).code == "own_request"
    assert (await turn.approve(request, by="maria")).outcome == "accepted"
    assert (await turn.result()).output == "Go | Quickly"
