"""One agent hands a turn, and with it the conversation, to another."""

from dataclasses import replace

import pytest

from agentturn import (
    Agent,
    AgentTurnPlugin,
    ChatMemory,
    DefinitionError,
    Deny,
    Middleware,
    Person,
    Policy,
    StopTurn,
    Team,
    ToolContext,
    tool,
)
from agentturn.replay import Case, check, replay
from agentturn.teams import Sequential
from agentturn.testing import ScriptedModel, call
from tests.support.resets import accepts_an_update, reset
from tests.support.site import events_of, kill, messages_of, pending, snapshot_where, until
from tests.workflows.handoffs.cast import AGENTS, billing, refund, triage

CHAT = {"conversation_id": "c"}


async def holder(turns):
    [conversation] = (await turns.conversations()).items
    return conversation.first_agent, conversation.agent


async def test_triage_to_billing_to_a_person_and_back_through_a_workers_death(site):
    turns, worker = site.turns, await site.spawn("tests.workflows.handoffs.cast")
    first = await turns.start("triage", "I was charged twice", **CHAT)
    assert (await first.result()).output == "billing: I was charged twice"
    assert await holder(turns) == ("triage", "billing")
    marks = ("step_started", "step_completed", "model_started", "handed_off", "turn_ended")
    assert [(e.agent, e.type) for e in await events_of(first) if e.type in marks] == [
        *(("triage", mark) for mark in ("step_started", "model_started", "step_completed")),
        ("triage", "handed_off"),
        *(("billing", mark) for mark in ("step_started", "model_started", "step_completed")),
        ("billing", "turn_ended"),
    ]
    [record] = await turns.tree(first.id)
    assert (record.agent, record.handed_to) == ("triage", "billing")

    second = await turns.start("triage", "Get me a human", **CHAT)
    [request] = await pending(second)
    await kill(worker)
    request = await turns.request(request.request_id)
    assert (request.kind, request.agent, request.role) == ("reply", "staff", "support")
    assert request.message == "billing has handed over. They ask for a human."
    assert [said["text"] for said in request.arguments["messages"]] == [
        "I was charged twice",
        "billing: I was charged twice",
        "Get me a human",
    ]
    body = {"request_id": request.request_id, "by": "maria", "values": {"text": "Maria here."}}
    await site.temporal.get_workflow_handle(second.id).signal("submit", body)
    await site.host(*AGENTS)
    assert (await second.result()).output == "Maria here."
    reply = (await messages_of(turns, second.id, "assistant"))[-1]
    assert (reply.text, reply.person, reply.by) == ("Maria here.", "staff", "maria")

    third = await turns.start("triage", "Thanks", **CHAT)
    [request] = await pending(third)
    assert await holder(turns) == ("triage", "staff")
    await third.submit(request, {"text": "Bye.", "hand_back": True}, by="maria")
    assert [(e.agent, e.to) for e in await events_of(third, "handed_off")] == [("staff", "billing")]
    assert await holder(turns) == ("triage", "billing")

    assert (await turns.run("triage", "One more", **CHAT)).output == "billing: One more"
    told = [message.text for message in billing.model.requests[-1].messages]
    assert "by a person" in told[told.index("Maria here.") - 1]
    assert (await turns.run("triage", "Something else", **CHAT)).output == "triage: Something else"
    assert await holder(turns) == ("triage", "triage")
    used = {row.group: row.model_calls for row in await turns.usage(group_by="agent")}
    assert used == {"triage": 2, "billing": 4}


async def test_who_a_start_goes_to(site):
    newer = replace(billing, version="2", model=ScriptedModel.answering(lambda _: "billing 2"))
    async with site.worker(*AGENTS, newer):
        turns = site.turns
        held = await turns.start("triage", "charged", paused=True, **CHAT)
        queued = await turns.start("triage", "And?", on_busy="queue", **CHAT)
        await snapshot_where(queued, lambda now: "Queued behind" in (now.reason or ""))
        await held.resume()
        assert (await held.result()).output == "billing: charged"  # the version that it lists
        assert (await queued.result()).output == "billing 2"
        assert {(e.agent, e.version) for e in await events_of(queued)} == {("billing", "2")}

        await turns.run("billing", "Naming it changes nothing", **CHAT)
        assert await holder(turns) == ("triage", "billing")
        other = await turns.scoped("acme").run("triage", "Hi", **CHAT)
        assert other.output == "triage: Hi"
        assert (await turns.run("faq", "Hours?", **CHAT)).output == "faq: Hours?"
        assert (await turns.run("triage", "Hi", **CHAT)).output == "triage: Hi"
        await turns.run("triage", "charged", **CHAT)
    await site.host(replace(triage, handoffs=[]))
    assert (await turns.run("triage", "Anyone?", **CHAT)).output == "triage: Anyone?"


