"""`check`: what new code would do to the open turns. The worker's own checks give each answer."""

import asyncio
import uuid
from collections.abc import Awaitable, Sequence
from dataclasses import replace
from typing import Literal

from agentturn.activities.runtime.agents import AnyAgent, Loader
from agentturn.activities.runtime.runtime import HostedTurn, Runtime
from agentturn.activities.step.available_tools import find_tool, offer
from agentturn.activities.step.context import Step
from agentturn.activities.step.stream import Stream
from agentturn.activities.tools.check import check_again
from agentturn.activities.tools.recorded_call import RecordedCall
from agentturn.agents.agent import Agent
from agentturn.agents.control import StopTurn, TaskComplete
from agentturn.agents.middleware import Middleware
from agentturn.agents.person import Person
from agentturn.agents.schema.json_data import differences
from agentturn.agents.templates import render
from agentturn.agents.tools.forms import Form, forms_named
from agentturn.agents.tools.interruptions import SignInRequired
from agentturn.client.client import TurnClient
from agentturn.contract.base import OneOf, Received
from agentturn.contract.errors import AgentTurnError, DefinitionError
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import StepInput
from agentturn.contract.internal.pending import PendingRequest
from agentturn.contract.requests import RUN_ELSEWHERE, Decision
from agentturn.journal.db.errors import JournalDown
from agentturn.journal.requests import StoredRequest, approvers
from agentturn.journal.requests.judge import Check, Facts, asked_before_start, judge
from agentturn.journal.turns import entries, transcripts
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import StoredTurn
from agentturn.journal.turns.undos import StoredUndo
from agentturn.redaction import describe, redact
from agentturn.replay import open_turns
from agentturn.replay.hosting import Hosting, OnProgress
from agentturn.replay.name_clashes import check_names
from agentturn.replay.open_turns import OpenTurn
from agentturn.teams.team import Team

_BATCH = 50
_WORDING = {("title",), ("description",), ("default",), ("examples",), ("format",)}
_CODES = {"invalid_arguments": "arguments_changed", "invalid_definition": "tool_conflict"}
Code = Literal[
    "agent_missing", "tool_missing", "arguments_changed", "denied", "needs_more", "form_changed",
    "undo_missing", "template_error", "tool_conflict", "policy_error", "tool_source_error",
    "middleware_error",
]  # fmt: skip


class Problem(Received):
    """One way in which the new code would affect an open turn."""

    turn_id: str | None
    """`None` for a problem that every new turn of an agent would have."""
    scope: str = ""
    """Whose turn it is. Empty if the turn has no scope."""
    request_id: str | None = None
    """The open request that it concerns, if there is one."""
    code: OneOf[Code]
    """The kind of problem, such as `tool_missing`."""
    message: str
    """What would go wrong, in words."""


async def check(
    turns: TurnClient,
    *agents: AnyAgent | str,
    loader: Loader | None = None,
    middleware: Sequence[Middleware] = (),
    on_progress: OnProgress | None = None,
) -> list[Problem]:
    """The problems that the open turns would have with this code. It needs no worker.

    Args:
        turns: The deployment. A scoped client checks only its own turns.
        agents: All that the new worker would host: agents, teams, files or modules.
        loader: The new worker's loader.
        middleware: The new worker's middleware for all agents.
        on_progress: Takes how many turns are checked, and how many there are.
    """
    records = turns._journal
    runtime = Hosting(agents, loader, middleware).on(await records.whole())
    keys, problems = await records.read(open_turns.keys), list[Problem]()
    for start in range(0, len(keys), _BATCH):
        batch = await records.read(open_turns.read, keys[start : start + _BATCH])
        for found in await asyncio.gather(*(_problems(runtime, each) for each in batch)):
            problems += found
        if on_progress:
            on_progress(min(start + _BATCH, len(keys)), len(keys))
    for agent in runtime.registry:
        try:
            if isinstance(agent, Agent):
                await check_names(agent)
        except DefinitionError as error:
            if all(problem.message != str(error) for problem in problems):
                problems.append(Problem(turn_id=None, code="tool_conflict", message=str(error)))
    return problems


