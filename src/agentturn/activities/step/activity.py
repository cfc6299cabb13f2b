"""The step activity: let the agent choose its next action, and record it once."""

import copy
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from agentturn.activities.follow_ups.pending import describe_pending
from agentturn.activities.runtime.attempts import current_attempt
from agentturn.activities.runtime.chat_memory import save_messages
from agentturn.activities.runtime.runtime import HostedTurn, Runtime, current_run
from agentturn.activities.runtime.storable import checked_state, delay, ending_of, retry_event
from agentturn.activities.step import actions, sign_ins
from agentturn.activities.step.context import Step, StepAction, model_name
from agentturn.activities.step.handoff import due_transfer, find_next_agent, hand_to
from agentturn.activities.step.record import assemble, events_of, packed_request
from agentturn.activities.step.stream import Stream
from agentturn.activities.step.undo_note import with_undo_note
from agentturn.agents.agent import Agent
from agentturn.agents.control import StopTurn, TaskComplete
from agentturn.agents.invoke import only_exceptions
from agentturn.agents.network_retries import with_retries
from agentturn.agents.tools.interruptions import SignInRequired
from agentturn.contract import events as event
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import Event
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import Backoff, Ending, StepInput, StepOutcome
from agentturn.journal.db.outages import wait_out_outage
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events import events
from agentturn.journal.journal import JournalDown
from agentturn.journal.reports import usage
from agentturn.journal.turns import (
    conversations,
    entries,
    handoffs,
    shared_parts,
    transcripts,
    turns,
)
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.model_requests import PackedRequest
from agentturn.log import log
from agentturn.models.base import ModelError
from agentturn.redaction import describe, redact, traceback_of

Choose = Callable[[Step], Awaitable[StepAction]]
_KEEP_REPLY_SECONDS = 60  # after that the turn stalls, so that its snapshot gives the cause


async def take_step(runtime: Runtime, params: StepInput, *, choose: Choose) -> StepOutcome:
    hosted = await runtime.hosted(params.turn_ref)
    await save_messages(hosted, params.head[1:])
    params = await with_undo_note(hosted, params)
    async with runtime.steps.slot():
        outcome = await _Attempt(hosted, params).run(choose)
    if not (outcome.backoff or outcome.sign_in):
        await save_messages(hosted, outcome.head)
    return outcome