async def test_each_call_belongs_to_the_agent_that_made_it(site, tmp_path):
    done, notices = [], []

    def desk(name, *replies, **fields):
        def release(ctx, call, result):
            done.append(f"{name} undid it as {ctx.agent}")

        @tool(undo=release)
        def hold(ctx: ToolContext) -> str:
            done.append(f"{name} held it after {ctx.state.get('by')}")
            ctx.state["by"] = ctx.agent
            return "Held."

        class Told(Middleware):
            async def on_request(self, ctx, request, change):
                notices.append((name, request.agent, change))

        fields = {"tools": [hold], "middleware": [Told()], "approval": True} | fields
        return Agent(name=name, model=ScriptedModel(*replies), **fields)

    second = desk("second", call("hold"), call("hold"), description="Holds {{ thing }}.")
    first = desk("first", [call("transfer_to_second"), call("hold")], handoffs=[second])
    turns = await site.host(first)
    turn = await turns.start("first", "Go", variables={"thing": "rooms"}, **CHAT)

    [beside] = await pending(turn)
    assert await holder(turns) == ("first", "first")
    assert first.model.requests[0].tools[-1].description.endswith("Holds rooms.")
    [problem] = await check(turns, replace(first, tools=[]))
    assert (problem.code, "'first'" in problem.message) == ("tool_missing", True)
    await turn.approve(beside, by="maria")
    await until(lambda: second.model.requests)
    assert [spec.name for spec in second.model.requests[0].tools] == ["hold"]
    assert second.model.requests[0].messages[-1].text == "Held."
    await turn.approve((await pending(turn))[0], by="maria")
    await until(lambda: len(second.model.requests) == 2)
    await pending(turn)

    assert await check(turns, first) == []
    denying = replace(first, tools=[], handoffs=[replace(second, approval=Deny("No."))])
    found = {
        (problem.code, "'first'" in problem.message) for problem in await check(turns, denying)
    }
    assert found == {("denied", False), ("undo_missing", True)}
    (await turns.export(turn.id)).save(tmp_path / "case.json")
    case = Case.load(tmp_path / "case.json")
    assert [step.agent for step in case.turns[0].steps()] == [None, "second", "second"]
    assert (await replay([case], first)).differences == []
    report = await replay([case], replace(first, handoffs=[replace(second, approval=False)]))
    assert [(each.step, each.kind) for each in report.differences] == [(2, "ruling"), (3, "ruling")]

    await turn.cancel()
    assert (await turn.result()).status == "cancelled"
    assert done == [
        "first held it after None",
        "second held it after first",
        "second undid it as second",
        "first undid it as first",
    ]
    await until(lambda: len(notices) == 6)
    assert all(told == asking for told, asking, _ in notices)


async def test_limits_are_the_turns_and_retries_the_agents(site):
    def player(name, other, **policy):
        model = ScriptedModel.answering(lambda _: call(f"transfer_to_{other}"))
        return Agent(name=name, model=model, handoffs=[other], policy=Policy(**policy))

    strict = Agent(
        name="strict",
        model=ScriptedModel(call("nothing")),
        policy=Policy(on_tool_error="fail_turn"),
    )
    turns = await site.host(
        player("ping", "pong", max_handoffs=3),
        player("pong", "ping", max_iterations=1),
        player("lenient", "strict"),
        strict,
    )
    result = await turns.run("ping", "Go")
    assert (result.status, result.code, result.usage.model_calls) == ("failed", "max_handoffs", 4)
    assert "pong was about to hand it to ping" in result.reason
    result = await turns.run("ping", "Go", policy={"max_total_tokens": 20})
    assert (result.status, result.usage.model_calls) == ("budget_exceeded", 2)
    assert (await turns.run("lenient", "Go")).code == "unknown_tool"


async def test_transfers_that_are_not_made(site):
    class Closed(Middleware):
        async def around_tool(self, ctx, call, run):
            return Deny("Billing is closed.")

    @tool(final=True)
    def finish() -> str:
        return "Finished."

    both = [call("transfer_to_billing"), call("transfer_to_faq")]
    agents = {
        "twice": {"model": ScriptedModel(both)},
        "final": {"model": ScriptedModel([both[0], call("finish")]), "tools": [finish]},
        "denied": {"model": ScriptedModel(both[0], "Later."), "middleware": [Closed()]},
    }
    hosted = [Agent(name=name, handoffs=["billing", "faq"], **own) for name, own in agents.items()]
    turns = await site.host(*hosted, *AGENTS)
    for name, output, refusal in [
        ("twice", "billing: Go", "has an earlier one"),
        ("final", "Finished.", "same reply as finish"),
        ("denied", "Later.", "Billing is closed."),
    ]:
        result = await turns.run(name, "Go")
        [error] = [m for m in await messages_of(turns, result.turn_id, "tool") if m.is_error]
        assert (result.output, refusal in error.text) == (output, True)


