"""Takes people's decisions, closes the requests that fall due, and refuses bad commands."""

import asyncio
from contextlib import suppress
from datetime import datetime
from functools import partial

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import RawValue

from agentturn.contract.base import preview
from agentturn.contract.events import CommandRefused
from agentturn.contract.internal import ids
from agentturn.contract.internal.names import DECIDE, DECIDE_WITH_RULES, FIND_REQUEST
from agentturn.contract.internal.payloads import DecideInput, Verdict
from agentturn.contract.internal.pending import Answer, PendingRequest
from agentturn.contract.limits import MAX_COMMAND_BYTES, MAX_REFUSALS_PER_MINUTE
from agentturn.contract.requests import (
    QUESTION_SCHEMA,
    Decision,
    DecisionOutcome,
    Request,
    malformed,
    refused,
    wrong_action,
)
from agentturn.workflows import approvals, deferred, status
from agentturn.workflows.dispatch import ActivityCall, Stalled, dispatch
from agentturn.workflows.parsing import Malformed, read_object
from agentturn.workflows.publisher import Publisher, signal
from agentturn.workflows.state import EDITS, MAIN, UNDOING
from agentturn.workflows.turn import MinuteCount, RunningTurn

_REMEMBERED, _ESCALATION, _EARLY_RESULT, _READ = "recall", "escalation", "kept", "read"
_GIVE_RESULTS = ("unknown_outcome", "deferred", "reply")
_ENDING = refused("turn_ended", "The turn is ending, and its requests are closed.")


