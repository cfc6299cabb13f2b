"""What the sender of a decision is told, given what the journal has recorded of its request."""

from agentturn.contract.internal.payloads import Verdict
from agentturn.contract.records import DecisionRecord, RequestRecord
from agentturn.contract.requests import RUN_ELSEWHERE, Decision, DecisionOutcome, refused
from agentturn.journal.requests import StoredRequest


def accepted(made: DecisionRecord, next_request_id: str | None = None) -> DecisionOutcome:
    return DecisionOutcome(
        outcome="accepted",
        decided_by=made.decision.by,
        remaining=made.remaining,
        next_request_id=next_request_id,
    )


def first_answer(record: RequestRecord, decision: Decision) -> DecisionOutcome | None:
    """What a decision that counted was told, if this one repeats its `command_id`."""
    for made in record.decisions if decision.command_id else ():
        first = made.decision
        if (first.command_id, first.action) == (decision.command_id, decision.action):
            return accepted(made, record.next_request_id if first == record.decision else None)
    return None


def verdict_on(known: StoredRequest | None, decision: Decision) -> Verdict:
    """The reply to a decision on a request that is not open. Only a repeat passes."""
    if known is None or known.answer is None:
        reason = f"This turn has no open request {decision.request_id!r}. See its snapshot."
        return Verdict(refusal=refused("unknown_request", reason))
    answer = known.answer
    if repeated := first_answer(known.record, decision):
        return Verdict(answer=answer, accepted=repeated)
    if answer.status == "superseded":
        successor = known.record.next_request_id
        reason = f"{answer.by} edited the call. Decide on its new request, {successor}."
        refusal = refused("superseded", reason, answer.by)
        return Verdict(
            answer=answer, refusal=refusal.model_copy(update={"next_request_id": successor})
        )
    if answer.by:
        reason = f"The request was already {answer.status} by {answer.by}."
        return Verdict(answer=answer, refusal=refused("already_decided", reason, answer.by))
    if known.record.kind in RUN_ELSEWHERE:
        code = "expired" if answer.status == "expired" else "turn_ended"
        what = "The request has expired" if code == "expired" else "The turn has ended"
        reason = f"{what}, and the call's outcome is recorded as unknown."
        return Verdict(answer=answer, refusal=refused(code, reason))
    reason = {
        "expired": "The request has expired, so its call was rejected.",
        "settled": "The call's own result has arrived, so there is nothing to decide.",
    }.get(answer.status, "The request was withdrawn, as the turn no longer needs an answer.")
    return Verdict(answer=answer, refusal=refused(answer.status, reason))
