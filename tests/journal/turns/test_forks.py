"""Turns that start from a copy of another."""

import json
from datetime import timedelta

import httpx2
import pytest

from agentturn import (
    Agent,
    AgentTurnError,
    Ask,
    ChatMemory,
    Deferred,
    Planning,
    Policy,
    Summary,
    Team,
    ToolContext,
    Window,
    tool,
)
from agentturn.cli import starting as command
from agentturn.console import User, create_app, serving
from agentturn.journal.turns import turns as journal_turns
from agentturn.models import ModelError
from agentturn.teams import Sequential
from agentturn.testing import ScriptedModel, call
from tests.support.site import Site, events_of, messages_of, pending
from tests.workflows.children.cast import above, following

ran = []


def unmark(ctx, call, result):
    ran.append(f"undo {result}")


@tool(undo=unmark)
def mark(ctx: ToolContext, name: str) -> str:
    ran.append(name)
    ctx.state["marks"] = ctx.state.get("marks", "") + name
    return ctx.state["marks"]


@tool(approval=lambda ctx, call: Ask("Pay?", allow_starter=False, remember_as="pay"))
def pay(ctx: ToolContext) -> str:
    ran.append(ctx.idempotency_key)
    return f"{ctx.scope} {ctx.metadata} {ctx.variables}"


@tool
def order() -> Deferred:
    return Deferred(expires_in=timedelta(minutes=10))


def marks(names):
    return [call("mark", name=name) for name in names]


def clerk(*replies, name="clerk", **fields):
    return Agent(name=name, model=following(*replies), tools=[mark, pay, order], **fields)


def seen(agent):
    return [message.text for message in agent.model.requests[-1].messages]


async def refusal(attempt):
    with pytest.raises(AgentTurnError) as raised:
        await attempt
    return f"{raised.value.code}: {raised.value}"


@pytest.fixture(autouse=True)
def _nothing_has_run():
    ran.clear()


async def test_a_fork_and_its_fork_outlive_their_sources(server, temporal, tmp_path, url):
    old, new = clerk(*marks("abc"), version="1"), clerk(*marks("xyzw"), version="2")
    async with Site(temporal, server.address, tmp_path, url) as site:
        turns = (await site.host(old, new)).scoped("acme")
        source = await turns.run(old, "Go.", conversation_id="main")
        before = await turns.timeline(turn_id=source.turn_id)

        again = await turns.fork(source.turn_id, step=0)
        assert (await again.result()).output == source.output == "a + ab + abc"
        fork = await turns.fork(source.turn_id, step=2, agent=new, paused=True)
        assert await turns.timeline(turn_id=source.turn_id) == before
        assert await turns.prune(timedelta(0)) == 2
        await fork.resume()
        result = await fork.result()
        second = await turns.fork(fork.id, step=1, input="Stop there.", agent=old)
        restart = await (await turns.fork(fork.id, step=0)).result()

        assert result.output == restart.output == "a + ab + abz + abzw"
        assert (result.usage.model_calls, result.usage.tool_calls) == (3, 2)
        assert (await second.result()).output == "a + ab + abz"
        assert seen(old) == ["Go.", "", "a", "", "ab", "", "abz", "Stop there."]
        assert "".join(ran) == "abcabczwzw"
        assert [m.text for m in await messages_of(turns, second.id)][:-1] == seen(old)
        [record], [started] = await turns.tree(fork.id), await events_of(fork, "turn_started")
        assert dict(record.forked_from) == {"turn_id": source.turn_id, "step": 2}
        assert (started.forked_from, record.conversation_id) == (record.forked_from, None)
        assert (
            sum(row.model_calls for row in await turns.usage()) == 15
        )  # the pruned ones count too
        assert (await turns.erase("main")).turns == 5


async def test_a_fork_of_a_running_turn_needs_its_own_approvals(site):
    agent = clerk(call("mark", name="a"), call("pay"))
    turns = await site.host(agent)
    given = {"metadata": {"m": 1}, "variables": {"v": 1}, "policy": {"max_steps": 2}}
    source = await turns.start(
        agent, "Go.", scope="acme", conversation_id="main", started_by="al", **given
    )
    [asked] = await pending(source)
    assert "from 0 to 1" in await refusal(turns.fork(source.id, step=2))
    early = await turns.fork(source.id, started_by="bo", variables={"w": 2})
    await source.approve(asked, by="cy", remember=True)
    assert (await source.result()).status == "max_steps_reached"
    late = await turns.fork(source.id, 1, started_by="bo", conversation_id="other")

    for fork in (early, late):
        [request] = await pending(fork)
        assert [(await fork.approve(request, by=by)).code for by in ("al", "bo", "cy")] == [
            *("own_request", "own_request", None)
        ]
    assert (await early.result()).output == "a + acme {'m': 1} {'v': 1, 'w': 2}"
    assert (await late.result()).status == "completed"
    assert len(ran) == len(set(ran)) == 5  # one mark, its undo, and three keys
    limited = await turns.fork(source.id, 0)
    assert (await limited.result()).code == "policy_error"  # nobody knows who forked it


