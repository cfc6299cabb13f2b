"""The step activity: let the agent decide its next move, and record it once."""

import copy
import uuid
from collections.abc import Sequence
from dataclasses import replace

import structlog

from agentturn.activities import moves
from agentturn.activities.agent_step import agent_move
from agentturn.activities.remembering import remember
from agentturn.activities.runtime import Runtime, Scene, current_run
from agentturn.activities.signals import say_under_way
from agentturn.activities.step import Move, Step, model_name
from agentturn.activities.step_record import announce, assemble
from agentturn.activities.stream import Stream
from agentturn.activities.team_step import team_move
from agentturn.activities.values import checked_state, delay
from agentturn.agents.agent import Agent
from agentturn.agents.control import StopTurn, TaskComplete
from agentturn.agents.team import Team
from agentturn.contract import events as said
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import Event
from agentturn.contract.protocol import Backoff, Ending, StepInput, StepOutcome
from agentturn.journal import entries, events, transcripts, turns
from agentturn.journal.entries import Entry
from agentturn.journal.journal import JournalDown
from agentturn.journal.transaction import AnyRow, Transaction
from agentturn.models.base import ModelError
from agentturn.redaction import describe, redact

log = structlog.get_logger("agentturn")


async def take_step(runtime: Runtime, given: StepInput) -> StepOutcome:
    scene = await runtime.scene(given.turn)
    await remember(scene, given.head[1:])
    async with runtime.steps.place():
        outcome = await _Attempt(scene, given).run()
    if not outcome.backoff:
        await remember(scene, outcome.head)
    return outcome


class _Attempt:
    """Attempts can overlap. The latest is the turn's speaker: only its deltas reach viewers."""

    def __init__(self, scene: Scene, given: StepInput) -> None:
        self._scene, self._turn, self._given = scene, scene.turn, given
        self._journal = scene.runtime.journal
        self._run = current_run()
        self._name = f"{given.slot} {uuid.uuid4().hex[:8]}"

    async def run(self) -> StepOutcome:
        begun = await self._journal.write(self._begin)
        if isinstance(begun, StepOutcome):
            return begun
        if self._given.stalled:
            say_under_way(self._scene)
        transcript, question, state = begun
        given, stream = self._given, Stream(self._scene, self._is_speaker)
        ctx = self._scene.context(given.head, given.step, given.usage, copy.deepcopy(state))
        step = Step(
            scene=self._scene,
            given=given,
            ctx=ctx,
            transcript=transcript,
            question=question,
            stream=stream,
        )
        try:
            decided = await _decide(step)
        finally:
            unsent = await stream.close()
        if isinstance(decided, Backoff):
            log.warning("model call failed", error=decided.reason, retry_in=decided.seconds)
            await self._journal.write(self._give_up, step, decided)
            return StepOutcome(backoff=decided, usage=step.spent)
        outcome, link, earlier = await self._journal.write(
            self._record, step, decided, state, unsent
        )
        if link and not decided.after:
            self._scene.runtime.transcripts.extend([*transcript, *earlier], given.head, link)
        return outcome

    def _begin(self, tx: Transaction) -> StepOutcome | tuple[list[Entry], Entry, JsonObject]:
        turn, given = self._turn, self._given
        turn.lock(tx)
        if recorded := self._recorded(tx):
            return recorded
        standing = self._standing(tx)
        transcript = transcripts.load(tx, given.head, self._scene.runtime.transcripts)
        for lost in set(given.head) - {entry.id for entry in transcript[-len(given.head) :]}:
            entries.get(tx, lost)  # says that it is missing
        question = next((e for e in transcript if e.id == turn.question), None)
        news: list[Event] = [said.Retracted()] if standing.speaker and turn.setup.streaming else []
        cut = _cut_just_made(transcript, given)
        if not (standing.speaker or given.retries or cut):
            news += [said.StepCompleted(step=given.step - 1)] if given.step > 1 else []
            news += [] if given.final else [said.StepStarted(step=given.step)]
        agent = self._scene.agent
        is_announced = cut and not (given.retries or _completed_a_call(cut))
        if isinstance(agent, Agent) and not (agent.function or given.final or is_announced):
            news.append(said.ModelStarted(model=model_name(agent)))
        turns.change(tx, turn, speaker=self._name)
        events.emit(tx, turn, *news)
        return (
            transcript,
            question or entries.get(tx, turn.question),
            entries.merged(tx, given.patches),
        )

    def _standing(self, tx: Transaction) -> AnyRow:
        """A terminated turn names no run as its last. A run that a reset starts reopens it."""
        standing = turns.standing(tx, self._turn)
        if standing is None or standing.closed_run == self._run or standing.status == "terminated":
            raise AgentTurnError("The turn has ended.", code="turn_ended")
        return standing

    def _recorded(self, tx: Transaction) -> StepOutcome | None:
        link = entries.find(tx, self._given.slot)
        return StepOutcome.model_validate(link.outcome) if link else None

    def _is_speaker(self, tx: Transaction) -> bool:
        standing = turns.standing(tx, self._turn)
        return standing is not None and standing.speaker == self._name

    def _give_up(self, tx: Transaction, step: Step, backoff: Backoff) -> None:
        self._turn.lock(tx)
        if self._is_speaker(tx):
            turns.change(tx, self._turn, speaker=None)
            retry = said.RetryScheduled(
                retry=self._given.retries + 1, delay_seconds=backoff.seconds, reason=backoff.reason
            )
            events.emit(tx, self._turn, *([said.Retracted()] if step.has_spoken else []), retry)

    def _record(
        self, tx: Transaction, step: Step, move: Move, state: JsonObject, unsent: list[Event]
    ) -> tuple[StepOutcome, Entry | None, list[Entry]]:
        turn = self._turn
        turn.lock(tx)
        if recorded := self._recorded(tx):
            return recorded, None, []
        standing = self._standing(tx)
        outcome, link, others = assemble(step, move, state)
        entries.add(tx, turn, *move.before, link, *others)
        turns.change(tx, turn, speaker=None)
        intact = standing.speaker == self._name and not step.stream.has_gaps
        events.emit(tx, turn, *announce(step, move, unsent if intact else None))
        return outcome, link, move.before


