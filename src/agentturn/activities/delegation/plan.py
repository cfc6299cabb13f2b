"""Carries out a plan: launch the tasks that are ready, wave by wave, then report to the model."""

from collections.abc import Iterable

from agentturn.activities.delegation.progress import Launch, launch
from agentturn.activities.runtime.storable import as_text
from agentturn.activities.step import actions
from agentturn.activities.step.context import Step, StepAction
from agentturn.activities.step.model_call import model_action
from agentturn.agents.agent import Agent
from agentturn.agents.control import Delegate
from agentturn.agents.planning import LEVELS_KEY, Planning, PlanProgress, Task
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import Ending
from agentturn.contract.messages import UserMessage
from agentturn.journal.turns import entries, transcripts
from agentturn.journal.turns.entries import Entry


async def plan_action(step: Step, agent: Agent, planning: Planning) -> StepAction | None:
    """The plan's next action, or `None` if no plan is running."""
    progress = PlanProgress.of(step.ctx)
    if progress is None or not progress.running:
        return None
    failed = _take_results(step, progress)
    may_revise = failed and progress.replans < planning.max_replans
    stops = failed and planning.on_failure == "stop"
    has_news = _was_just_steered(step)
    progress.steered = has_news and not stops
    may_revise = may_revise or progress.steered
    if not (may_revise or stops) and (ready := _ready(progress)):
        action = await _launch(step, planning, progress, ready)
    else:
        for task in () if may_revise else progress.with_status("pending"):
            task.status = "skipped"
        report = await _report(step, planning, progress)
        step.transcript = [*step.transcript, report]
        if may_revise or has_news or planning.summary:
            progress.keep(step.ctx)  # which decides the tools on offer
            action = await model_action(step, agent)
        else:
            action = await _end_without_summary(step, progress, stopped=stops)
        action.before.insert(0, report)
        progress.running = False
    progress.keep(step.ctx)
    action.plan = progress.shown()
    return action


def _was_just_steered(step: Step) -> bool:
    for entry in reversed(step.transcript):
        if entry.steers or (entry.message and entry.message.role == "assistant"):
            return entry.steers
    return False


def _take_results(step: Step, progress: PlanProgress) -> bool:
    """Mark how the last wave's tasks ended. Returns whether any did not complete."""
    ended = transcripts.results(step.transcript)
    wave = progress.with_status("running")
    for task in wave:
        entry = ended[task.turn_id or ""]
        task.result = entry.id
        task.status = "completed" if entry.value["status"] == "completed" else "failed"
    return any(task.status != "completed" for task in wave)


def _ready(progress: PlanProgress) -> list[Task]:
    completed = {task.id for task in progress.with_status("completed")}
    return [
        task for task in progress.with_status("pending") if completed.issuperset(task.depends_on)
    ]


async def _launch(
    step: Step, planning: Planning, progress: PlanProgress, ready: list[Task]
) -> StepAction:
    wave = ready[: step.hosted.turn.setup.policy.max_children]
    needed = {other for task in wave for other in task.depends_on}
    outcomes = await _outcomes(step, planning, (t for t in progress.tasks if t.id in needed))
    versions = {agent.name: agent.version for agent in (step.hosted.agent, *planning.agents)}
    variables = {LEVELS_KEY: planning._levels(step.ctx) - 1}
    launches = []
    for task in wave:
        earlier = (outcomes[other] for other in dict.fromkeys(task.depends_on))
        sections = {
            "The overall goal": progress.goal,
            "Your task": f"{task.title}\n{task.description}".strip(),
            "Expected output": task.expected_output,
            "Results that it builds on": _json_lines(earlier),
        }
        assignment = "\n\n".join(
            f"{heading}:\n{text}" for heading, text in sections.items() if text
        )
        child = Delegate(task.agent, assignment, versions.get(task.agent), variables)
        launches.append(Launch(child, task.id))
    action = launch(step, launches)
    for task, call in zip(wave, action.calls, strict=True):
        assert call.child
        task.status, task.turn_id = "running", call.child.turn_id
    return action


async def _report(step: Step, planning: Planning, progress: PlanProgress) -> Entry:
    """One hidden message, so that however many tasks there are, the question stays in view."""
    news = [task for task in progress.tasks if not task.told]
    outcomes = await _outcomes(step, planning, news)
    for task in news:
        task.told = True
    advice = "Now answer the request. Say so if a part of it could not be done."
    is_whole = len(progress.with_status("completed")) == len(progress.tasks)
    if progress.steered and progress.with_status("pending"):
        advice = (
            "The plan has stopped for the user's message above. To go on, call revise_plan with "
            "all that is still to do. If you answer instead, the pending tasks are skipped."
        )
    elif not is_whole and progress.replans < planning.max_replans:
        advice = (
            "The plan has stopped. To go on, call revise_plan with all that is still to do. "
            "If you answer instead, the pending tasks are skipped."
        )
    text = f"How the plan's tasks stand:\n{_json_lines(outcomes.values())}\n\n{advice}"
    message = UserMessage(content=text, hidden=True)
    return Entry(
        id=ids.part(step.params.step_id, "report"), turn=step.hosted.turn.key, message=message
    )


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
    entry = entry or await step.hosted.runtime.journal.read(entries.get, task.result)
    return entry.message.text if entry.message else ""


def _json_lines(outcomes: Iterable[JsonObject]) -> str:
    """As JSON, so that no task's result can pass itself off as another's."""
    return "\n".join(map(as_text, outcomes))


async def _end_without_summary(step: Step, progress: PlanProgress, *, stopped: bool) -> StepAction:
    """The turn's ending when the model writes no summary."""
    if not stopped and (completed := progress.with_status("completed")):
        return actions.answer(step, await _result(step, completed[-1]))
    task = progress.with_status("failed")[-1]
    reason = f"The task {task.id!r} did not complete. {await _result(step, task)}"
    return StepAction(ending=Ending(code="task_failed", reason=preview(reason, 2000)))
