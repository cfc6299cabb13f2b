import asyncio
import json

import pytest
from pydantic import BaseModel

from agentturn import Agent, DefinitionError, Middleware, Planning, Policy, Window
from agentturn.testing import ScriptedModel, call, reply
from tests.support.site import events_of, messages_of, pending, snapshot_where
from tests.workflows.children.cast import asker, results


def task(name, *depends_on, agent="worker", **fields):
    return {"id": name, "title": name, "agent": agent, "depends_on": list(depends_on), **fields}


def plan(*tasks):
    return call("create_plan", goal="The goal", tasks=list(tasks))


def revise(*tasks):
    return call("revise_plan", reason="It failed.", tasks=list(tasks))


def title_of(brief):
    return brief.split("Your task:\n")[1].splitlines()[0]


def reported(request):
    """What the latest report says of each task."""
    lines = request.messages[-1].text.splitlines()
    return {item["task"]: item for item in (json.loads(x) for x in lines if x.startswith("{"))}


def states(plan):
    return {task.id: task.status for task in plan.tasks}


@pytest.fixture
def briefs():
    return []


@pytest.fixture
def boss(briefs):
    def work(ctx, brief):
        briefs.append(brief)
        if title_of(brief).startswith("bad"):
            raise ValueError("no luck")
        return f"Did {title_of(brief)}"

    def make(*replies, agents=(), fields=None, **policy):
        worker = Agent(name="worker", description="Does the work.", function=work)
        planning = Planning(agents=[worker, *agents], **policy)
        return Agent(name="boss", model=ScriptedModel(*replies), planning=planning, **fields or {})

    return make


async def run(site, agent):
    handle = await (await site.host(agent)).start(agent, "The question")
    result = await handle.result()
    agent.model.verify()
    return handle, result, states((await handle.snapshot()).plan)


async def test_a_plan_is_out_of_reach_of_the_users_state(site, boss):
    seen = []

    class Clearing(Middleware):
        async def before_step(self, ctx):
            seen.append(dict(ctx.state))
            ctx.state.clear()

        async def after_step(self, ctx):
            await self.before_step(ctx)
            ctx.state["mine"] = 1

    agent = boss(plan(task("a"), task("b", "a")), "Both done.", fields={"middleware": [Clearing()]})
    _, result, tasks = await run(site, agent)
    assert (result.output, tasks) == ("Both done.", {"a": "completed", "b": "completed"})
    assert {key for state in seen for key in state} == {"mine"}


async def test_independent_tasks_run_together_and_later_ones_see_their_results(site, boss, briefs):
    both_running = asyncio.Barrier(2)

    async def meet(ctx, brief):
        await both_running.wait()
        return f"Met at {title_of(brief)}"

    tasks = [task(name, agent="meeter") for name in "ab"]
    tasks += [task("d", "c", "a", expected_output="A list"), task("c", "b")]
    agent = boss(plan(*tasks), "Summary.", agents=[Agent(name="meeter", function=meet)])
    handle, result, ended = await run(site, agent)

    assert (result.output, result.usage.model_calls, result.usage.tool_calls) == ("Summary.", 2, 0)
    assert ended == dict.fromkeys("abdc", "completed")
    assert all(text in briefs[1] for text in ("The goal", "A list", "Did c", "Met at a"))
    assert "Met at b" in briefs[0] and "Met at b" not in briefs[1]
    assert "worker: Does the work." in agent.model.requests[0].instructions
    assert reported(agent.model.requests[1])["d"]["result"] == "Did d"
    tree = await site.turns.tree(handle.id)
    assert {t.turn_id for t in (await handle.snapshot()).plan.tasks} == {
        record.turn_id for record in tree[1:]
    }
    assert [m.text for m in await messages_of(site.turns, handle.id, "user")] == ["The question"]
    changes = await events_of(handle, "plan_changed")
    assert [states(event.plan)["c"] for event in changes] == [
        "pending",
        "pending",
        "running",
        "completed",
        "completed",
    ]
    called, answered = [await events_of(handle, kind) for kind in ("tool_called", "tool_result")]
    assert [event.arguments.get("task") for event in called] == [None, *"abcd"]
    assert {event.call_id for event in called} == {event.call_id for event in answered}