async def test_a_fork_is_told_what_was_undone_and_undoes_only_its_own(site):
    agent = clerk(*marks("ab"), ModelError("Down."))
    turns = await site.host(agent)
    source = await turns.run(agent, "Go.")

    result = await (await turns.fork(source.turn_id, step=1)).result()

    assert ran == ["a", "b", "undo ab", "undo a", "b", "undo ab"]
    assert (result.status, len(result.undos)) == ("failed", 1)
    assert seen(agent)[3].endswith('no longer hold: mark({"name":"a"}).]')
    retry = await turns.fork(source.turn_id, paused=True)
    assert (await turns.tree(retry.id))[0].forked_from.step == 2


async def test_a_fork_is_told_once_what_its_source_undoes_later(site):
    agent, other = clerk(*marks("ab"), call("order")), clerk(*marks("axy"), name="other")
    turns = await site.host(agent, other)
    source = await turns.start(agent, "Go.")
    await pending(source)
    fork = await turns.fork(source.id, step=1, agent=other, paused=True)
    await source.cancel()
    await source.result()

    await fork.resume()

    assert (await fork.result()).output == "a + ax + axy"
    [note] = [text for text in seen(other) if "undone" in text]
    assert note.endswith('no longer hold: mark({"name":"a"}).]')


async def test_a_fork_has_later_results_and_steered_messages(site):
    agent = clerk(call("order"), "Ordered.")
    turns = await site.host(agent)
    source = await turns.start(agent, "Go.")
    [request] = await pending(source)
    await source.send("Make it Friday.", by="al")
    await turns.complete(request.request_id, result="Shipped.")
    await source.result()
    expected = seen(agent)

    fork = await turns.fork(source.id, paused=True)
    await fork.send("And blue.", by="al")
    await fork.resume()

    assert (await fork.result()).output == "Ordered."
    assert seen(agent) == [*expected, "And blue."]
    assert expected == ["Go.", "", "Shipped.", "Make it Friday."]


async def test_a_fork_has_neither_its_sources_open_call_nor_its_unread_message(site):
    agent = clerk(call("order"))
    turns = await site.host(agent)
    source = await turns.start(agent, "Go.")
    [theirs] = await pending(source)
    await source.send("Make it Friday.", by="al")

    fork = await turns.fork(source.id)
    [ours] = await pending(fork)

    wrong = await fork.submit(theirs.request_id, {"result": "Wrong."}, by="al")
    assert wrong.code == "unknown_request"
    await turns.complete(ours.request_id, result="Ours.")
    await fork.result()
    assert seen(agent) == ["Go.", "", "Ours."]
    assert await pending(source) == [theirs]


async def test_a_fork_keeps_a_summary_and_its_new_conversation_goes_on(site):
    class Memory(ChatMemory):
        saved = {}  # noqa: RUF012

        async def load(self, conversation_id):
            return list(self.saved.get(conversation_id, {}).values())

        async def save(self, conversation_id, message_id, message):
            self.saved.setdefault(conversation_id, {})[message_id] = message

    def answer(request):
        last = request.messages[-1].text
        return call("mark", name="a") if last == "Go." or last in "aaaa" else "Done."

    summariser = ScriptedModel.answering(lambda request: "Notes.")
    window = Window(max_messages=8, compressor=Summary(model=summariser))
    model = ScriptedModel.answering(answer)
    agent = Agent(name="a", model=model, tools=[mark], window=window, memory=Memory())
    turns = await site.host(agent)
    await turns.run(agent, "Hello.", conversation_id="main")
    source = await turns.run(agent, "Go.", conversation_id="main")
    view, summaries = seen(agent), len(summariser.requests)

    fork = await turns.fork(source.turn_id, conversation_id="copy")

    assert (await fork.result()).usage.model_calls == 1
    assert (seen(agent), len(summariser.requests), len(ran)) == (view, summaries, 5)
    assert any(text.endswith("Notes.") for text in view)
    await turns.delete_conversation("main")
    after = await turns.run(agent, "Thanks.", conversation_id="copy")
    assert seen(agent)[-2:] == ["Done.", "Thanks."]
    assert [m.text for m in Memory.saved["copy"].values()].count("aaaaa") == 1
    await (await turns.fork(after.turn_id)).result()
    assert (await turns.erase("main")).turns == 4  # two of them deleted before


