"""The tool activity. A call is checked, claimed, run and recorded, in that order."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any

import structlog
from temporalio import activity
from temporalio.service import RPCError

from agentturn.activities.runtime.attempts import current_attempt, is_called_off
from agentturn.activities.runtime.heartbeats import TOOL_TASK
from agentturn.activities.runtime.runtime import HostedTurn, Runtime, current_run
from agentturn.activities.tools import background, claim, held_call, unknown_outcome
from agentturn.activities.tools.check import Checked, check_before_start, fresh_call
from agentturn.activities.tools.output import ToolOutput
from agentturn.activities.tools.record import StateConflict, patches_beside, record
from agentturn.activities.tools.recorded_call import RecordedCall
from agentturn.activities.tools.run import ToolRun
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal import ids
from agentturn.contract.internal.names import LATE_RESULT_SIGNAL
from agentturn.contract.internal.payloads import CallInput, CallOutcome
from agentturn.journal.db.outages import wait_out_outage
from agentturn.journal.turns import entries

_SHUTDOWN_GRACE_SECONDS = 20  # for a call that nobody could safely run again


async def run_tool(runtime: Runtime, params: CallInput) -> CallOutcome:
    structlog.contextvars.bind_contextvars(call_id=params.call_id)
    hosted = await runtime.hosted(params.turn_ref)
    attempt, info = _Attempt(hosted, params), activity.info()
    may_have_run = info.attempt > 1 or info.is_local or bool(params.stalled)
    async with runtime.tools.slot(), await attempt.runs.isolation(may_have_run=may_have_run):
        return await attempt.run()


class _Attempt:
    def __init__(self, hosted: HostedTurn, params: CallInput) -> None:
        self._hosted, self._turn, self._params = hosted, hosted.turn, params
        self._journal = hosted.runtime.journal
        self._run = current_run()
        self._held = held_call.HeldCall(hosted, self._run)
        self._tool = self._new_run()
        series = ids.tool_runs(params.result_id, params.retries, len(params.answers))
        self.runs = hosted.runtime.runs(hosted.turn, series)

    def _new_run(self) -> ToolRun:
        return ToolRun(self._hosted, self._params, lambda s: s.is_open(self._run), self._held)

    async def _work(self) -> CallOutcome:
        turn, run, params, journal = self._turn, self._run, self._params, self._journal
        cached = self._hosted.runtime.transcripts.get(params.reply)
        reply = cached[-1] if cached else None
        call = fresh_call(params, reply) or await journal.read(RecordedCall.read, params, reply)
        if outcome := await held_call.outcome_of(self._hosted, call):
            return outcome
        if call.planned.background:
            return await background.hand_over(self._hosted, call)
        checked = await check_before_start(self._hosted, call)
        if call.is_guarded and await is_called_off(turn, run):
            reason = "The turn is ending, so the call did not start."
            raise AgentTurnError(reason, code="turn_ended")

        begun = await journal.write(claim.begin, turn, run, call, checked, self.runs)
        if isinstance(begun, CallOutcome):
            return begun
        call = begun.call
        if call.is_guarded and not call.may_repeat:  # a restored journal could forget the claim
            await wait_out_outage(current_attempt.get().report_position)
        if params.stalled:
            self._hosted.signal_under_way(params.index)

        if begun.crashes.killed_worker:
            output = await self._tool.refuse_as_worker_killer(call, begun.crashes.count)
        else:
            self.runs.current = begun.crashes.next_run
            if task := asyncio.current_task():
                task.set_name(TOOL_TASK + call.asked.name)
            output = await self._tool.run(call, checked.tool, begun.state)

        call = self._tool.call or call  # with the forms that it was held for
        try:
            outcome = await self._record(call, output)
        except StateConflict:
            outcome = await self._run_on_newer_state(call, checked)
        await self._held.hand_on(call, outcome)
        return outcome

    async def _record(self, call: RecordedCall, output: ToolOutput) -> CallOutcome:
        """The tool has run, so this waits out an outage of the journal, to keep its result."""
        turn, write = self._turn, self._journal.write
        if cause := output.unknown:
            return await wait_out_outage(lambda: write(unknown_outcome.record, turn, call, cause))
        outcome, late = await wait_out_outage(lambda: write(record, turn, self._run, call, output))
        if late:
            handle = activity.client().get_workflow_handle(turn.id)
            body = {"call_id": call.params.call_id}
            with suppress(RPCError):  # the turn has ended
                await wait_out_outage(lambda: handle.signal(LATE_RESULT_SIGNAL, body))
        return outcome

    async def _run_on_newer_state(self, call: RecordedCall, checked: Checked) -> CallOutcome:
        """Only read-only calls run beside each other, so it is safe to run this one again."""
        locks, params = self._hosted.runtime.state_locks, call.params
        async with locks.setdefault(params.reply, asyncio.Lock()):
            while True:
                newer = [patch.id for patch in await self._journal.read(patches_beside, call)]
                patches = [*params.patches, *newer]
                again = replace(call, params=params.model_copy(update={"patches": patches}))
                self._tool = self._new_run()
                state = await self._journal.read(entries.merged, patches)
                output = await self._tool.run(again, checked.tool, state)
                output.outcome.earlier_patches = newer
                with suppress(StateConflict):
                    return await self._record(again, output)

    async def run(self) -> CallOutcome:
        # Detached, so that a cancel cannot come between taking the claim and running the call.
        work = self._hosted.runtime.detach(self._work())
        while True:
            try:
                return await self._watch(work)
            except asyncio.CancelledError:
                tool, why = self._tool, activity.cancellation_details()
                status = current_attempt.get().status
                is_cancel = why.cancel_requested if why else status == "cancelled"
                if is_cancel and status != "gone" and not work.cancelled():
                    tool.cancelled.set()
                    continue
                if why and why.worker_shutdown and not tool.may_repeat:
                    with suppress(TimeoutError):
                        return await asyncio.wait_for(asyncio.shield(work), _SHUTDOWN_GRACE_SECONDS)
                tool.is_abandoned = True
                if not tool.is_uninterruptible:
                    tool.cancelled.set()
                    work.cancel()
                await self.runs.note("left")
                raise AgentTurnError("The worker let go of the call.", code="interrupted") from None
            except Exception:
                await self.runs.note("left")
                raise

    async def _watch(self, work: asyncio.Task[CallOutcome]) -> CallOutcome:
        """An approved call is left running past its time-out, and put to a person."""
        tool = self._tool
        either: list[asyncio.Future[Any]] = [work, tool.overdue, self._held.first_form]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self._held.first_form.done() and not work.done():
            return self._held.first_form.result()
        if work.done() or tool.call is None:
            return await work
        cause = "timed out and may still be running"
        return await self._journal.write(unknown_outcome.record, self._turn, tool.call, cause)
