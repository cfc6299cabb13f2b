"""Carries out a plan: launch the tasks that are ready, wave by wave, then report to the model."""

from collections.abc import Awaitable, Callable, Iterable

from agentturn.activities import moves
from agentturn.activities.step import Move, Step
from agentturn.activities.values import as_text
from agentturn.agents.control import Delegate
from agentturn.agents.planning import LEVELS_KEY, Agenda, Planning, Task
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.messages import ToolMessage, UserMessage
from agentturn.contract.protocol import Ending
from agentturn.contract.turn import Plan, PlanTask
from agentturn.journal import entries
from agentturn.journal.entries import Entry


async def plan_move(
    step: Step, planning: Planning, model_move: Callable[[], Awaitable[Move]]
) -> Move:
    """The plan's next move while it runs, and otherwise the model's."""
    agenda = Agenda.of(step.ctx)
    if agenda is None or not agenda.running:
        return await model_move()
    failed = _take_results(step, agenda)
    may_revise = failed and agenda.replans < planning.max_replans
    stops = failed and planning.on_failure == "stop"
    if not (may_revise or stops) and (ready := _ready(agenda)):
        move = await _launch(step, planning, agenda, ready)
    else:
        for task in () if may_revise else agenda.having("pending"):
            task.status = "skipped"
        report = await _report(step, planning, agenda)
        step.transcript = [*step.transcript, report]
        asks_model = may_revise or planning.summary
        move = await (model_move() if asks_model else _last_word(step, agenda, stopped=stops))
        move.before.insert(0, report)
        agenda.running = False
    agenda.keep(step.ctx)
    tasks = [PlanTask.model_validate(task, from_attributes=True) for task in agenda.tasks]
    move.plan = Plan(goal=agenda.goal, tasks=tasks)
    return move


def _take_results(step: Step, agenda: Agenda) -> bool:
    """Mark how the last wave's tasks ended. Returns whether any did not complete."""
    ended = {e.message.call_id: e for e in step.transcript if isinstance(e.message, ToolMessage)}
    wave = agenda.having("running")
    for task in wave:
        entry = ended[task.turn_id or ""]
        task.result = entry.id
        task.status = "completed" if entry.value["status"] == "completed" else "failed"
    return any(task.status != "completed" for task in wave)


def _ready(agenda: Agenda) -> list[Task]:
    completed = {task.id for task in agenda.having("completed")}
    return [task for task in agenda.having("pending") if completed.issuperset(task.depends_on)]


async def _launch(step: Step, planning: Planning, agenda: Agenda, ready: list[Task]) -> Move:
    wave = ready[: step.scene.turn.setup.policy.max_children]
    needed = {other for task in wave for other in task.depends_on}
    outcomes = await _outcomes(step, planning, (t for t in agenda.tasks if t.id in needed))
    versions = {agent.name: agent.version for agent in (step.scene.agent, *planning.agents)}
    variables = {LEVELS_KEY: planning._levels(step.ctx) - 1}
    launches = []
    for task in wave:
        earlier = (outcomes[other] for other in dict.fromkeys(task.depends_on))
        sections = {
            "The overall goal": agenda.goal,
            "Your task": f"{task.title}\n{task.description}".strip(),
            "Expected output": task.expected_output,
            "Results that it builds on": _lines(earlier),
        }
        brief = "\n\n".join(f"{heading}:\n{text}" for heading, text in sections.items() if text)
        child = Delegate(task.agent, brief, versions.get(task.agent), variables)
        launches.append(moves.Launch(child, task.id))
    move = moves.launch(step, launches)
    for task, call in zip(wave, move.calls, strict=True):
        assert call.child
        task.status, task.turn_id = "running", call.child.turn_id
    return move


async def _report(step: Step, planning: Planning, agenda: Agenda) -> Entry:
    """One hidden message, so that however many tasks there are, the question stays in view."""
    news = [task for task in agenda.tasks if not task.told]
    outcomes = await _outcomes(step, planning, news)
    for task in news:
        task.told = True
    advice = "Now answer the request. Say so if a part of it could not be done."
    is_whole = len(agenda.having("completed")) == len(agenda.tasks)
    if not is_whole and agenda.replans < planning.max_replans:
        advice = (
            "The plan has stopped. To go on, call revise_plan with all that is still to do. "
            "If you answer instead, the pending tasks are skipped."
        )
    text = f"How the plan's tasks stand:\n{_lines(outcomes.values())}\n\n{advice}"
    message = UserMessage(content=text, hidden=True)
    return Entry(id=f"{step.given.slot}.report", turn=step.scene.turn.key, message=message)


async def _outcomes(step: Step, planning: Planning, tasks: Iterable[Task]) -> dict[str, JsonObject]:
    outcomes = {}
    for task in tasks:
        outcome: JsonObject = {"task": task.id, "title": task.title, "status": task.status}
        if task.result:
            text, limit = await _result(step, task), planning.max_result_chars
            outcome["result" if task.status == "completed" else "error"] = text[:limit]
            if limit and len(text) > limit:
                outcome["truncated"] = f"This is {limit} of {len(text)} characters."
        outcomes[task.id] = outcome
    return outcomes


async def _result(step: Step, task: Task) -> str:
    assert task.result
    entry = next((e for e in reversed(step.transcript) if e.id == task.result), None)
    entry = entry or await step.scene.runtime.journal.read(entries.get, task.result)
    return entry.message.text if entry.message else ""


def _lines(outcomes: Iterable[JsonObject]) -> str:
    """As JSON, so that no task's result can pass itself off as another's."""
    return "\n".join(map(as_text, outcomes))


async def _last_word(step: Step, agenda: Agenda, *, stopped: bool) -> Move:
    """The turn's ending when the model writes no summary."""
    if not stopped and (completed := agenda.having("completed")):
        return moves.answer(step, await _result(step, completed[-1]))
    task = agenda.having("failed")[-1]
    reason = f"The task {task.id!r} did not complete. {await _result(step, task)}"
    return Move(ending=Ending(code="task_failed", reason=preview(reason, 2000)))