async def test_steering_and_forks_follow_the_handoff(site):
    turns = await site.host(*AGENTS)
    turn = await turns.start("triage", "charged, so refund", **CHAT)
    await pending(turn)
    joining = await turns.start("triage", "Wait", on_busy="steer", **CHAT)
    assert (await site.temporal.get_workflow_handle(joining.id).result())["into"] == turn.id
    await turn.send("Never mind", by="ann", interrupt=True)
    assert (await turn.result()).output == "billing: Never mind"

    fork = await turns.fork(turn.id, input="And now?", conversation_id="copy")
    assert (await fork.result()).output == "billing: And now?"
    assert (await turns.run("triage", "More", conversation_id="copy")).output == "billing: More"
    before = await turns.fork(turn.id, step=0, input="Hello")
    assert (await before.result()).output == "triage: Hello"
    other = await turns.fork(turn.id, input="Hello", agent="faq")
    assert (await other.result()).output == "faq: Hello"


async def test_a_reset_to_before_the_handoff_takes_it_back(site):
    def choose(request):
        approved = not request.messages[-1].is_error
        return call("transfer_to_billing") if approved else "I will keep it."

    model = ScriptedModel(call("refund", order="A-1"), choose, choose)
    front = Agent(name="front", model=model, tools=[refund], handoffs=["billing"])
    turns = await site.host(front, *AGENTS)
    turn = await turns.start("front", "Go", **CHAT)
    [request] = await pending(turn)
    await turn.approve(request, by="maria")
    assert (await turn.result()).output == "billing: Go"

    await reset(site, turn, accepts_an_update)
    await until(lambda: _is_open(turns, request))
    assert await holder(turns) == ("front", "front")
    assert (await turns.tree(turn.id))[0].handed_to is None


async def _is_open(turns, request):
    return (await turns.request(request.request_id)).status == "open"


async def test_other_kinds_of_agent_hand_off_and_take_over(site):
    def fail(ctx, text):
        raise StopTurn(f"{ctx.agent} got {text}")

    def to(target):
        model = ScriptedModel.answering(lambda _: call(f"transfer_to_{target.name}"))
        return Agent(name=f"to_{target.name}", model=model, handoffs=[target])

    team = Team(name="team", members=[AGENTS[1]], protocol=Sequential())
    model = ScriptedModel(
        call("triage", input="charged"), lambda request: request.messages[-1].text
    )
    parent = Agent(name="parent", model=model, tools=[triage.as_tool()])
    turns = await site.host(to(team), to(Agent(name="code", function=fail)), parent)
    assert (await turns.run("to_team", "Go")).output.startswith("faq: ")
    assert (await turns.run("to_code", "Go")).reason == "code got Go"
    assert (await turns.run("parent", "Go", **CHAT)).output == "billing: charged"
    assert await holder(turns) == ("parent", "parent")


async def test_the_first_agents_memory_keeps_the_whole_conversation(site):
    class Kept(ChatMemory):
        def __init__(self):
            self.messages = {}

        async def load(self, conversation_id):
            return list(self.messages.values())

        async def save(self, conversation_id, message_id, message):
            self.messages[message_id] = message

    memory = Kept()
    turns = await site.host(replace(triage, memory=memory))
    await turns.run("triage", "charged", **CHAT)
    await turns.run("triage", "More", **CHAT)
    said = [m.text for m in memory.messages.values() if m.role != "tool" and m.text]
    assert said == ["charged", "billing: charged", "More", "billing: More"]


@pytest.mark.parametrize(
    ("define", "said"),
    [
        (lambda: Agent(name="a", handoffs="billing"), "must be a list"),
        (lambda: Agent(name="a", handoffs=[refund]), "is not an agent"),
        (lambda: Agent(name="a", handoffs=["a"]), "itself"),
        (lambda: Agent(name="a", handoffs=["b", "b"]), "two tools named 'transfer_to_b'"),
        (lambda: Agent(name="a", handoffs=["b c"]), "cannot name an agent"),
        (lambda: Agent(name="a", handoffs=["b" * 60]), "too long"),
        (lambda: Agent(name="a", handoffs=[billing], output=int), "same output"),
        (lambda: Agent(name="a", handoffs=["b"], function=print), "is a function"),
        (lambda: AgentTurnPlugin([billing]), "'triage', which is not hosted"),
        (lambda: AgentTurnPlugin([*AGENTS, Agent(name="a", handoffs=["faq"], output=int)]), "same"),
        (lambda: Person("a", instructions="Be kind."), "takes no model"),
        (lambda: Person("a", role=" "), "role must be"),
        (lambda: Person("a", expires_in=60), "timedelta"),
    ],
)
def test_a_definition_that_cannot_work_is_refused(define, said):
    with pytest.raises(DefinitionError, match=said):
        define()