class _Attempt:
    """One attempt at a step.

    Temporal may start a second attempt while the first still runs. Only the one that began last
    streams to viewers, and the first to finish is recorded.

    The start has no commit of its own. It is written with the worker's live events, while the model
    works, or with the reply if that comes sooner.
    """

    def __init__(self, hosted: HostedTurn, params: StepInput) -> None:
        self._hosted, self._turn, self._params = hosted, hosted.turn, params
        self._journal = hosted.runtime.journal
        self._run, self._tracker = current_run(), current_attempt.get().tracker
        self._name = f"{params.step_id} {uuid.uuid4().hex[:8]}"

    async def run(self, choose: Choose) -> StepOutcome:
        head, cache = self._params.head, self._hosted.runtime.transcripts
        known: Mapping[str, Sequence[Entry]] = cache
        if self._journal.codec and head[0] not in cache:  # a write starts again for each decoding
            known = {head[0]: await self._journal.read(transcripts.load, head[:1], cache)}
        # It changes nothing. But only a write reuses what this worker's codec has just encoded.
        transact = self._journal.write if self._journal.codec else self._journal.read
        begun = await transact(self._begin, known)
        if isinstance(begun, StepOutcome):
            return begun
        if self._params.stalled:
            self._hosted.signal_under_way()
        transcript, question, state, pending = begun
        params, announce = self._params, partial(self._announce, transcript=transcript)
        stream = Stream(self._hosted, self._may_stream, opening=announce)
        ctx = self._hosted.context(params.head, params.step, params.usage, copy.deepcopy(state))
        step = Step(
            hosted=self._hosted,
            params=params,
            ctx=ctx,
            transcript=transcript,
            question=question,
            pending=pending,
            stream=stream,
        )
        try:
            decided = await decide_step(step, choose)
        except SignInRequired as needed:
            asked = await self._journal.read(sign_ins.for_step, self._turn, params.step_id, needed)
            return StepOutcome(sign_in=asked, usage=step.spent)
        finally:
            unsent = await stream.close()
        if isinstance(decided, Backoff):
            await self._journal.write(self._give_up, step, decided)
            return StepOutcome(backoff=decided, usage=step.spent)
        if decided.hand_to:
            await find_next_agent(step, decided, decided.hand_to)
        request = packed_request(step, decided)
        outcome, link, earlier = await wait_out_outage(
            lambda: self._journal.write(self._record, step, decided, state, unsent, request),
            _KEEP_REPLY_SECONDS if step.spent.model_calls else 0,
        )
        if link and not decided.after:
            self._hosted.runtime.transcripts.extend([*transcript, *earlier], params.head, link)
        return outcome

    def _begin(
        self, tx: Transaction, known: Mapping[str, Sequence[Entry]]
    ) -> StepOutcome | tuple[list[Entry], Entry, JsonObject, str]:
        turn, params = self._turn, self._params
        turn.lock(tx)
        if recorded := self._recorded(tx):
            return recorded
        turns.require_open(tx, turn, self._run)
        transcript = transcripts.load(tx, params.head, known)
        for lost in set(params.head) - {entry.id for entry in transcript[-len(params.head) :]}:
            entries.get(tx, lost)  # raises the error that explains a missing entry
        question = next((e for e in transcript if e.id == turn.question), None)
        return (
            transcript,
            question or entries.get(tx, turn.question),
            entries.merged(tx, params.patches),
            describe_pending(tx, turn),
        )

    def _announce(self, tx: Transaction, transcript: Sequence[Entry]) -> None:
        """Tells viewers that the step is under way, and lets only this attempt stream."""
        self._tracker.check(tx)  # the transaction may be another turn's
        turn, state = self._turn, turns.run_state(tx, self._turn)
        if not state.is_open(self._run):
            return
        if entries.exists(tx, self._params.step_id):  # by an interrupt, which knew of no model call
            entries.add_missing(tx, turn, Entry(id=ids.cancel_note(self._run), kind="value"))
            return
        turns.change(tx, turn, streaming_attempt=self._name)
        events.emit(tx, turn, *self._first_events(transcript, state.streaming_attempt))

    def _first_events(self, transcript: Sequence[Entry], earlier: str | None) -> list[Event]:
        """`earlier` is the attempt that may stream until now."""
        if earlier == self._name:  # they were written, but the connection broke before it said so
            return []
        turn, params = self._turn, self._params
        found: list[Event] = [event.Retracted()] if earlier and turn.setup.streaming else []
        cut = _cut_just_made(transcript, params)
        announced = transcript[-len(params.head)].announced
        agent = self._hosted.agent
        only_records = params.final or due_transfer(agent, transcript)
        if not (earlier or params.retries or cut or announced == "step_started"):
            if params.step > 1 and not announced:
                found.append(event.StepCompleted(step=params.step - 1))
            found += [] if only_records else [event.StepStarted(step=params.step)]
        is_announced = cut and not (params.retries or _completed_a_call(cut))
        if isinstance(agent, Agent) and not (agent.function or only_records or is_announced):
            found.append(event.ModelStarted(model=model_name(agent)))
        return found

    def _recorded(self, tx: Transaction) -> StepOutcome | None:
        link = entries.find(tx, self._params.step_id)
        return StepOutcome.model_validate(link.outcome) if link else None

    def _may_stream(self, state: turns.RunState) -> bool:
        return state.streaming_attempt == self._name

    def _give_up(self, tx: Transaction, step: Step, backoff: Backoff) -> None:
        self._turn.lock(tx)
        if step.stream.opening:
            step.stream.opening(tx)
        if self._may_stream(turns.run_state(tx, self._turn)):
            turns.change(tx, self._turn, streaming_attempt=None)
            usage.add(tx, self._turn, step.by_model, tx.now)
            retry = retry_event(backoff, self._params.retries)
            events.emit(tx, self._turn, *([event.Retracted()] if step.has_streamed else []), retry)

    def _record(
        self,
        tx: Transaction,
        step: Step,
        action: StepAction,
        state: JsonObject,
        unsent: list[Event],
        request: PackedRequest | None,
    ) -> tuple[StepOutcome, Entry | None, list[Entry]]:
        turn = self._turn
        if action.handed or action.returns_to:
            conversations.lock(tx, turn.conversation_key)
        turn.lock(tx)
        if recorded := self._recorded(tx):
            return recorded, None, []
        earlier = turns.require_open(tx, turn, self._run).streaming_attempt
        outcome, link, others = assemble(step, action, state)
        if request:
            link.request = request.sent
            shared_parts.add(tx, turn, request.parts)
        entries.add(tx, turn, *action.before, link, *others)
        usage.add(tx, turn, step.by_model, tx.now)
        if action.handed:
            handoffs.note(tx, action.handed)
        elif action.returns_to:
            conversations.hand_to(tx, turn, action.returns_to)
        if earlier:
            turns.change(tx, turn, streaming_attempt=None)
        is_unannounced = step.stream.opening is not None
        first = self._first_events(step.transcript, earlier) if is_unannounced else []
        intact = (is_unannounced or earlier == self._name) and not step.stream.has_gaps
        events.emit(tx, turn, *first, *events_of(step, action, unsent if intact else None))
        return outcome, link, action.before


