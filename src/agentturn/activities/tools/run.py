"""Runs a tool's function inside its middleware, and puts what happens into words for the model."""

import asyncio
import copy
import inspect
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, suppress
from dataclasses import fields
from functools import partial
from typing import Any

from agentturn.activities.follow_ups.schedule import CallScheduler
from agentturn.activities.runtime.attempts import current_attempt, is_called_off
from agentturn.activities.runtime.crash_count import KilledWorker
from agentturn.activities.runtime.plain_data import Converter, PastLimit, is_lazy
from agentturn.activities.runtime.runtime import HostedTurn, current_run
from agentturn.activities.runtime.storable import (
    delay,
    ending_of,
    progress_event,
)
from agentturn.activities.step.check_calls import ruling_on
from agentturn.activities.step.stream import Stream
from agentturn.activities.tools.held_call import HeldCall
from agentturn.activities.tools.output import (
    RESULT_OF,
    FinalFailure,
    ToolOutput,
    add_state_changes,
    error_text,
    of_form,
    of_value,
)
from agentturn.activities.tools.recorded_call import RecordedCall, form_answer, tool_of
from agentturn.activities.tools.undo_records import Effect, as_data
from agentturn.agents.agent import Agent
from agentturn.agents.context import Call, ToolContext
from agentturn.agents.control import StopTurn, TaskComplete
from agentturn.agents.invoke import only_exceptions, overdue
from agentturn.agents.middleware import nest
from agentturn.agents.schema.shape import Invalid
from agentturn.agents.tools.depends import Depends, Injector
from agentturn.agents.tools.errors import OutcomeUnknown, ToolError
from agentturn.agents.tools.forms import Form, FormRequired
from agentturn.agents.tools.interruptions import FormAnswer, SafeToRunAgain
from agentturn.agents.tools.tool import Tool
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal.payloads import Backoff, CallInput, CallOutcome, Ending
from agentturn.journal.db.outages import wait_out_outage
from agentturn.journal.turns.turns import RunState
from agentturn.log import log
from agentturn.redaction import describe, traceback_of

_FORM_AFTER_APPROVAL = (
    "{tool} called ctx.form after it was approved, and would have had to run a second time. "
    "Whether it took effect is unknown. Its developer must take the form {form!r} as a parameter, "
    "as in `address: Annotated[Address, address_form]`."
)
_FRESH_SECONDS = 0.5  # a call that took longer to get to its function asks if it is still wanted


