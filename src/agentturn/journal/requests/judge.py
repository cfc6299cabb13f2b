"""What an answer does to a request. It is a pure function, and nothing else makes this choice.

The worker records what `judge` says. A client calls it too, to tell a sender what will happen
while no worker runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from pydantic import Field

from agentturn.contract.base import JsonObject
from agentturn.contract.internal import ids
from agentturn.contract.internal.encoding import Internal
from agentturn.contract.internal.pending import Answer, ApprovalRules, PendingRequest, Stage
from agentturn.contract.records import DecisionRecord
from agentturn.contract.requests import (
    RUN_ELSEWHERE,
    Decision,
    DecisionOutcome,
    Request,
    changed_by,
    refused,
    with_edits,
    wrong_action,
)
from agentturn.journal.requests import new
from agentturn.journal.requests.approvers import Approval, Needed, is_among, still_needed
from agentturn.journal.requests.same_as_shown import is_as_shown

_REPLY_WITHDRAWN = "The user has written again, which opened a new request, or the turn has ended"


class RequestState(Internal):
    """All that is recorded of a request that bears on an answer to it."""

    pending: PendingRequest
    decisions: list[DecisionRecord] = Field(default_factory=list)
    """Those that counted, in order."""
    decision: Decision | None = None
    """The one that closed it."""
    answer: Answer | None = None
    """How it was closed."""
    written: JsonObject | None = None
    """After an edit, the arguments before they are completed."""

    @property
    def values(self) -> tuple[JsonObject, bool]:
        """The arguments that it stands for, and whether they are completed."""
        if self.decision and self.decisions[-1].arguments is not None:
            return self.decisions[-1].arguments, True
        edits = self.decision.arguments if self.decision else None
        return with_edits(self.pending.request.arguments, edits), self.pending.is_complete


@dataclass(frozen=True)
class Check:
    """What today's code makes of the call, with the answer's edits or values."""

    arguments: JsonObject = field(default_factory=dict)
    schema: JsonObject | None = None
    stages: Sequence[Stage] = ()
    written: JsonObject | None = None
    """After an edit, the arguments before they are completed."""
    is_as_typed: bool = True
    """False if a validator has made something else of an edit."""
    denial: str | None = None
    refusal: DecisionOutcome | None = None
    """The tool is missing, the values are not valid, or the policy failed."""


@dataclass(frozen=True)
class Facts:
    """What else a judgement depends on."""

    at: datetime
    """When the answer was given."""
    starters: Sequence[str] = ()
    approvals: Sequence[Approval] = ()
    """Those that the call has so far."""
    check: Check | None = None
    """Left out where today's code cannot be asked. It is asked again before the call starts."""
    remembered_from: str | None = None


@dataclass(frozen=True)
class Judgement:
    outcome: DecisionOutcome
    """What the sender is told."""
    made: DecisionRecord | None = None
    """Set if the decision counts."""
    answer: Answer | None = None
    """Set if the request closes."""


def judge(state: RequestState | None, decision: Decision, facts: Facts) -> Judgement:
    if state is None:
        reason = f"This turn has no open request {decision.request_id!r}. See its snapshot."
        return Judgement(refused("unknown_request", reason))
    if first := next((made for made in state.decisions if _repeats(decision, made)), None):
        return Judgement(outcome_of(state, first))
    if state.answer:
        return Judgement(_too_late(state.pending.request, state.answer))
    if refusal := _refusal(state.pending.request, decision, facts):
        return Judgement(refusal)
    made = DecisionRecord(
        decision=decision,
        at=facts.at,
        remembered=bool(decision.remember),
        remembered_from=facts.remembered_from,
    )
    if decision.action != "approve":
        return _close(made, "rejected" if decision.action == "reject" else "submitted")
    if facts.check is None:
        return _approve(state.pending, made)
    if changed_by(state.pending.request.arguments, decision.arguments):
        return _approve_edit(state.pending, made, facts.check, facts)
    return _approve_checked(state.pending, made, facts.check, facts)


def outcome_of(state: RequestState, made: DecisionRecord) -> DecisionOutcome:
    """What the sender of a decision that counted was told."""
    return _accepted(made, state.answer if made.decision == state.decision else None)


def _repeats(decision: Decision, made: DecisionRecord) -> bool:
    first = made.decision
    return bool(first.command_id) and (first.command_id, first.action) == (
        decision.command_id,
        decision.action,
    )


