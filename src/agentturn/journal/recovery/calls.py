"""Finds the calls that may have run, from what Temporal's history and the journal still have."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic_core import from_json

from agentturn.contract.base import JsonObject, Reference, preview
from agentturn.contract.internal import ids
from agentturn.contract.internal.names import OPEN, OUTSIDE_RESULT, STEP, TOOL, UNDO
from agentturn.contract.internal.payloads import CallOutcome, CallState
from agentturn.contract.internal.pending import PendingRequest
from agentturn.contract.messages import AssistantMessage
from agentturn.contract.recovery import PossibleCall
from agentturn.contract.requests import Request, with_edits
from agentturn.journal import requests
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.recovery.survey import Survey
from agentturn.journal.requests import claims
from agentturn.journal.turns import entries, progress, undos
from agentturn.journal.workflow_history import Run

_BEFORE_RUNNING = ("approval", "form")


@dataclass
class Call:
    turn_id: str
    call_id: str
    planned: CallState
    agent: str
    """The agent that made it. Empty if that is not known."""
    version: str
    may_have_run: bool = False
    result: str | None = None
    """How it begins."""
    is_recorded: bool = False
    """The journal has its result."""
    approvals: list[Request] = field(default_factory=list)
    """Its approvals, in order."""
    edits: list[JsonObject] = field(default_factory=list)
    approved: str | None = None
    """The digest of the arguments that were approved."""
    written: JsonObject | None = None
    """The arguments that the journal has."""
    undo: str | None = None
    """What came of its undo, if that was started."""

    @property
    def arguments(self) -> JsonObject | None:
        """Those that it ran with. `None` rather than a guess."""
        shown = [c.arguments for c in self.approvals if not Reference.within(c.arguments)]
        edited = [with_edits(before, edit) for before in shown for edit in self.edits]
        if self.approved:
            return next((a for a in [*shown, *edited] if ids.digest_of(a) == self.approved), None)
        if self.edits:  # an earlier release recorded no digest
            return edited[-1] if edited and len(self.edits) == 1 else None
        if shown or self.written is not None:
            return shown[-1] if shown else self.written
        with suppress(ValueError):
            return dict(from_json(self.planned.preview))
        return None

    @property
    def public(self) -> PossibleCall:
        return PossibleCall(
            turn_id=self.turn_id,
            call_id=self.call_id,
            tool=self.planned.tool,
            arguments=self.arguments,
            preview=self.planned.preview,
            result=self.result,
            was_undone=self.undo is not None,
        )

    def note(self, pending: PendingRequest | None) -> None:
        if pending and pending.request.kind == "approval":
            self.approvals.append(pending.request)

    def take(self, outcome: CallOutcome) -> None:
        self.note(pending := outcome.pending)
        self.planned.child = self.planned.child or outcome.child
        self.may_have_run |= not (pending and pending.request.kind in _BEFORE_RUNNING)
        self.result = outcome.preview if outcome.result else self.result


def calls_of(tx: Transaction, root: Survey) -> list[Call]:
    """Those with an effect that the root's model will not otherwise hear of, or that were undone.

    They lack a result in the journal, or belong to a descendant whose own answer is lost.
    """
    found = []
    for member in root.family():
        is_cut_off = member is not root and (member.is_behind or member.is_open_in_journal)
        for call in _calls_of_one(tx, member):
            planned = call.planned
            has_effect = not (planned.parallel or planned.local or planned.free or planned.child)
            if call.may_have_run and has_effect and (is_cut_off or not call.is_recorded):
                found.append(call)
    return found


def undos_of(root: Survey) -> dict[str, str]:
    """What came of each undo that the history shows, by its call."""
    found = {}
    for run in (run for member in root.family() for run in member.runs):
        for activity in run.activities:
            if activity.name == UNDO and activity.params:
                outcome = activity.outcome
                is_done = outcome is not None and not outcome.keys() & {"backoff", "asking"}
                found[activity.params["call_id"]] = undos.UNDONE if is_done else undos.UNKNOWN
    return found


def _calls_of_one(tx: Transaction, member: Survey) -> Iterator[Call]:
    calls: dict[str, Call] = {}
    for run in member.runs:
        _read_run(member.turn_id, run, calls)
    if member.turn and member.is_open_in_journal and (link := entries.last_link(tx, member.turn)):
        current = member.turn.current
        for index, planned in enumerate(progress.outcome_of(link).calls):
            call_id = ids.call(link.id, index)
            new = _new_call(member.turn_id, call_id, planned, current.agent, current.version)
            call = calls.setdefault(call_id, new)
            is_unseen = not (member.is_complete or planned.result)
            call.may_have_run |= is_unseen or claims.started(tx, call_id)
    undone = undos_of(member)
    for call in calls.values():
        call.undo = undone.get(call.call_id)
        if call.may_have_run:
            _read_journal(tx, member, call)
        yield call


def _new_call(turn_id: str, call_id: str, planned: CallState, agent: str, version: str) -> Call:
    """`agent` had the turn then. But an earlier recovery may have listed another agent's call."""
    request = planned.pending and planned.pending.request
    is_anothers = request and request.kind == "unknown_outcome" and request.actions
    return Call(turn_id, call_id, planned, "" if is_anothers else agent, version)


