"""An agent whose answers come from people."""

from dataclasses import replace
from datetime import timedelta

from agentturn import Agent, Person
from agentturn.replay import check, replay
from agentturn.testing import ScriptedModel, call
from tests.support.site import events_of, messages_of, pending, snapshot_where
from tests.workflows.handoffs.cast import AGENTS, billing, staff, triage

CHAT = {"conversation_id": "c"}
WANTS_A_HUMAN = "I was charged twice. Get me a human"


async def next_request(turn, last):
    def is_new(now):
        return now.pending and now.pending[0].request_id != last.request_id

    return (await snapshot_where(turn, is_new)).pending[0]


async def test_nobody_replies_to_less_than_was_written(site):
    turns = await site.host(*AGENTS)
    turn = await turns.start("triage", WANTS_A_HUMAN, **CHAT)
    [first] = await pending(turn)
    for values in [{"text": " "}, {"text": "Hi", "handback": True}, {"hand_back": True}]:
        assert (await turn.submit(first, values, by="maria")).code == "invalid_values"

    await turns.start("triage", "It is order A-1", on_busy="steer", **CHAT)
    second = await turns.request((await next_request(turn, first)).request_id)
    assert second.arguments["messages"][-1]["text"] == "It is order A-1"
    late = await turn.submit(first, {"text": "Which order?"}, by="maria")
    assert (late.code, "written again" in late.reason) == ("cancelled", True)

    assert await check(turns, *AGENTS) == []
    [problem] = await check(turns, replace(triage, handoffs=[staff]))
    assert (problem.code, "'billing'" in problem.message) == ("agent_missing", True)
    await turn.submit(second, {"text": "Refunded.", "hand_back": True}, by="maria")
    assert (await turn.result()).output == "Refunded."
    assert [e.person for e in await events_of(turn, "model_completed")] == [None, None, "staff"]
    [decided] = [record async for record in turns.audit()]
    assert (decided.agent, decided.by, decided.arguments) == ("staff", "maria", None)

    report = await replay([await turns.export(turn.id)], *AGENTS)
    assert (report.differences, report.steps, report.steps_as_recorded) == ([], 5, 3)
    fork = await turns.fork(turn.id, input="And now?")
    assert (await fork.result()).output == "billing: And now?"


async def test_a_message_just_after_the_reply_is_answered_too(site):
    turns = await site.host(*AGENTS)
    turn = await turns.start("triage", WANTS_A_HUMAN, **CHAT)
    [request] = await pending(turn)
    for hand_back in (False, True):
        await turn.pause()  # so that the message comes before the reply is recorded
        await turn.submit(request, {"text": "Done.", "hand_back": hand_back}, by="maria")
        await turn.send("One more thing", by="ann")
        await turn.resume()
        if not hand_back:
            request = await next_request(turn, request)
    assert "handed the conversation back" in (await turn.result()).output
    said = [m.person for m in await messages_of(turns, turn.id, "assistant") if m.text]
    assert said == ["staff", "staff", None]
    assert [e.to for e in await events_of(turn, "handed_off")] == ["billing", "staff", "billing"]


async def test_a_person_works_as_a_tool(site):
    model = ScriptedModel(call("staff", input="May I?"), lambda request: request.messages[-1].text)
    turns = await site.host(Agent(name="clerk", model=model, tools=[staff.as_tool()]))
    turn = await turns.start("clerk", "Go")
    [request] = await pending(turn)
    assert [said["text"] for said in request.arguments["messages"]] == ["May I?"]
    await turns.decide(request.request_id, "submit", by="maria", values={"text": "Yes."})
    assert (await turn.result()).output == "Yes."


async def test_without_a_reply_the_agent_before_goes_on(site):
    away = Person("staff", expires_in=timedelta(milliseconds=1))
    async with site.worker(replace(triage, handoffs=[replace(billing, handoffs=[away])])):
        turn = await site.turns.start("triage", WANTS_A_HUMAN)
        assert "Nobody replied as staff in time." in (await turn.result()).output

    turns = await site.host(*AGENTS)
    turn = await turns.start("triage", WANTS_A_HUMAN, **CHAT)
    await turn.reject((await pending(turn))[0], by="maria", reason="Billing can do this.")
    assert (await turn.result()).output.endswith("Reason: Billing can do this.]")
    assert (await turns.conversations()).items[0].agent == "billing"

    alone = await turns.start("staff", "Hello?")
    await alone.reject((await pending(alone))[0], by="maria")
    result = await alone.result()
    assert (result.status, result.code) == ("failed", "no_reply")
