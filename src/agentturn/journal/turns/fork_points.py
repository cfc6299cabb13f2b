"""Finds where a turn stood after one of its steps. It only reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal import ids
from agentturn.contract.internal.names import PROGRESS_KEY
from agentturn.contract.internal.payloads import StepOutcome
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.requests import claims
from agentturn.journal.turns import entries, progress, transcripts, turns
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import StoredTurn


@dataclass(frozen=True)
class Point:
    source: StoredTurn
    step: int
    record: list[Entry]
    """The source's own entries, up to where its next step began."""
    state: JsonObject
    is_answered: bool

    @property
    def turn(self) -> StoredTurn:
        """The source, with the agent that had it at this point."""
        made = (e.id for e in reversed(self.record) if e.id in self.source.setup.handoffs)
        return self.source.after(next(made, None))

    @property
    def next_agent(self) -> tuple[str, str | None]:
        """The name and version of the agent that would have taken the next step."""
        last = next(entry for entry in reversed(self.record) if entry.kind == "link")
        returns_to = progress.outcome_of(last).returns_to
        return (returns_to, None) if returns_to else (self.turn.agent, self.turn.version)


@dataclass
class _Step:
    link: Entry
    since: list[Entry] = field(default_factory=list)
    """The results of its calls, and whatever else came before the next step."""

    @property
    def outcome(self) -> StepOutcome:
        return StepOutcome.model_validate(self.link.outcome or {})

    @property
    def results(self) -> list[Entry]:
        return [e for e in self.since if e.message and e.message.role == "tool"]

    @property
    def is_whole(self) -> bool:
        """It did not fail, and each call has a result other than the one that an ending gives."""
        outcome = self.outcome
        if outcome.ending and outcome.ending.status != "completed":
            return False
        return sum(not ids.is_part(e.id, "closed") for e in self.results) >= len(outcome.calls)

    @property
    def is_answer(self) -> bool:
        messages = [e.message for e in (self.link, *self.since) if e.message]
        return bool(messages) and messages[-1].role == "assistant"


def find(tx: Transaction, source: StoredTurn, step: int | None, has_input: bool) -> Point:
    """Without a `step`, the last whole one. Only a fork with an input can follow an answer."""
    earlier, steps = _steps(_forkable_record(tx, source), source)
    if step is None:
        usable = (n for n, s in enumerate(steps) if s.is_whole and (has_input or not s.is_answer))
        step = max(usable)
    elif step >= len(steps) or not steps[step].is_whole:
        last = max(n for n, s in enumerate(steps) if s.is_whole)
        fault = f"The turn has no whole step {step}. Give a step from 0 to {last}."
        raise AgentTurnError(fault, code="invalid_input")
    elif steps[step].is_answer and not has_input:
        fault = f"Step {step} gave the answer. Give an input to follow it, or an earlier step."
        raise AgentTurnError(fault, code="invalid_input")
    state = entries.merged(tx, progress.patches_after(tx, steps[step].link))
    if (plan := state.pop(PROGRESS_KEY, None)) and plan.get("running", True):
        raise _refused(f"Step {step} is within a plan. Give a step before or after the plan.")
    record = earlier + [entry for s in steps[: step + 1] for entry in (s.link, *s.since)]
    return Point(source, step, record, state, steps[step].is_answer)


def _forkable_record(tx: Transaction, source: StoredTurn) -> list[Entry]:
    if source.parent_id:
        raise _refused(f"A child turn cannot be forked. Fork its root, {source.root_id}.")
    if source.setup.background_of:
        raise _refused("A background call or a reminder cannot be forked. Fork the turn before it.")
    if source.setup.result and source.setup.result.into:
        raise _refused(f"It joined the turn {source.setup.result.into}. Fork that one.")
    if turns.run_state(tx, source).status == "undoing":
        raise _refused("The turn is undoing its calls. Fork it once it has ended.")
    if (link := entries.last_link(tx, source)) is None:
        raise _refused("The turn has not begun, so there is nothing to copy. Start a new turn.")
    outcome = StepOutcome.model_validate(link.outcome or {})
    head = list(outcome.head or [link.id])
    for index, call in enumerate(outcome.calls):
        call_id, result_id = ids.call(link.id, index), ids.result(link.id, index)
        head += filter(None, [call.result or claims.recorded_result(tx, call_id, result_id)])
    record = transcripts.load(tx, head, whole=True, only_turn=source.key)
    if any(ids.is_part(entry.id, "round") for entry in record):
        raise _refused("A team's turn cannot be forked. Start a new one.")
    return record


def _steps(record: Sequence[Entry], source: StoredTurn) -> tuple[list[Entry], list[_Step]]:
    """What the turn began with, and its steps. Step 0 is its first link."""
    first = next(n for n, e in enumerate(record) if e.id == ids.opening(source.first_run, "0"))
    steps = [_Step(record[first])]
    for entry in record[first + 1 :]:
        if entry.kind == "link" and entry.outcome is None:  # the note on how the turn ended
            continue
        if entry.kind == "link" and (step := _Step(entry)).outcome.counts:
            steps.append(step)
        else:
            steps[-1].since.append(entry)
    return list(record[:first]), steps


def _refused(reason: str) -> AgentTurnError:
    return AgentTurnError(reason, code="not_forkable")