def _read_run(turn_id: str, run: Run, calls: dict[str, Call]) -> None:
    agent, version = str(run.input.get("agent", "")).strip(), ""
    for step in [run.state or {}, *run.outcomes(OPEN, STEP)]:
        named = step.get("next_agent") or step
        agent, version = named.get("agent") or agent, named.get("version") or version
        for index, body in enumerate(step.get("calls", ())):
            call_id, planned = ids.call(step["head"][0], index), CallState.model_validate(body)
            call = calls.setdefault(call_id, _new_call(turn_id, call_id, planned, agent, version))
            call.note(planned.pending)
            call.approved = planned.approved or call.approved
            call.may_have_run |= planned.counted
    for activity in run.activities:
        params, body = activity.params or {}, activity.outcome
        if follow_up := (body or {}).get("answer", {}).get("follow_up"):
            pending = PendingRequest.model_validate(follow_up)
            if asked := calls.get(ids.call_of(pending.request.request_id)):
                asked.note(pending)
        if activity.name not in (TOOL, OUTSIDE_RESULT):
            continue
        outcome = None if body is None else CallOutcome.model_validate(body)
        if (own := calls.get(_call_id(params, outcome))) is None:
            continue
        own.approved = params.get("approved") or own.approved
        if activity.name == OUTSIDE_RESULT:
            own.result = outcome.preview if outcome and own.may_have_run else own.result
        else:
            own.take(outcome or CallOutcome())
    for _, command in run.commands:
        edited = calls.get(ids.call_of(str(command.get("request_id"))))
        if edited and isinstance(edit := command.get("arguments"), dict):
            edited.edits += [] if edit in edited.edits else [edit]


def _call_id(params: JsonObject, outcome: CallOutcome | None) -> str:
    """A local activity's input is not in history, so its call is known by what it returned."""
    if params:
        return ids.call(params["reply"], params["index"])
    if outcome and outcome.result:
        return ids.call_of_result(outcome.result)
    return ids.call_of(outcome.pending.request.request_id) if outcome and outcome.pending else ""


def _read_journal(tx: Transaction, member: Survey, call: Call) -> None:
    reply_id, index = ids.split_call(call.call_id)
    reply = entries.find(tx, reply_id)
    if not (member.turn and reply and isinstance(reply.message, AssistantMessage)):
        return
    call.written = reply.completed.get(index, reply.message.tool_calls[index].arguments)
    asked = requests.of_call(tx, member.turn, call.call_id)
    for known in [known for known in asked if known.answer and known.answer.digest][-1:]:
        call.approvals.append(known.record.model_copy(update={"arguments": known.state.values[0]}))
        call.approved = call.approved or ids.digest_of(known.state.values[0])
    if done := claims.recorded_result(tx, call.call_id, ids.result(reply_id, index)):
        message = entries.get(tx, done).message
        call.is_recorded, call.result = True, preview(message.text, 2000) if message else ""
