"""The tool activity: run a call, an approved one at most once, and record what came of it."""

import asyncio
from contextlib import suppress
from typing import Any

import structlog
from temporalio import activity
from temporalio.service import RPCError

from agentturn.activities.runtime.attempts import current_attempt
from agentturn.activities.runtime.heartbeats import TOOL_TASK
from agentturn.activities.runtime.runtime import HostedTurn, Runtime, current_run
from agentturn.activities.runtime.signals import signal_under_way
from agentturn.activities.tools import claim
from agentturn.activities.tools.deaths import Runs
from agentturn.activities.tools.record import record
from agentturn.activities.tools.run import ToolRun
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal import ids
from agentturn.contract.internal.names import LATE_RESULT_SIGNAL
from agentturn.contract.internal.payloads import CallInput, CallOutcome
from agentturn.journal.outages import outlast

_SHUTDOWN_GRACE_SECONDS = 20  # for a call that nobody could safely run again


async def run_tool(runtime: Runtime, params: CallInput) -> CallOutcome:
    structlog.contextvars.bind_contextvars(call_id=params.call_id)
    hosted = await runtime.hosted(params.turn_ref)
    attempt, info = _Attempt(hosted, params), activity.info()
    may_have_run = info.attempt > 1 or info.is_local or bool(params.stalled)
    async with runtime.tools.place(), await attempt.runs.company(may_have_run=may_have_run):
        return await attempt.run()


class _Attempt:
    def __init__(self, hosted: HostedTurn, params: CallInput) -> None:
        self._hosted, self._turn, self._params = hosted, hosted.turn, params
        self._journal = hosted.runtime.journal
        self._run = current_run()
        series = ids.tool_runs(params.result_id, params.retries, len(params.answers))
        self.runs = Runs(hosted.runtime, hosted.turn, series)

    async def run(self) -> CallOutcome:
        # Detached, so that a cancel cannot come between taking the claim and running the call.
        tool = ToolRun(self._hosted, self._params, lambda state: state.is_open(self._run))
        work = self._hosted.runtime.detach(self._work(tool))
        while True:
            try:
                return await self._watch(work, tool)
            except asyncio.CancelledError:
                why, standing = activity.cancellation_details(), current_attempt.get().standing
                is_cancel = why.cancel_requested if why else standing == "cancelled"
                if is_cancel and standing != "gone" and not work.cancelled():
                    tool.cancelled.set()
                    continue
                if tool.at_most_once and why and why.worker_shutdown:
                    with suppress(TimeoutError):
                        return await asyncio.wait_for(asyncio.shield(work), _SHUTDOWN_GRACE_SECONDS)
                tool.is_abandoned = True
                if not tool.at_most_once:
                    tool.cancelled.set()
                    work.cancel()
                await self.runs.note("left")
                raise AgentTurnError("The worker let go of the call.", code="interrupted") from None
            except Exception:
                await self.runs.note("left")
                raise

    async def _watch(self, work: asyncio.Task[CallOutcome], tool: ToolRun) -> CallOutcome:
        """A call that must not run twice is left running past its time-out, and put to a person."""
        either: list[asyncio.Future[Any]] = [work, tool.overdue]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if work.done() or tool.call is None:
            return await work
        cause = "timed out and may still be running"
        return await self._journal.write(claim.unknown_outcome, self._turn, tool.call, cause)

    async def _work(self, tool: ToolRun) -> CallOutcome:
        turn, run, params, write = self._turn, self._run, self._params, self._journal.write
        if params.guarded and await claim.is_called_off(turn, run):
            reason = "The turn is ending, so the call did not start."
            raise AgentTurnError(reason, code="turn_ended")
        cached = self._hosted.runtime.transcripts.get(params.reply)
        begun = await write(
            claim.begin, turn, run, params, cached[-1] if cached else None, self.runs
        )
        if isinstance(begun, CallOutcome):
            return begun
        if params.stalled:
            signal_under_way(self._hosted, params.index)
        call = begun.call
        if begun.deaths.is_to_blame:
            output = await tool.refuse_as_deadly(call, begun.deaths.count)
        else:
            self.runs.current = begun.deaths.next_run
            if task := asyncio.current_task():
                task.set_name(TOOL_TASK + call.asked.name)
            output = await tool.run(call, begun.state)
        # The tool has run, so wait out an outage of the journal, or its result would be lost.
        if cause := output.unknown:
            return await outlast(lambda: write(claim.unknown_outcome, turn, call, cause))
        outcome, late = await outlast(lambda: write(record, turn, run, call, output))
        if late:
            handle = activity.client().get_workflow_handle(turn.id)
            with suppress(RPCError):  # the turn has ended
                await outlast(
                    lambda: handle.signal(LATE_RESULT_SIGNAL, {"call_id": params.call_id})
                )
        return outcome
