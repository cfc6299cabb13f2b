import json
import uuid

import pytest
from ag_ui.core import Event
from pydantic import TypeAdapter

from tests.console.desk import accounts, calls, refund_of, refunds

EVENT = TypeAdapter(Event)


@pytest.fixture
def thread():
    return uuid.uuid4().hex


@pytest.fixture
def post(office, thread):
    def send(*texts, client=None, agent="desk", **fields):
        roles = ["user", "assistant"] * len(texts)
        messages = [{"id": t, "role": r, "content": t} for t, r in zip(texts, roles, strict=False)]
        body = {"threadId": thread, "runId": uuid.uuid4().hex, "messages": messages} | fields
        return (client or office.maria).post(f"/api/agui/{agent}", json=body)

    return send


@pytest.fixture
def run(post):
    async def events(*texts, **fields):
        answer = await post(*texts, **fields)
        assert answer.status_code == 200, answer.text
        lines = answer.text.splitlines()
        return [EVENT.validate_json(line[6:]) for line in lines if line.startswith("data: ")]

    return events


def of(events, kind):
    return [event for event in events if event.type == kind]


def said(events):
    return "".join(event.delta for event in of(events, "TEXT_MESSAGE_CONTENT"))


async def test_a_run_declares_its_own_version_of_the_protocol(run):
    for sent in ({}, {"protocolVersion": "7.3"}):
        assert (await run("hello", **sent))[0].protocol_version == "1.0"


async def test_each_new_user_message_reaches_the_model_once(run):
    def users(*texts):
        return [{"id": text, "role": "user", "content": text} for text in texts]

    assert said(await run(messages=users("one", "two"))) == "Message 1: one\ntwo"
    again = await run(messages=users("one", "two", "three", "four"))  # as if no reply had come
    assert said(again) == "Message 3: three\nfour"


def answer(interrupt, payload):
    return {"interruptId": interrupt.id, "status": "resolved", "payload": payload}


async def test_a_thread_is_a_conversation_that_may_begin_with_the_clients_history(
    run, office, thread
):
    refused = {"agent": "desk", "input": 7, "conversation_id": thread}
    site = office.site
    await site.temporal.start_workflow("AgentTurn", refused, id=thread, task_queue=site.queue)
    assert (await office.read(thread, lambda turn: turn["tree"]))["status"] == "failed"
    first = await run("one", "An answer.", "two", runId="r1")
    assert (first[0].type, first[-1].outcome.type) == ("RUN_STARTED", "success")
    assert said(first) == "Message 3: two"
    assert said(await run("one", "An answer.", "two", runId="r1")) == "Message 3: two"
    assert said(await run("three")) == "Message 5: three"


async def test_approvals_are_interrupts(run, post, office):
    batch = calls(*[("refund", {"order": order, "amount": 100}) for order in ("g1", "g2")])
    events = await run(batch)
    first, second = events[-1].outcome.interrupts
    started = [event.tool_call_id for event in of(events, "TOOL_CALL_START")]
    assert [first.tool_call_id, second.tool_call_id] == started
    assert [i.id for i in (await run())[-1].outcome.interrupts] == [first.id, second.id]

    yes = [answer(first, {"approved": True})]
    assert (await post(resume=yes, client=office.lee)).status_code == 403
    assert (await post(resume=yes, threadId="another")).status_code == 404
    for payload in (
        None,
        {"approved": "no"},
        {"approved": True, "edited_args": {"amount": 1}},
        {"approved": True, "editedArgs": {"order": "g1", "amount": "lots"}},
        {"approved": True, "editedArgs": {"amount": 40}},
        {"approved": True, "editedArgs": {}},
    ):
        assert (await post(resume=[answer(first, payload)])).status_code == 422

    edit = answer(first, {"approved": True, "editedArgs": {"order": "g1", "amount": 40}})
    events = await run(resume=[edit, {"interruptId": second.id, "status": "cancelled"}])

    assert (refunds["g1"], refunds["g2"]) == ([40], [])
    assert sorted(event.tool_call_id for event in of(events, "TOOL_CALL_RESULT")) == started
    assert (of(events, "TOOL_CALL_START"), events[-1].outcome.type) == ([], "success")


async def test_an_argument_that_an_edit_leaves_out_is_removed(run):
    [interrupt] = (await run(refund_of("g6", account=13)))[-1].outcome.interrupts
    edit = {"approved": True, "editedArgs": {"order": "g6", "amount": 100}}
    [result] = of(await run(resume=[answer(interrupt, edit)]), "TOOL_CALL_RESULT")
    assert "removed arguments before approving: account]" in result.content
    assert "edited" not in result.content
    assert (refunds["g6"], accounts["g6"]) == ([100], 0)


async def test_a_childs_request_that_is_decided_in_the_inbox(run, office):
    events = await run(calls(("desk", {"input": refund_of("g3")})), agent="boss", client=office.lee)
    [interrupt] = events[-1].outcome.interrupts
    await office.turns.decide(interrupt.metadata["request"]["request_id"], "approve", by="omar")

    events = await run(resume=[answer(interrupt, False)], agent="boss", client=office.lee)
    assert "Refunded 100 for g3." in said(events)


async def test_a_question_and_large_arguments(run):
    question = "Why? " * 1000
    events = await run(calls(("ask_user", {"question": question})))
    assert json.loads(of(events, "TOOL_CALL_ARGS")[0].delta) == {"question": question}
    [interrupt] = events[-1].outcome.interrupts
    assert said(await run(resume=[answer(interrupt, "Because.")])) == "Heard: Because."


async def test_a_failed_attempt_is_taken_back(run):
    events = await run("flaky g4")
    [snapshot] = of(events, "MESSAGES_SNAPSHOT")
    assert [message.content for message in snapshot.messages] == ["flaky g4"]
    assert said(events[events.index(snapshot) :]) == "Message 1: flaky g4"


async def test_a_busy_thread_is_a_run_error(run, post):
    assert (await post()).status_code == 422
    await run(refund_of("g5"))
    error = (await run("hello"))[-1]
    assert (error.type, error.code) == ("RUN_ERROR", "conversation_busy")