def _too_late(request: Request, answer: Answer) -> DecisionOutcome:
    if answer.status == "superseded":
        cause = answer.reason or f"{answer.by} edited the call."
        following = answer.follow_up.request.request_id if answer.follow_up else None
        advice = f"Decide on its new request, {following}." if following else "See the inbox."
        return refused("superseded", f"{cause} {advice}", answer.by, next_request_id=following)
    if answer.by:
        reason = f"The request was already {answer.status} by {answer.by}."
        return refused("already_decided", reason, answer.by)
    if request.kind == "reply":
        why = "No reply came in time" if answer.status == "expired" else _REPLY_WITHDRAWN
        return refused(answer.status, f"{why}, so this one was not sent.")
    if request.kind in RUN_ELSEWHERE:
        code = "expired" if answer.status == "expired" else "turn_ended"
        what = "The request has expired" if code == "expired" else "The turn has ended"
        return refused(code, f"{what}, and the call's outcome is recorded as unknown.")
    reason = {
        "denied": f"The policy now denies the call, so it did not run. {answer.reason}",
        "expired": "The request has expired, so its call was rejected.",
        "settled": "The call's own result has arrived, so there is nothing to decide.",
    }.get(answer.status, "The request was withdrawn, as the turn no longer needs an answer.")
    return refused(answer.status, reason)


def _refusal(request: Request, decision: Decision, facts: Facts) -> DecisionOutcome | None:
    """Why an open request does not take this decision. It stays open."""
    by = decision.by
    if request.expires_at and request.expires_at <= facts.at:
        return _too_late(request, Answer(status="expired"))
    if refusal := wrong_action(request, decision):
        return refusal
    if decision.arguments and request.kind != "approval":
        return refused("invalid_command", "Only an approval's arguments can be edited.")
    if not request.allow_starter and is_among(by, facts.starters):
        reason = f"{by} started, steered or forked this turn. Someone else must decide."
        return refused("own_request", reason)
    if request.only_for and by != request.only_for:
        return refused("not_starter", "Only whoever started the turn may answer for its tools.")
    so_far = [*request.approved_earlier, *request.approved_by]
    if decision.action == "approve" and is_among(by, so_far):
        return refused("already_approved", f"{by} has approved this call. Someone else must too.")
    if decision.remember and not request.remember_as:
        reason = "remember needs a request with remember_as, which a quorum never has."
        return refused("invalid_command", reason)
    return facts.check.refusal if facts.check else None


def _approve_checked(
    pending: PendingRequest, made: DecisionRecord, check: Check, facts: Facts
) -> Judgement:
    request, shown = pending.request, pending.request.arguments or {}
    if check.denial is not None:
        answer = Answer(status="denied", reason=check.denial)
        return Judgement(_too_late(request, answer), answer=answer)
    if not is_as_shown(shown, check.arguments, is_complete=pending.is_complete):
        answer = Answer(status="superseded", reason="A deploy has changed the call's values.")
        answer.follow_up = _for_other_values(pending, check)
        return Judgement(_too_late(request, answer), answer=answer)
    own = Approval.of(request, made.decision.by, was_remembered=bool(made.remembered_from))
    approvals = [*facts.approvals, own]
    if not still_needed(check.stages, approvals + _still_to_come(pending), facts.starters).stages:
        return _approve(pending, made)
    following = _replacement(pending, check, still_needed(check.stages, approvals, facts.starters))
    reason = "The policy now asks for other approvals."
    return _close(made, "superseded", following, reason=reason)


def _still_to_come(pending: PendingRequest) -> list[Approval]:
    """The approvals that the request will ask for after this one. Nobody knows their names yet."""
    request = pending.request
    roles = [request.role] * (request.remaining - 1)
    roles += [stage.role for stage in pending.later for _ in range(stage.approvals)]
    return [Approval(f"\0{number}", role) for number, role in enumerate(roles)]


def _approve_edit(
    pending: PendingRequest, made: DecisionRecord, check: Check, facts: Facts
) -> Judgement:
    """Only the editor has seen the new values, so no other approval carries over."""
    request, decision = pending.request, made.decision
    if check.denial is not None:
        return Judgement(refused("denied", f"The policy denies the edited call. {check.denial}"))
    made = made.model_copy(update={"arguments": check.arguments})
    edited = changed_by(request.arguments, decision.arguments)
    shown, values = (
        {name: value for name, value in arguments.items() if name not in edited}
        for arguments in (request.arguments or {}, check.arguments)
    )
    if check.is_as_typed and is_as_shown(shown, values, is_complete=pending.is_complete):
        own = [Approval.of(request, decision.by)]
        needed = still_needed(check.stages[:1], own, facts.starters)
        needed.stages += check.stages[1:]
    else:  # a validator or a deploy has changed what the editor typed
        needed = Needed(_asked_anew(pending, check))
    if needed.stages:
        return _close(made, "superseded", _replacement(pending, check, needed))
    made = made.model_copy(update={"remaining": 0 if pending.rules else None})
    return _close(made, "approved", digest=ids.digest_of(check.arguments))