class Commands:
    def __init__(self, turn: RunningTurn, publisher: Publisher) -> None:
        self._turn = turn
        self._state = turn.state
        self._publisher = publisher
        self._refusals = MinuteCount(MAX_REFUSALS_PER_MINUTE)
        self._to_read: set[str] = set()  # the requests to compare with the journal
        self.lock = asyncio.Lock()

    async def decide(self, action: str | None, sent: RawValue) -> DecisionOutcome:
        """Handles a decision. A signal gives `action`, and an update has it in its body.

        If a descendant owns the request, a signal is passed on to it, and an update is refused.
        """
        try:
            body = read_object(sent, MAX_COMMAND_BYTES)
            if action and body.get("action", action) != action:
                raise Malformed(f"the signal is {action}, but its action says otherwise")
            if "remember" in body and not workflow.patched("remember"):
                raise Malformed("remember: Extra inputs are not permitted")
            decision = Decision.model_validate(body | ({"action": action} if action else {}))
        except (Malformed, ValidationError) as error:
            return await self.refuse(action or "decide", malformed(error))
        try:
            verdict = await self._route(decision, self._turn.clock.now())
        except Stalled:
            return _ENDING
        if verdict.owner and action:
            await signal(verdict.owner, action, body)
        elif verdict.owner:
            reason = f"The request belongs to the turn {verdict.owner}. Send `decide` there."
            verdict.refusal = refused("wrong_turn", reason, turn_id=verdict.owner)
        if verdict.refusal:
            return await self.refuse(decision.action, verdict.refusal, decision)
        await self._publisher.publish()
        self._turn.mark_changed()
        return verdict.accepted or DecisionOutcome(outcome="accepted", decided_by=decision.by)

    async def _route(self, decision: Decision, at: datetime) -> Verdict:
        """Takes the decision to the activity that judges it, or finds the turn that owns it."""
        wanted = decision.request_id
        if self._find(wanted) is None and deferred.is_awaited(self._state, wanted):
            async with self.lock:
                if self._turn.ending:
                    return Verdict(refusal=_ENDING)
                if deferred.is_awaited(self._state, wanted):
                    return await deferred.keep(self._turn, decision)
        if self._find(wanted) is None:
            for request in status.descendants_requests(self._turn):
                if request.request_id == wanted:
                    return Verdict(owner=request.turn_id)
            verdict = await self._look_up(decision)
            if self._find(wanted) is None:
                await self._wait_for_earlier_commands()
            if self._find(wanted) is None:  # after a reset, it may have opened meanwhile
                if deferred.is_awaited(self._state, wanted):  # or its call may have begun
                    return await self._route(decision, at)
                return verdict
        # An edit needs a worker that has the agent. It waits for one outside the lock, so that
        # other decisions are not held up.
        return await self._turn.retry(EDITS, partial(self._decide_own, decision, at))

    async def _wait_for_earlier_commands(self) -> None:
        """After a lost workflow task or a reset, one of them may open the request again."""
        if self.lock.locked() and workflow.patched("decide-in-order"):
            async with self.lock:
                pass

    async def _decide_own(self, decision: Decision, at: datetime) -> Verdict:
        wanted = decision.request_id
        async with self.lock:
            await self._publisher.publish()
            await self._do_what_is_due()
            if wanted not in self._state.published and self._has_rules(wanted):
                await self._publisher.publish()  # it was waiting for a recall
            key = self._find(wanted)
            if key is None or wanted not in self._state.published or self._turn.is_closing:
                return await self._look_up(decision)
            if refusal := wrong_action(self._state.pending_requests()[key].request, decision):
                return Verdict(refusal=refusal)
            if decision.arguments and key == UNDOING:
                reason = "An undo gets the arguments that ran, so they cannot be edited."
                return Verdict(refusal=refused("invalid_command", reason))
            return await self._close(key, "", decision, at)

    def _has_rules(self, request_id: str) -> bool:
        key = self._find(request_id)
        return key is not None and self._state.pending_requests()[key].rules is not None

    def _find(self, request_id: str) -> int | None:
        waiting = self._state.pending_requests().items()
        return next((key for key, p in waiting if p.request.request_id == request_id), None)

    async def _look_up(self, decision: Decision) -> Verdict:
        if self._refusals.is_full():
            reason = f"Over {MAX_REFUSALS_PER_MINUTE} commands were refused within a minute."
            return Verdict(refusal=refused("rate_limited", reason))
        if not self._state.turn_ref:
            return Verdict(refusal=refused("unknown_request", "The turn has no requests yet."))
        self._refusals.count += 1  # counted now, so that a burst cannot start many lookups at once
        params = DecideInput(
            turn_ref=self._state.turn_ref, request_id=decision.request_id, decision=decision
        )
        activity = ActivityCall(FIND_REQUEST, params, "Look up a request")
        try:
            return await self._turn.run_until_done(activity, Verdict)
        finally:
            self._refusals.count -= 1

    async def _close(
        self, key: int, closing: str, decision: Decision | None = None, at: datetime | None = None
    ) -> Verdict:
        pending = self._state.pending_requests()[key]
        edited = bool(decision and decision.arguments)
        params = DecideInput(
            turn_ref=self._state.turn_ref,
            request_id=pending.request.request_id,
            status=closing,
            decision=decision,
            at=at,
            call=self._state.call_input(key) if key >= 0 else None,
            pending=pending,
        )
        about = decision.action if decision else closing or "look for a lost decision"
        summary = f"Check {pending.request.kind.replace('_', ' ')}: {about}"
        # Both names run the same function. Replay needs the name that released histories have.
        name = DECIDE_WITH_RULES if pending.rules or (decision and decision.remember) else DECIDE
        activity = ActivityCall(name, params, summary, local=not edited)
        if edited:
            verdict = await dispatch(activity, Verdict, self._state, 0)
        else:
            verdict = await self._turn.run_until_done(activity, Verdict)
        if verdict.answer:
            self._apply(key, pending.request, verdict.answer)
        elif verdict.approved_by is not None:
            remaining = pending.request.approvals - len(verdict.approved_by)
            pending.update(approved_by=verdict.approved_by, remaining=remaining)
        elif verdict.counted and decision:
            pending.count(decision.by)
        return verdict

    def _apply(self, key: int, request: Request, answer: Answer) -> None:
        state = self._state
        state.published = [other for other in state.published if other != request.request_id]
        if key == MAIN:
            state.question = None
            state.head += [answer.message] if answer.message else []
            # A lost workflow task may have recorded the next step, without this answer.
            if answer.message and workflow.patched("answer-renews-step"):
                self._turn.next_step_id()
        elif state.undoing:
            state.undoing.take(answer)
        else:
            call = state.calls[key]
            goes_on = bool(call.pending and call.pending.resumes) and answer.status != "cancelled"
            call.answers.append(request.request_id)
            call.pending, call.approved = answer.follow_up, answer.digest or call.approved
            call.guarded |= request.kind == "approval"
            goes_on |= answer.status == "submitted" and request.kind not in _GIVE_RESULTS
            call.answer_is_result = not (answer.status in ("approved", "superseded") or goes_on)
        self._turn.mark_changed()

    async def update_requests(self) -> None:
        """Close the requests that need no answer any more, and open the next question."""
        state = self._state
        if any(self._due(key, pending) for key, pending in state.pending_requests().items()):
            async with self.lock:
                with suppress(Stalled):
                    await self._do_what_is_due()
        between_steps = state.head and not (state.calls or state.final or self._turn.busy)
        if between_steps and state.questions and not state.question:
            state.asked += 1
            state.question = PendingRequest(
                request=Request(
                    request_id=ids.question(state.head[0], state.asked),
                    kind="question",
                    turn_id=self._turn.id,
                    message=state.questions.pop(0),
                    schema=QUESTION_SCHEMA,
                )
            )

    def notice_late_results(self) -> None:
        """Wakes the loop if an open request's call has its result.

        The result's own signal may have come before the request opened, when there was nothing to
        close.
        """
        due = [self._due(key, pending) for key, pending in self._state.pending_requests().items()]
        if "settled" in due and workflow.patched("late-result-wakes"):
            self._turn.mark_changed()

    async def _do_what_is_due(self) -> None:
        # Each is looked up anew: a child may use up the budget meanwhile, which withdraws some.
        for key in list(self._state.pending_requests()):
            pending = self._state.pending_requests().get(key)
            if not (pending and (due := self._due(key, pending))):
                continue
            if due == _ESCALATION:
                await approvals.escalate(self._turn, pending)
            elif due == _EARLY_RESULT:
                self._apply(
                    key, pending.request, await deferred.use_early_result(self._turn, pending)
                )
            elif due == _READ:
                self._to_read.discard(pending.request.request_id)
                await self._close(key, "")
            elif due != _REMEMBERED:
                await self._close(key, due)
            elif answer := await approvals.find_remembered(self._turn, pending):
                self._apply(key, pending.request, answer)

    def _due(self, key: int, pending: PendingRequest) -> str | None:
        """The status to close the request with, or what else must be done about it now."""
        state, request = self._state, pending.request
        if pending.may_be_remembered and not (self._turn.ending or state.final):
            return _REMEMBERED
        if deferred.has_result(state, pending) and not self._turn.ending:
            return _EARLY_RESULT
        if request.request_id not in state.published or self._turn.ending:
            return None
        if key != MAIN and state.drops(state.calls[key]):
            return "cancelled"
        if request.expires_at and request.expires_at <= self._turn.clock.now():
            return "expired"
        if (
            request.kind == "unknown_outcome"
            and state.call_input(key).call_id in state.late_results
        ):
            return "settled"
        if state.final:
            return "cancelled"
        if request.request_id in self._to_read:
            return _READ
        return _ESCALATION if approvals.needs_escalation(self._turn, pending) else None

    async def unknown(self, command: str) -> None:
        reason = "The signals are approve, reject, submit, pause, resume and step."
        await self.refuse(preview(command), refused("invalid_command", reason))

    async def after_resume(self) -> None:
        state = self._state
        # If Temporal was restored from a backup, the journal may have decisions that it has lost.
        if state.calls and state.published and workflow.patched("resume-reads-requests"):
            self._to_read = set(state.published)
        if state.question and state.question.request.kind != "sign_in":
            async with self.lock:
                await self._publisher.publish()
                if state.question and not self._turn.ending:
                    with suppress(Stalled):
                        await self._close(MAIN, "cancelled")

    async def refuse(
        self,
        command: str,
        refusal: DecisionOutcome,
        decision: Decision | None = None,
        *,
        by: str | None = None,
    ) -> DecisionOutcome:
        if not self._refusals.is_full():
            self._refusals.count += 1
            self._publisher.add(
                CommandRefused(
                    command=command,
                    code=refusal.code or "",
                    reason=refusal.reason or "",
                    request_id=decision.request_id if decision else None,
                    by=decision.by if decision else by,
                )
            )
            await self._publisher.publish()
        self._turn.mark_changed(events=1)  # a new run may have been waiting for this command
        return refusal