def _cut_just_made(transcript: Sequence[Entry], given: StepInput) -> Entry | None:
    """With one, this step has begun already, with a move that only rearranged the model's view."""
    link = transcript[-len(given.head)]
    return link if link.cut else None


def _completed_a_call(link: Entry) -> bool:
    return StepOutcome.model_validate(link.outcome).usage.model_calls > 0


async def _decide(step: Step) -> Move | Backoff:
    """All that users' code does in a step happens under here, and no failure of it gets out."""
    try:
        try:
            move = await _move(step)
        except TaskComplete as done:
            move = moves.answer(step, done.output)
        checked_state(step.ctx.state)
        return move
    except JournalDown:
        raise
    except ModelError as error:
        retry, retries = step.scene.turn.setup.policy.model_retry, step.given.retries
        reason = preview(redact(str(error)), 1000)
        if error.retryable and retries < retry.retries:
            return Backoff(seconds=delay(retry, retries, error.retry_after), reason=reason)
        tried = f" It was tried {retries + 1} times." if retries else ""
        ending = Ending(code=error.code, reason=reason + tried)
    except (AgentTurnError, StopTurn) as error:
        ending = Ending(code=error.code, reason=preview(redact(str(error)), 2000))
    except Exception as error:
        reason = f"A middleware, hook or other function of the agent raised {describe(error)}"
        ending = Ending(code="middleware_error", reason=preview(reason, 2000))
    step.ctx.state.clear()
    return Move(ending=ending)


async def _move(step: Step) -> Move:
    given, middleware = step.given, step.scene.middleware
    if not _cut_just_made(step.transcript, given):
        for layer in reversed(middleware) if given.step > 1 else ():
            await layer.after_step(replace(step.ctx, step=given.step - 1))
        for layer in () if given.final else middleware:
            await layer.before_step(step.ctx)
    if given.final:
        return moves.answer(step, next(e for e in step.transcript if e.id == given.final).value)
    agent = step.scene.agent
    move = await (team_move(step, agent) if isinstance(agent, Team) else agent_move(step))
    for layer in reversed(middleware) if move.ending else ():
        await layer.after_step(step.ctx)
    return move
