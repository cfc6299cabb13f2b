"""A team's step: read its members' results, and let the protocol say what comes next."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import Any

from agentturn.activities.delegation.progress import Launch, launch
from agentturn.activities.delegation.team_briefing import modes_of
from agentturn.activities.delegation.team_run import StepRun
from agentturn.activities.runtime.storable import as_json, as_text
from agentturn.activities.step import actions
from agentturn.activities.step.answers import as_output, fitted
from agentturn.activities.step.context import Step, StepAction
from agentturn.agents.agent import Agent
from agentturn.agents.control import Delegate, StopTurn, TaskComplete
from agentturn.agents.network_retries import with_retries
from agentturn.agents.remote import Remote
from agentturn.agents.schema.shape import Invalid, Shape
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal.payloads import Ending
from agentturn.redaction import describe, redact
from agentturn.teams import Hierarchical, schemas, trace
from agentturn.teams.assignments import Assignment, Finish, Report
from agentturn.teams.team import Interceptor, Skip, Team


async def team_action(step: Step, team: Team[Any]) -> StepAction:
    run = StepRun.of(step, team)
    interceptors = [layer for layer in step.hosted.middleware if isinstance(layer, Interceptor)]
    for report in run.last_round:
        for layer in reversed(interceptors) if report.turn_id else ():
            await with_retries(partial(layer.after_member, run, report))
    decision = await _ask_protocol(run)
    if isinstance(decision, Finish):
        return actions.answer(step, await _in_shape(run, decision.output))
    if ending := _limit(run):
        return StepAction(ending=ending)
    prepared = [await _prepare(run, assignment, interceptors) for assignment in decision]
    starting = [(item, child) for item, child in prepared if child]
    launches = [Launch(child) for _, child in starting]
    action = launch(step, launches) if launches else StepAction(hidden_from_model=True)
    for (item, _), call in zip(starting, action.calls, strict=True):
        item.turn_id = call.child.turn_id if call.child else None
    action.before.append(trace.round_entry(step.params.step_id, [item for item, _ in prepared]))
    return action


async def _ask_protocol(run: StepRun) -> Sequence[Assignment] | Finish:
    protocol = run.team.protocol or Hierarchical()
    name = f"The protocol {type(protocol).__name__}"
    try:
        decision = await protocol.next(run)
    except (AgentTurnError, StopTurn, TaskComplete):
        raise
    except Exception as error:
        raise AgentTurnError(f"{name} raised {describe(error)}", code="protocol_error") from error
    if isinstance(decision, Finish):
        return decision
    assignments: Sequence[Any] = decision if isinstance(decision, list | tuple) else [decision]
    if assignments and all(isinstance(item, Assignment) for item in assignments):
        return assignments
    raise AgentTurnError(
        f"{name} returned {preview(repr(decision))}. "
        "Return an Assignment, a list with at least one, or Finish.",
        code="protocol_error",
    )


async def _in_shape(run: StepRun, output: Any) -> Any:
    output = as_output(output, run.step.hosted.output_shape, "The team's answer")
    try:
        return fitted(output, shape) if (shape := run.step.hosted.output_shape) else output
    except Invalid:
        return (await run.merge({"reports": run.recent, "draft_answer": output})).output


def _limit(run: StepRun) -> Ending | None:
    team = run.team
    if team.max_repeats and (cycle := _cycle(run.trace, team.max_repeats)):
        reason = (
            f"The team is going in circles: {', then '.join(cycle)} gave the same answers to the "
            f"same tasks {team.max_repeats} times in a row (max_repeats)."
        )
        return Ending(code="team_loop", reason=preview(reason, 2000))
    if run.rounds >= team.max_rounds:
        latest = ", ".join(report.member for report in run.trace[-4:])
        reason = (
            f"The team had no answer when it reached max_rounds ({team.max_rounds}). "
            f"The last to work were: {latest}."
        )
        return Ending(status="max_steps_reached", code="max_rounds", reason=reason)
    return None


def _cycle(reports: Sequence[Report], repeats: int) -> list[str]:
    """The members of the rounds that the trace ends in, if it has those `repeats` times over."""
    rounds = [
        [(r.member, r.task, r.status, r.output, r.extras) for r in group]
        for _, group in groupby(reports, key=lambda report: report.round)
    ]
    for period in range(1, len(rounds) // repeats + 1):
        if rounds[-1] == rounds[-1 - period] and (
            rounds[-period * repeats :] == rounds[-period:] * repeats
        ):
            return [" and ".join(said[0] for said in each) for each in rounds[-period:]]
    return []


async def _prepare(
    run: StepRun, assignment: Assignment, interceptors: Sequence[Interceptor]
) -> tuple[trace.Assigned, Delegate | None]:
    run.member(assignment.member)
    data, skipped = assignment.data, None  # the protocol counts on its data, whatever is replaced
    try:
        for layer in interceptors:
            changed = await with_retries(partial(layer.before_member, run, assignment))
            assignment = changed or assignment
    except Skip as skip:
        skipped = redact(str(skip)) or "An interceptor said so."
    item = trace.Assigned(
        member=assignment.member,
        task=as_text(as_json(assignment.task, "An assignment's task")).strip(),
        data=as_json(data, "An assignment's data"),
        skipped=skipped,
    )
    return item, None if skipped else _delegate(run, assignment, item)


def _delegate(run: StepRun, assignment: Assignment, item: trace.Assigned) -> Delegate:
    """The member's turn. Notes in `item` how its output is to be read."""
    member, context = run.member(item.member), run.or_recent(assignment.context)
    item.extras = dict(assignment.extras) or None
    is_local_agent = isinstance(member, Agent) and not isinstance(member, Remote)
    if isinstance(member, Agent) and is_local_agent and member.function:
        facts = {"request": run.request} | run.briefing.facts(context)
        task = item.task or run.request.strip() or "(no text)"
        return Delegate(member.name, task, member.version, run.keyed | {"team": facts})
    schema = None
    if member.output is None and not (isinstance(member, Agent) and member.require_done):
        if assignment.output not in (None, str):
            schema = Shape(assignment.output, "An assignment's output").schema
        if item.extras and is_local_agent:
            schema, item.wrapped, item.extras = _wrapped(schema, item.extras), True, None
    content = run.briefing.content(item.task, context, modes_of(member))
    return Delegate(member.name, content, member.version, run.keyed, schema)


def _wrapped(answer: JsonObject | None, extras: JsonObject) -> JsonObject:
    answer = dict(answer or schemas.text("Your answer, or what you have done so far."))
    definitions = {"$defs": answer.pop("$defs")} if "$defs" in answer else {}
    return Shape(
        schemas.record(answer=answer, **extras) | definitions, "An assignment's extras"
    ).schema