async def test_a_replan_keeps_finished_tasks_and_revises_the_rest(site, boss, briefs):
    agent = boss(
        plan(task("a"), task("bad"), task("c", "a", "bad")),
        revise(task("a")),
        revise(task("c", "bad")),
        revise(task("b", "a"), task("c", "b"), task("bad2", "c"), task("e", "bad2")),
        revise(task("f")),
        "Summary.",
        max_replans=1,
    )
    _, result, ended = await run(site, agent)

    assert result.output == "Summary."
    assert sorted(map(title_of, briefs)) == ["a", "b", "bad", "bad2", "c"]
    assert ended == dict.fromkeys("abc", "completed") | {
        "bad": "failed",
        "bad2": "failed",
        "e": "skipped",
    }
    first = reported(agent.model.requests[1])
    assert "no luck" in first["bad"]["error"] and first["c"]["status"] == "pending"
    assert list(reported(agent.model.requests[4])) == ["b", "c", "bad2", "e"]
    _, frozen, broken, _, spent = (result.text for result in results(agent.model.requests[5]))
    assert "'a' is taken" in frozen and "which failed" in broken and "revised again" in spent


async def test_an_answer_in_place_of_a_replan_skips_the_rest(site, boss):
    agent = boss(plan(task("bad"), task("b", "bad")), "I give up.", max_replans=1)
    _, result, ended = await run(site, agent)

    assert (result.output, ended) == ("I give up.", {"bad": "failed", "b": "skipped"})


@pytest.mark.parametrize(("on_failure", "other"), [("stop", "skipped"), ("continue", "completed")])
async def test_a_failure_stops_the_plan_or_only_what_depends_on_it(site, boss, on_failure, other):
    tasks = task("bad"), task("a"), task("b", "a"), task("c", "bad"), task("d", "c")
    _, result, ended = await run(site, boss(plan(*tasks), "Summary.", on_failure=on_failure))

    assert result.status == "completed"
    assert list(ended.values()) == ["failed", "completed", other, "skipped", "skipped"]


async def test_ten_results_do_not_evict_the_question(site, boss):
    tasks = [task(f"task{n}") for n in range(10)]
    fields = {"window": Window(max_turns=1, max_messages=4), "policy": Policy(max_children=6)}
    agent = boss(plan(*tasks), "Summary.", fields=fields, max_result_chars=5)
    await run(site, agent)

    request = agent.model.requests[1]
    assert request.messages[0].text == "The question"
    assert [(r["result"], "truncated" in r) for r in reported(request).values()] == [
        ("Did t", True)
    ] * 10


async def test_an_invalid_plan_goes_back_to_the_model(site, boss, briefs):
    attempts = {
        "'a' is taken": plan(task("a"), task("a")),
        "not in the plan": plan(task("a", "nowhere")),
        "circle": plan(task("a", "b"), task("b", "a")),
        "'stranger' is not one of": plan(task("a", agent="stranger")),
        "too long": plan(*map(task, "abc")),
        "non-empty": plan(),
        "shorter": plan(task("a", description="x" * 70_000)),
        "accepted": plan(task("good")),
        "already": plan(task("second")),
    }
    agent = boss(list(attempts.values()), "Summary.", max_tasks=2)
    _, _, ended = await run(site, agent)

    for expected, result in zip(attempts, results(agent.model.requests[1]), strict=True):
        assert expected in result.text
    assert (ended, len(briefs)) == ({"good": "completed"}, 1)


async def test_without_a_summary_the_last_result_is_the_answer(site, boss):
    agent = boss(plan(task("a"), task("b", "a")), summary=False, max_result_chars=2)
    _, result, _ = await run(site, agent)

    assert result.output == "Did b"