def _approve(pending: PendingRequest, made: DecisionRecord) -> Judgement:
    request = pending.request
    made = made.model_copy(update={"remaining": pending.outstanding - 1 if pending.rules else None})
    if request.remaining > 1:
        return Judgement(_accepted(made, None), made)
    if not pending.later:
        values = with_edits(request.arguments, made.decision.arguments)
        is_approval = request.kind == "approval"
        return _close(made, "approved", digest=ids.digest_of(values) if is_approval else None)
    following = new.approval(
        new.Place.after(request), request.tool, request.arguments, request.schema_, pending.later
    )
    following.rules, following.is_complete = following.rules or ApprovalRules(), pending.is_complete
    names = [*request.approved_earlier, *request.approved_by, made.decision.by]
    following.update(approved_earlier=names)
    return _close(made, "approved", following)


def _close(
    made: DecisionRecord,
    status: str,
    following: PendingRequest | None = None,
    *,
    digest: str | None = None,
    reason: str | None = None,
) -> Judgement:
    if following:
        made = made.model_copy(update={"remaining": following.outstanding})
    by = made.decision.by
    answer = Answer(status=status, by=by, follow_up=following, digest=digest, reason=reason)
    return Judgement(_accepted(made, answer), made, answer)


def _accepted(made: DecisionRecord, answer: Answer | None) -> DecisionOutcome:
    following = answer.follow_up.request.request_id if answer and answer.follow_up else None
    return DecisionOutcome(
        outcome="accepted",
        decided_by=made.decision.by,
        remaining=made.remaining,
        next_request_id=following,
    )


def asked_before_start(
    place: new.Place,
    tool: str,
    last: RequestState | None,
    check: Check,
    approvals: Sequence[Approval],
    starters: Sequence[str],
) -> PendingRequest | None:
    """The approval that a call still needs, given its `last` one and today's code."""
    if check.denial is not None:
        return None
    if last is None:
        stages = check.stages
        return new.approval(place, tool, check.arguments, check.schema, stages) if stages else None
    (shown, is_complete), old = last.values, last.pending.model_copy()
    old.update(arguments=shown, expires_at=None, escalates_at=None, escalated=False)
    if check.refusal:  # it waits for a fix or a rejection, and so the model does not give up
        stage = _asked_anew(old, check)[0]
        stage.message = f"{check.refusal.reason} Deploy a fix and approve again, or reject it."
        unchanged = Check(arguments=shown, schema=old.request.schema_)
        pending = _replacement(old, unchanged, Needed([stage]), place)
        pending.is_complete = is_complete
        return pending
    if not is_as_shown(shown, check.arguments, is_complete=is_complete):
        return _for_other_values(old, check, place)
    needed = still_needed(check.stages, approvals, starters)
    return _replacement(old, check, needed, place) if needed.stages else None


def _for_other_values(
    old: PendingRequest, check: Check, place: new.Place | None = None
) -> PendingRequest:
    pending = _replacement(old, check, Needed(_asked_anew(old, check)), place)
    pending.is_for_other_values = True
    return pending


def _asked_anew(old: PendingRequest, check: Check) -> list[Stage]:
    """Values that nobody has seen go to a person, even if today's policy would allow them."""
    same = Stage(**old.request.model_dump(include={"role", "approvals", "allow_starter"}))
    return list(check.stages) or [same]


def _replacement(
    old: PendingRequest, check: Check, needed: Needed, place: new.Place | None = None
) -> PendingRequest:
    """The request that takes the place of `old`, with the approvals that carry over."""
    was, first = old.request, needed.stages[0]
    pending = new.approval(
        place or new.Place.after(was), was.tool, check.arguments, check.schema, needed.stages
    )
    pending.rules = pending.rules or ApprovalRules()
    pending.rules.may_be_remembered = False  # a remembered approval does not answer for a change
    pending.update(
        replaces=was.request_id,
        changes=new.changes(was.arguments or {}, check.arguments),
        approved_by=needed.approved_by,
        approved_earlier=needed.approved_earlier,
        remaining=first.approvals - len(needed.approved_by),
        expires_at=was.expires_at,
    )
    if (first.role, first.escalate_to) == (was.role, was.escalate_to):
        pending.update(escalates_at=was.escalates_at, escalated=was.escalated)
    return pending