async def _problems(runtime: Runtime, waiting: OpenTurn) -> list[Problem]:
    turn, found = waiting.turn, list[Problem]()

    async def passes(work: Awaitable[object], request: StoredRequest | None = None) -> bool:
        """Each check raises an error that has the problem's code."""
        try:
            await work
        except (StopTurn, TaskComplete):  # the code means to end the turn
            pass
        except SignInRequired:  # the turn would wait for its starter, which loses nothing
            pass
        except JournalDown:
            raise
        except Exception as error:
            known = isinstance(error, AgentTurnError)
            code = getattr(error, "code", "") if known else "middleware_error"
            message = redact(str(error)) if known else f"The agent's code raised {describe(error)}"
            problem = Problem(
                turn_id=turn.id,
                scope=turn.scope,
                request_id=request.record.request_id if request else None,
                code=_CODES.get(code, code),
                message=message,
            )
            found.extend([] if problem in found else [problem])
            return False
        return True

    first = next((request for _, request in waiting.calls if request), None)
    if turn.setup.kind != "reminder" and await passes(_hosted(runtime, turn), first):
        hosted = await _hosted(runtime, turn)
        for call, request in waiting.calls:
            await passes(_check_call(hosted, waiting, call, request), request)
        await passes(_check_next_step(hosted, waiting), first)
        for undo, owner in waiting.undos:
            await passes(_check_undo(runtime, undo, owner))
    if waiting.agent_to_tell:
        await passes(_agent(runtime, waiting.agent_to_tell, None), first)
    return found


async def _agent(runtime: Runtime, name: str, version: str | None) -> AnyAgent:
    try:
        return await runtime.registry.get(name, version, pinned=True)
    except AgentTurnError:
        others = ", ".join(agent.version for agent in runtime.registry if agent.name == name)
        fault = (
            f"The agent {name!r} has no version {version}, only {others}. Keep hosting the old one."
            if others
            else f"There is no agent {name!r}. Keep hosting it."
        )
        raise AgentTurnError(fault, code="agent_missing") from None


async def _hosted(runtime: Runtime, turn: StoredTurn) -> HostedTurn:
    return HostedTurn(runtime, turn, await _agent(runtime, turn.agent, turn.version))


async def _check_call(
    hosted: HostedTurn, waiting: OpenTurn, call: RecordedCall, request: StoredRequest | None
) -> None:
    if child := call.planned.child:
        await _agent(hosted.runtime, child.agent, child.version)
        return
    kind = request.record.kind if request else None
    if kind in RUN_ELSEWHERE or isinstance(hosted.agent, Person):
        return
    if request and kind == "approval":
        call = call.with_request(request.as_opened)
    checked = await check_again(hosted, call)
    if call.planned.background:  # it has yet to get its own turn, where people will be asked
        _check_ruling(waiting, call, None, replace(checked.check or Check(), stages=[]))
        return
    if request and kind == "form":
        _check_form(hosted.agent, request.pending, checked.form)
    if request and request.pending.parameter:
        if checked.tool:
            return
    elif checked.check is None:
        fault = f"{call.asked.name} now takes a form, which someone must fill in first."
        raise AgentTurnError(fault, code="form_changed")
    assert checked.check
    _check_ruling(waiting, call, request if kind == "approval" else None, checked.check)