async def test_without_a_summary_a_failed_task_fails_the_turn(site, boss):
    _, result, _ = await run(site, boss(plan(task("a"), task("bad")), summary=False))

    assert (result.status, result.code) == ("failed", "task_failed")
    assert "no luck" in result.reason


async def test_a_last_result_of_the_wrong_shape_goes_to_the_model(site, boss):
    class Answer(BaseModel):
        text: str

    agent = boss(plan(task("a")), '{"text": "Did a"}', summary=False, fields={"output": Answer})
    _, result, _ = await run(site, agent)

    assert result.output == Answer(text="Did a")


@pytest.mark.parametrize("depth", [1, 2])
async def test_tasks_go_to_the_agent_itself_and_plan_only_within_the_depth(site, depth):
    def answer(request):
        if request.tools and len(request.messages) == 1:
            return plan({"id": "again", "title": "Again"})
        return "Done."

    agent = Agent(
        name="boss", model=ScriptedModel.answering(answer), planning=Planning(max_depth=depth)
    )
    handle, _, _ = await run(site, agent)

    assert len(await site.turns.tree(handle.id)) == depth + 1


async def test_the_snapshot_follows_each_task_until_a_cancel(site, boss):
    tasks = task("a"), task("b", agent="asker"), task("c", "b")
    turns = await site.host(boss(plan(*tasks), agents=[asker("asker", "Well?")]))
    handle = await turns.start("boss", "Go")

    [request] = await pending(handle)
    now = await snapshot_where(handle, lambda now: states(now.plan)["a"] == "completed")
    assert states(now.plan) == {"a": "completed", "b": "running", "c": "pending"}
    assert now.plan.tasks[1].turn_id == request.turn_id
    await handle.cancel()
    await handle.result()
    ended = states((await handle.snapshot()).plan)
    assert ended == {"a": "completed", "b": "cancelled", "c": "skipped"}


async def test_tasks_spend_from_the_planners_budget(site, boss):
    model = ScriptedModel.answering(lambda _: reply("Spent.", input_tokens=595))
    tasks = [task("a", agent="spender"), task("b", "a", agent="spender")]
    agent = boss(
        plan(*tasks, task("c", "b", agent="spender")),
        agents=[Agent(name="spender", model=model)],
        fields={"policy": Policy(max_total_tokens=1000)},
    )
    _, result, ended = await run(site, agent)

    assert (result.status, result.usage.total_tokens) == ("budget_exceeded", 1215)
    assert ended == {"a": "completed", "b": "completed", "c": "skipped"}


async def test_a_plan_survives_new_runs_and_a_failed_summary(site, boss, briefs):
    chain = [task("a"), task("b", "a"), task("c", "b"), task("d", "c", "a")]
    agent = boss(plan(*chain), ConnectionError("down"), "Summary.")
    turns = await site.host(agent, max_history_events=20)
    result = await turns.run(agent, "Go", policy={"model_retry": {"initial_seconds": 0}})

    assert (result.output, list(map(title_of, briefs))) == ("Summary.", list("abcd"))
    assert agent.model.requests[1].messages == agent.model.requests[2].messages
    history = await site.temporal.get_workflow_handle(result.turn_id).fetch_history()
    assert history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id


async def test_each_turn_of_a_conversation_has_its_own_plan(site, boss):
    agent = boss(plan(task("a")), "First.", plan(task("a")), "Second.")
    turns = await site.host(agent)
    outputs = [(await turns.run(agent, "Go", conversation_id="chat")).output for _ in range(2)]

    assert outputs == ["First.", "Second."]
    assert reported(agent.model.requests[3])["a"]["result"] == "Did a"


@pytest.mark.parametrize(
    "policy",
    [{"agents": ["name"]}, {"max_tasks": 0}, {"max_depth": 0}, {"on_failure": "STOP"}],
    ids=str,
)
def test_a_policy_that_cannot_work_names_its_field(policy):
    with pytest.raises(DefinitionError, match=next(iter(policy))):
        Planning(**policy)