async def test_what_cannot_be_forked_is_refused_and_starts_nothing(site):
    child = clerk("Hi.")
    tasks = [{"id": "t", "title": "Greet", "agent": "clerk"}]
    planning = following(call("create_plan", goal="Greet", tasks=tasks), "Done.")
    planner = Agent(name="planner", model=planning, planning=Planning(agents=[child]))
    team = Team(name="team", members=[child], protocol=Sequential())
    turns = await site.host(above("lead", child), planner, team)
    lead = (await turns.run("lead", "Go.", conversation_id="main")).turn_id
    planned, teamed = [(await turns.run(name, "Go.")).turn_id for name in ("planner", "team")]
    [_, below] = await turns.tree(lead)

    for attempt, expected in [
        (turns.fork("nothing"), "not_found"),
        (turns.fork(below.turn_id), "not_forkable: A child"),
        (turns.fork(teamed), "not_forkable: A team"),
        (turns.fork(planned, 1), "not_forkable: Step 1 is within a plan"),
        (turns.fork(planned, 2), "not_forkable: Step 2 is within a plan"),
        (turns.fork(lead, 3), "Give a step from 0 to 2"),
        (turns.fork(lead, 2), "Give an input"),
        (turns.fork(lead, -1), "fork.step"),
        (turns.fork(lead, True), "fork.step"),
        (turns.fork(lead, input=""), "must not be empty"),
        (turns.fork(lead, history=[]), "leave this out"),
        (turns.fork(lead, scope="acme"), "its source's scope"),
        (turns.fork(lead, conversation_id="main"), "a new one"),
        (turns.fork(lead, fork_id=lead), "turn_exists"),
    ]:
        assert expected in await refusal(attempt)
    assert len((await turns.turns()).items) == 3
    assert (await (await turns.fork(planned, input="Thanks.")).result()).status == "completed"

    for number, (fields, status, code) in enumerate(
        [
            ({}, "completed", None),
            ({"agent": "team"}, "failed", "not_forkable"),
            ({"scope": "acme"}, "failed", "not_found"),
            ({"fork": {"turn_id": lead, "step": 9}}, "failed", "invalid_input"),
        ]
    ):
        start, name = {"agent": "lead", "fork": {"turn_id": lead}} | fields, f"{lead}-{number}"
        await site.temporal.start_workflow("AgentTurn", start, id=name, task_queue=site.queue)
        result = await turns.get(name).result()
        assert (result.status, result.code) == (status, code)


async def test_forking_over_http_and_in_a_terminal(site, monkeypatch, capsys):
    turns = await site.host(clerk(*marks("ab")), clerk(name="other"))
    source = (await turns.run("clerk", "Go.", scope="acme/7", turn_id=f"{site.queue}/1")).turn_id
    maria = User("maria", scope="acme", agents=["clerk"], metadata={"desk": 1}, staff=True)
    async with (
        serving(create_app(turns, authenticate=lambda _: maria), "127.0.0.1", 0) as address,
        httpx2.AsyncClient(base_url=address, trust_env=False) as http,
    ):
        body = {"step": 1, "conversation_id": "new", "started_by": "eve"}
        first, *others = [
            await http.post(f"/api/turns/{source}/fork", json=b, headers={"Idempotency-Key": "f"})
            for b in (body, body, {"step": 2}, {"step": 9}, {"agent": "other"})
        ]
    fork_id = first.json()["turn_id"]

    assert [answer.status_code for answer in (first, *others)] == [201, 200, 422, 422, 404]
    assert first.headers["Location"] == f"/api/turns/{fork_id}"
    assert (await turns.get(fork_id).result()).output == "a + ab"
    [record] = await turns.tree(fork_id)
    assert (record.scope, record.started_by, record.metadata) == ("acme/7", "maria", {"desk": 1})

    for name in ("TEMPORAL_ADDRESS", "AGENTTURN_DATABASE_URL", "AGENTTURN_TASK_QUEUE"):
        monkeypatch.setenv(name, site.env[name])
    capsys.readouterr()
    given = {"step": 1, "agent": "other", "version": None, "fork_id": f"{site.queue}-fork"}
    await command.fork(source, None, detach=False, ask=False, by="al", as_json=True, **given)
    printed = json.loads(capsys.readouterr().out)
    assert (printed["turn_id"], printed["output"]) == (given["fork_id"], "a")


@pytest.mark.parametrize("is_of_earlier_release", [False, True])
async def test_a_fork_has_its_own_agents_policy_under_what_the_start_overrode(
    site, is_of_earlier_release
):
    def agent(name, **limits):
        model = ScriptedModel.answering(lambda request: "Done.")
        return Agent(name=name, model=model, policy=Policy(**limits))

    loose, tight = agent("loose", max_tool_calls=50), agent("tight", max_tool_calls=1, max_depth=2)
    turns = await site.host(loose, tight)
    source = await turns.run(loose, "Go.", policy={"max_steps": 7})
    if is_of_earlier_release:

        def forget_overrides(tx):
            turn = journal_turns.get(tx, source.turn_id)
            setup = turn.setup.model_copy(update={"overrides": None})
            journal_turns.change(tx, turn, **journal_turns.content(tx, setup, None))

        await turns._journal.write(forget_overrides)

    async def limits(fork):
        await fork.result()
        policy = (await turns._journal.read(journal_turns.get, fork.id)).setup.policy
        return policy.model_dump(exclude_defaults=True)

    fork = await turns.fork(source.turn_id, agent=tight, policy={"max_repairs": 0})
    overridden = {"max_steps": 7, "max_repairs": 0}
    assert await limits(fork) == {"max_tool_calls": 1, "max_depth": 2} | overridden
    back = await turns.fork(fork.id, agent=loose)
    assert await limits(back) == {"max_tool_calls": 50} | overridden
