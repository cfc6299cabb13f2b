"""Who may give a later result through the console, and AG-UI's front-end tools."""

import json
import uuid
from pathlib import Path

import pytest

from tests.activities.tools.deferred.jobs import PICK, calls, gates, undone
from tests.activities.tools.deferred.test_deferred import begin, output
from tests.console.conftest import _office
from tests.console.test_scopes import Mall, streamed
from tests.support.npm import run_script
from tests.support.site import events_of, pending, snapshot_where

TOKENS = {
    "ana": {
        "name": "ana",
        "scope": "acme/ana",
        "staff": False,
        "agents": ["jobs", "boss", "plain"],
    },
    "partner": {
        "name": "partner",
        "scope": "acme/ana",
        "staff": False,
        "agents": ["jobs", "boss", "plain"],
    },
    "supplier": {"name": "supplier", "roles": ["supplier"], "scope": "acme"},
    "rival": {"name": "supplier", "roles": ["supplier"], "scope": "rival"},
    "owner": {"name": "owner", "roles": ["supplier", "owner"]},
    "maria": {"name": "maria", "roles": ["manager"]},
}
TWO_PICKS = calls(("pick", {"of": "door"}), ("pick", {"of": "roof"}))


@pytest.fixture(scope="module")
async def mall(shared):
    async with _office(shared, TOKENS) as office:
        yield Mall(office)


async def status(mall, request_id, token, key=None, **changes):
    body = {"action": "submit", "values": {"result": f"From {token}."}} | changes
    return (await mall.send(token, "POST", f"/requests/{request_id}/decide", body, key)).status_code


async def statuses(mall, request_id, *tokens):
    return [await status(mall, request_id, token) for token in tokens]


def said(events):
    return "".join(e["delta"] for e in events if e["type"] == "TEXT_MESSAGE_CONTENT")


async def test_only_a_holder_of_its_role_completes_a_deferred_call(mall):
    turns = mall.turns.scoped("acme/ana")
    handle, _, deferred_id = await begin(turns, role="supplier")
    await pending(handle)
    found = await statuses(mall, deferred_id, "ana", "rival", "maria", "supplier", "supplier")
    assert found == [404, 404, 403, 200, 409]

    handle, _, deferred_id = await begin(turns)
    await pending(handle)
    assert await statuses(mall, deferred_id, "ana", "maria", "supplier") == [404, 403, 403]


@pytest.mark.parametrize(
    ("tool", "agent"), [("job", "jobs"), ("local_job", "jobs"), ("job", "boss")]
)
async def test_an_early_result_is_judged_when_the_tool_names_its_role(mall, tool, agent):
    turns = mall.turns.scoped("acme/ana")
    handle, name, deferred_id = await begin(turns, tool, agent, role="supplier", then="defer")
    assert await statuses(mall, deferred_id, "ana", "rival", "maria") == [404, 404, 202]
    for wrong in ({"other": 1}, {"result": "x" * 300_000}, None):
        assert await status(mall, deferred_id, "supplier", values=wrong) == 422
    assert [await status(mall, deferred_id, "supplier", key) for key in "kkl"] == [202, 202, 409]
    assert await status(mall, deferred_id, "owner") == 202

    gates[name].set()

    assert await output(handle) == "From supplier."
    assert [await status(mall, deferred_id, "supplier", key) for key in "kl"] == [200, 409]
    refusals = [(event.by, event.code) for event in await events_of(handle, "command_refused")]
    assert refusals == [("maria", "role_required"), ("owner", "already_decided")]
    assert (await turns.request(deferred_id)).decision.by == "supplier"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("job", {"role": "supplier", "then": "defer"}),
        ("job", {"then": "defer"}),
        ("guarded_job", {"then": "lose"}),
    ],
)
async def test_an_early_result_without_the_role_neither_counts_nor_blocks(mall, tool, arguments):
    handle, name, deferred_id = await begin(mall.turns, tool, **arguments)
    assert await status(mall, deferred_id, "maria") == 202
    gates[name].set()
    await pending(handle)
    assert (await mall.turns.complete(deferred_id, result="Right.")).outcome == "accepted"
    assert (await output(handle)).endswith("Right.")


async def test_an_early_result_outlives_a_cancel_and_none_is_held_too_late(mall):
    turns = mall.turns.scoped("acme")
    handle, name, deferred_id = await begin(turns, "undoable_job", role="supplier", then="defer")
    assert await status(mall, deferred_id, "supplier") == 202
    await handle.cancel()
    await snapshot_where(handle, lambda now: "Finishing" in (now.reason or ""))
    gates[name].set()
    await handle.result()
    assert undone.pop() == (name, "From supplier.")

    handle, name, deferred_id = await begin(turns, then="answer")
    await handle.pause()
    gates[name].set()
    await snapshot_where(handle, lambda now: now.status == "paused")
    assert await status(mall, deferred_id, "supplier") == 404
    await handle.resume()
    assert await output(handle) == "At once."
    assert await status(mall, deferred_id, "supplier") == 409


async def test_only_the_starter_answers_for_a_client_tool(mall):
    text = calls(("pick", {"of": "door"}))
    turn_id = await mall.start("ana", text, agent="jobs", client_tools=[PICK])
    [request] = await pending(mall.turns.get(turn_id))
    [seen] = (await mall.get("ana", f"/turns/{turn_id}"))["pending"]
    assert (seen["tool"], seen["arguments"]) == ("pick", {"of": "door"})
    assert await statuses(mall, request.request_id, "partner", "maria", "ana") == [404, 403, 200]


async def test_a_front_ends_call_ends_the_run_and_its_tool_message_resumes(mall):
    thread = uuid.uuid4().hex

    async def run(agent, *messages):
        body = {"threadId": thread, "runId": uuid.uuid4().hex, "tools": [PICK]}
        sent = [{"id": uuid.uuid4().hex} | message for message in messages]
        return streamed(await mall.send("ana", "POST", f"/agui/{agent}", body | {"messages": sent}))

    events = await run("jobs", {"role": "user", "content": TWO_PICKS})
    door, roof = [e["toolCallId"] for e in events if e["type"] == "TOOL_CALL_START"]
    assert events[-1]["outcome"] == {"type": "success", "pendingToolCallIds": [door, roof]}
    events = await run(
        "jobs",
        {"role": "tool", "toolCallId": door, "content": "blue"},
        {"role": "tool", "toolCallId": roof, "content": "", "error": "Closed."},
    )
    assert said(events) == "blue | !The call failed. Closed."
    assert said(await run("plain", {"role": "user", "content": "Tools?"})) == "No tools."


@pytest.mark.parametrize("token", ["ana", "maria"])
async def test_with_ag_uis_own_client(mall, token, tmp_path):
    source = Path(__file__).with_name("front_end.mjs").read_text()
    url = str(mall.http.base_url.join("/api/agui/jobs"))
    seen = json.loads(
        await run_script(source, tmp_path, url=url, token=token, content=TWO_PICKS, tool=PICK)
    )
    assert seen["ran"] == json.loads(TWO_PICKS)
    assert [m["role"] for m in seen["messages"]] == [
        "user",
        "assistant",
        "tool",
        "tool",
        "assistant",
    ]
    assert seen["messages"][-1]["content"] == "a blue door | a blue roof"