def _check_ruling(
    waiting: OpenTurn, call: RecordedCall, request: StoredRequest | None, check: Check
) -> None:
    """What would happen if someone approved the request, or else if the call were to start."""
    name = call.asked.name
    if refusal := check.refusal:
        is_missing = refusal.code == "tool_missing"
        fault = f"The agent {waiting.turn.agent!r} no longer has the tool {name!r}."
        raise AgentTurnError(fault if is_missing else refusal.reason or "", code=refusal.code or "")
    if check.denial is not None:
        raise AgentTurnError(f"The policy now denies {name}. {check.denial}", code="denied")
    given = approvers.given([answer.record for answer in call.answers])
    if request:
        anyone = Decision(action="approve", request_id="-", by=uuid.uuid4().hex)
        facts = Facts(request.record.opened_at, waiting.starters, given, check)
        answer = judge(request.state, anyone, facts).answer
        asked = answer.follow_up if answer and answer.status == "superseded" else None
    else:
        last = call.last_approval.state if call.last_approval else None
        place = call.next_place(waiting.turn.id)
        asked = asked_before_start(place, name, last, check, given, waiting.starters)
    if asked and asked.is_for_other_values:
        changed = ", ".join(asked.request.changes or ())
        fault = f"{name} would get other values for {changed}, so it must be approved anew."
        raise AgentTurnError(fault, code="arguments_changed")
    if asked:
        roles = ", then ".join(f"{s.approvals} of {s.role or 'anyone'}" for s in check.stages)
        raise AgentTurnError(f"{name} now needs other approvals: {roles}.", code="needs_more")


def _check_form(agent: AnyAgent, shown: PendingRequest, now: PendingRequest | None) -> None:
    """A form that a tool's body asks for is known only by its name."""
    if shown.parameter:
        is_same = now and now.parameter == shown.parameter
        schemas = [now.request.schema_] if now and is_same else []
        if not schemas and shown.request.tool not in getattr(agent, "_tools", ()):
            return  # the tool is missing, and that is the problem
    else:
        listed: list[Form[object]] = [
            f for f in getattr(agent, "forms", ()) if f.name == shown.form
        ]
        schemas = [form._request_schema() for form in listed or forms_named(shown.form)]
        if not schemas:
            return
    for schema in schemas:
        paths = differences(shown.request.schema_, schema)
        if all(path[-1:] in _WORDING and path[-2:-1] != ("properties",) for path in paths):
            return
    fault = f"The form {shown.form!r} no longer has the fields that a person is being shown."
    raise AgentTurnError(fault, code="form_changed")


async def _check_next_step(hosted: HostedTurn, waiting: OpenTurn) -> None:
    """Its templates can be filled in, and no two of its tools have one name."""
    agent, turn, journal = hosted.agent, hosted.turn, hosted.runtime.journal
    if isinstance(agent, Team) and not any(member.output_key for member in agent.members):
        render(agent.instructions, turn.setup.variables)
    if isinstance(agent, Person) and turn.setup.handed_from:
        await _agent(hosted.runtime, turn.setup.handed_from, None)
    if not isinstance(agent, Agent) or agent.function or turn.setup.background_of:
        return
    for transfer in agent._transfers:
        await _agent(hosted.runtime, transfer.to, transfer.version)
    params = StepInput(turn_ref="", step_id="", head=waiting.head, step=waiting.step + 1)
    step = Step(
        hosted=hosted,
        params=params,
        ctx=hosted.context(params.head, params.step, waiting.usage, waiting.state),
        transcript=[],
        question=Entry(id=turn.question),
        stream=Stream(hosted, lambda _: False),
    )
    if any(group.when is not None for group in agent._groups):  # they show by what was said
        step.transcript = await journal.read(transcripts.load, params.head)
        step.question = await journal.read(entries.get, turn.question)
    await offer(step, agent)


async def _check_undo(runtime: Runtime, undo: StoredUndo, owner: StoredTurn) -> None:
    hosted = await _hosted(runtime, owner)
    state = await runtime.journal.read(entries.merged, undo.call.patches)
    head = [ids.split_call(undo.call_id)[0]]
    ctx = hosted.context(head, undo.call.step, undo.call.usage, state)
    try:
        if (await find_tool(hosted.agent, undo.tool, ctx, undo.call.source)).undo:
            return
    except AgentTurnError as error:
        if error.code != "unknown_tool":
            raise
    fault = f"{undo.tool} has run, and {owner.agent!r} could no longer undo it if the turn failed."
    raise AgentTurnError(fault, code="undo_missing")