class ToolRun:
    def __init__(
        self,
        hosted: HostedTurn,
        params: CallInput,
        is_live: Callable[[RunState], bool],
        held: HeldCall,
    ) -> None:
        self._hosted, self._params, self._held = hosted, params, held
        self._loop = asyncio.get_running_loop()
        self._stream = Stream(hosted, is_live)
        self._tool: Tool | None = None
        self._arguments: dict[str, Any] = {}
        self._approved: Any = None
        self._effect = Effect()
        self._has_run = self._has_acted = False
        self.call: RecordedCall | None = None
        self.is_abandoned = self._was_kept_from_starting = False
        self.may_repeat = True
        self.is_uninterruptible = False
        """Whether it is never interrupted. A person is asked about it if it takes too long."""
        self.cancelled, self._timed_out = threading.Event(), threading.Event()
        self.overdue: asyncio.Future[None] = self._loop.create_future()

    async def run(self, call: RecordedCall, tool: Tool | None, state: JsonObject) -> ToolOutput:
        """`tool` is left out if nothing has looked it up yet."""
        self._tool, self.may_repeat = tool, call.may_repeat
        self.is_uninterruptible = call.is_guarded and not call.may_repeat
        self._scheduler = CallScheduler(self._hosted, self._params, call.asked)
        self.call, ctx = call, self._context(call, copy.deepcopy(state))
        limit = self._limit = asyncio.timeout(None)
        self._task = asyncio.current_task()
        self._timer = self._loop.call_later(call.planned.timeout, self._time_out, limit)
        overdue.set(self._timed_out)
        try:
            try:
                async with limit:
                    try:
                        with only_exceptions():
                            value = await self._through_middleware(call, ctx)
                    finally:
                        self._timer.cancel()
                        call = self.call  # with the forms that it was held for
                final = bool(self._tool and self._tool.final)
            except TaskComplete as done:
                value, final = done.output, True
            output = of_value(
                self._hosted, call, self._tool, value, final=final, has_run=self._has_run
            )
            add_state_changes(call, output, state, ctx)
        except FormRequired as needed:
            output = await self._ask(call, needed)
        except Exception as error:
            output = await self._failed(call, error)
            if output.result:
                with suppress(FinalFailure):
                    add_state_changes(call, output, state, ctx)
        finally:
            progress = await self._stream.close()
        if (
            self._was_kept_from_starting and self.is_abandoned
        ):  # the outcome is another attempt's to give
            raise asyncio.CancelledError
        output.progress, output.effect = progress, self._effect
        return output

    async def refuse_as_worker_killer(self, call: RecordedCall, crashes: int) -> ToolOutput:
        fault = str(KilledWorker(call.asked.name, crashes))
        return await self._failed(call, FinalFailure(fault, code="tool_killed_worker"))

    def _time_out(self, limit: asyncio.Timeout) -> None:
        self.cancelled.set()
        self._timed_out.set()
        if self.is_uninterruptible and self._has_acted:
            self.overdue.set_result(None)
        else:
            limit.reschedule(0)

    async def _hold_for_form(self, form: Form[Any], message: str) -> FormAnswer:
        """The call's time-out does not run meanwhile, and starts anew with the answer."""
        assert self.call and self._task
        self._timer.cancel()
        self._hosted.runtime.hold(self._task)
        closed = await self._held.ask(self.call, FormRequired(form, message))
        if closed is None or self._task.done():  # the other system may have stopped waiting
            self._task.cancel()
            raise asyncio.CancelledError
        self.call = self.call.with_request(closed)
        self._timer = self._loop.call_later(self.call.planned.timeout, self._time_out, self._limit)
        return form_answer(closed)

    async def _check_still_wanted(self, *, has_waited: bool) -> None:
        """Raises if the call was cancelled or timed out while it waited to start."""
        attempt = current_attempt.get()
        is_late = time.monotonic() - attempt.began > _FRESH_SECONDS
        may_be_stale = is_late or (self.is_uninterruptible and has_waited)
        if may_be_stale and not self.cancelled.is_set():
            is_off = await wait_out_outage(lambda: is_called_off(self._hosted.turn, current_run()))
            status = await wait_out_outage(attempt.ask)
            self.is_abandoned |= status == "gone"
            if is_off or status == "cancelled":
                self.cancelled.set()
        if self.cancelled.is_set() or self.is_abandoned:
            self._was_kept_from_starting = True
            why = "Its time was over" if self._timed_out.is_set() else "The turn is ending"
            raise FinalFailure(f"{why}, so the call did not start.", code="turn_ended")

    def _context(self, call: RecordedCall, state: JsonObject) -> ToolContext:
        params = self._params
        turn = self._hosted.context([params.reply], params.step, params.usage, state)

        def progress(message: str, data: Any) -> None:
            event = progress_event(params.call_id, message, data)
            if threading.get_ident() == on_loop:
                self._stream.add(event)
            else:
                self._loop.call_soon_threadsafe(self._stream.add, event)

        on_loop = threading.get_ident()
        return ToolContext(
            **{f.name: getattr(turn, f.name) for f in fields(turn)},
            idempotency_key=params.call_id,
            approved_by=call.approved_by,
            _forms=call.forms,
            _cancelled=self.cancelled,
            _progress=progress,
            _scheduler=self._scheduler,
            _resumed=call.resumed,
            _hold_for_form=self._hold_for_form,
        )

    async def _through_middleware(self, call: RecordedCall, ctx: ToolContext) -> Any:
        try:
            tool = self._tool = self._tool or await tool_of(self._hosted, call, ctx)
            self._arguments = call.load(tool)
        except Invalid as error:
            fault = f"The arguments for {call.asked.name} are no longer valid: {error}"
            raise FinalFailure(fault, code="invalid_arguments") from None

        async def body(wanted: Call) -> Any:
            arguments = self._checked(call, tool, wanted)
            if layers and not call.is_guarded:
                await self._check_changes(call, tool, arguments, ctx)
            self._has_run = True
            self._scheduler.begin_again()
            async with AsyncExitStack() as stack:
                injector = Injector(
                    ctx, self._hosted.runtime.overrides, stack, read_only=tool.read_only
                )
                injected = await injector.fill(tool._injections)
                has_providers = any(isinstance(i, Depends) for i in tool._injections.values())
                await self._check_still_wanted(has_waited=bool(layers) or has_providers)
                self._has_acted = True
                try:
                    function = partial(_call, injector, tool, {**arguments, **injected})
                    return await self._effect.watch(call, tool, arguments, function)
                except PastLimit as error:  # the tool has not failed, so providers are not told
                    refusal = FinalFailure(str(error), code=error.code)
                except FormRequired as needed:
                    if call.is_approved_once and not isinstance(needed, SafeToRunAgain):
                        fault = _FORM_AFTER_APPROVAL.format(tool=tool.name, form=needed.form.name)
                        raise FinalFailure(fault, code="tool_error") from None
                    self._has_acted = False  # a tool must ask for its form before it acts
                    raise
            raise refusal

        layers = [layer.around_tool for layer in self._hosted.middleware]
        if layers and call.is_guarded:
            self._approved = as_data(self._arguments)
        return await nest(layers, ctx, body)(Call(tool.name, self._arguments))

    def _checked(self, call: RecordedCall, tool: Tool, wanted: Call) -> dict[str, Any]:
        """The arguments to run with. For an approved call, they come from the record."""
        if not isinstance(wanted, Call) or wanted.tool != tool.name:
            fault = f"Middleware must pass on a Call of {tool.name}, and not of another tool."
            raise FinalFailure(fault, code="middleware_error")
        if self._approved is None:
            return dict(wanted.arguments)
        if as_data(dict(wanted.arguments)) != self._approved:
            fault = "Middleware may not change an approved call's arguments, so it did not run."
            raise FinalFailure(fault, code="middleware_error")
        if self._has_run and self.is_uninterruptible:
            raise FinalFailure(
                "Middleware may not run an approved call twice.", code="middleware_error"
            )
        return call.load(tool)

    async def _check_changes(
        self, call: RecordedCall, tool: Tool, arguments: dict[str, Any], ctx: ToolContext
    ) -> None:
        """The agent's policy allowed the recorded arguments, and must allow what runs too."""
        agent = self._hosted.agent
        if not (isinstance(agent, Agent) and agent.approval):
            return
        is_changed = as_data(arguments) != as_data(call.load(tool))
        if is_changed and await ruling_on(ctx, agent, tool, arguments):
            fault = "Middleware changed the arguments to ones that the policy does not allow."
            raise FinalFailure(f"{fault} The call did not run.", code="middleware_error")

    async def _ask(self, call: RecordedCall, needed: FormRequired) -> ToolOutput:
        if self.is_uninterruptible and self._has_acted:
            fault = "The tool ran. A form was then asked for, which would have run it again."
            return await self._failed(call, FinalFailure(fault, code="middleware_error"))
        return of_form(self._hosted, call, needed)

    async def _failed(self, call: RecordedCall, error: Exception) -> ToolOutput:
        policy, name = self._hosted.turn.setup.policy, call.asked.name
        if isinstance(error, TimeoutError) and self.cancelled.is_set() and not str(error):
            fault = f"{name} did not finish within {call.planned.timeout:g} seconds"
            if self._has_acted and not self.may_repeat:
                fault += ". Whether it took effect is unknown"
            error = TimeoutError(fault)
        text = await error_text(self._hosted, self._tool, Call(name, self._arguments), error)
        trace = (
            None if isinstance(error, FinalFailure | StopTurn | ToolError) else traceback_of(error)
        )
        cause = preview(describe(error), 500)
        log.warning("tool failed", tool=name, error=cause, **{"exception": trace} if trace else {})
        retry = (self._tool and self._tool.retry) or policy.tool_retry
        if self._may_retry(error) and self._params.retries < retry.retries:
            seconds, reason = delay(retry, self._params.retries), preview(f"{name}: {text}", 1000)
            return ToolOutput(CallOutcome(backoff=Backoff(seconds=seconds, reason=reason)))
        entry, outcome = call.result(self._params.result_id, text, is_error=True)
        entry.traceback = trace
        if isinstance(error, StopTurn):
            outcome.ending = ending_of(error)
        elif policy.on_tool_error == "fail_turn":
            code = error.code if isinstance(error, AgentTurnError) else "tool_error"
            outcome.ending = Ending(
                code=code, reason=preview(f"The tool {name} failed. {text}", 2000)
            )
        if self.is_uninterruptible and isinstance(error, OutcomeUnknown):
            return ToolOutput(
                outcome, entry, unknown=f"gave no result ({preview(text, 500).rstrip('.')})"
            )
        return ToolOutput(outcome, entry)

    def _may_retry(self, error: Exception) -> bool:
        tool = self._tool
        if (
            tool is None
            or self.is_uninterruptible
            or isinstance(error, FinalFailure | StopTurn | ToolError)
        ):
            return False
        may_have_acted = self._has_acted and isinstance(error, OutcomeUnknown | TimeoutError)
        return tool.read_only or tool.idempotent or not may_have_acted


async def _call(injector: Injector, tool: Tool, arguments: dict[str, Any]) -> Any:
    """Runs the function, and reads a cursor or a generator that it returns.

    That has to happen before its providers close, and in the thread that made the iterator.
    """
    converter = Converter(RESULT_OF.format(tool.name))

    def read(value: Any) -> Any:
        return converter.convert(value) if is_lazy(value) else value

    def in_thread(**arguments: Any) -> Any:
        return read(tool._function(**arguments))

    is_async = inspect.iscoroutinefunction(tool._function)
    value = await injector.call(tool._function if is_async else in_thread, arguments)
    if isinstance(value, Iterator | AsyncIterator):
        return await converter.read(value)
    return read(value)