def _cut_just_made(transcript: Sequence[Entry], params: StepInput) -> Entry | None:
    """The last link, if it only cut the context window.

    A cut makes the workflow run the same step again. That run must not repeat the step's events or
    its `before_step` hooks.
    """
    link = transcript[-len(params.head)]
    return link if link.cut else None


def _completed_a_call(link: Entry) -> bool:
    return StepOutcome.model_validate(link.outcome).usage.model_calls > 0


async def decide_step(step: Step, choose: Choose) -> StepAction | Backoff:
    """Runs the step's hooks, middleware and model. An exception becomes a retry or an ending.

    Where one of our errors reports an exception in the user's code, it is raised `from` that
    exception, whose traceback the ending then keeps.
    """
    try:
        try:
            with only_exceptions():
                action = await _with_hooks(step, choose)
        except TaskComplete as done:
            action = actions.answer(step, done.output)
        checked_state(step.ctx)
        return action
    except JournalDown:
        raise
    except actions.NotReady as waiting:
        return waiting.backoff
    except StopTurn as error:
        ending, cause = ending_of(error), error.__cause__
    except ModelError as error:
        retry, retries = step.hosted.turn.setup.policy.model_retry, step.params.retries
        reason = preview(redact(str(error)), 1000)
        if error.retryable and retries < retry.retries:
            seconds = delay(retry, retries, error.retry_after)
            log.warning("model call failed", error=reason, retry_in=seconds)
            return Backoff(seconds=seconds, reason=reason)
        tried = f" It was tried {retries + 1} times." if retries else ""
        ending, cause = Ending(code=error.code, reason=reason + tried), error.__cause__
    except AgentTurnError as error:
        if isinstance(error, SignInRequired) and not step.ctx.is_replay:
            raise
        ending = Ending(code=error.code, reason=preview(redact(str(error)), 2000))
        cause = error.__cause__
    except Exception as error:
        reason = f"A middleware, hook or other function of the agent raised {describe(error)}"
        ending, cause = Ending(code="middleware_error", reason=preview(reason, 2000)), error
    trace = traceback_of(cause) if cause else None
    if trace:
        log.warning("a function of the agent failed", exception=trace)
    step.ctx.state.clear()
    return StepAction(ending=ending, traceback=trace)


async def _with_hooks(step: Step, choose: Choose) -> StepAction:
    params, middleware = step.params, step.hosted.middleware
    step.transfer = due_transfer(step.hosted.agent, step.transcript)
    if not _cut_just_made(step.transcript, params):
        had_answered = step.transcript[-len(params.head)].announced == "step_completed"
        for layer in reversed(middleware) if params.step > 1 and not had_answered else ():
            await with_retries(partial(layer.after_step, replace(step.ctx, step=params.step - 1)))
        for layer in () if step.only_records else middleware:
            await with_retries(partial(layer.before_step, step.ctx))
    if params.final:
        return actions.answer(step, next(e for e in step.transcript if e.id == params.final).value)
    if step.transfer:
        return hand_to(step, step.transfer)
    action = await choose(step)
    for layer in reversed(middleware) if action.ending or action.hand_to else ():
        await with_retries(partial(layer.after_step, step.ctx))
    return action
