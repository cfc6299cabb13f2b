"""Takes one recorded step again, with the worker's own code for a step."""

import asyncio
import itertools
from dataclasses import dataclass, field
from typing import Any

from agentturn.activities.delegation.choose import choose_action
from agentturn.activities.runtime.runtime import HostedTurn
from agentturn.activities.step import actions
from agentturn.activities.step.activity import decide_step
from agentturn.activities.step.context import Step, StepAction
from agentturn.activities.step.record import assemble
from agentturn.activities.step.stream import Stream
from agentturn.activities.tools.check import check_again
from agentturn.activities.tools.recorded_call import RecordedCall
from agentturn.agents.person import Person
from agentturn.cases import rulings
from agentturn.cases.case import CaseCall, CaseStep
from agentturn.contract.base import JsonObject, Reference
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal.payloads import Backoff, CallInput, Ending, StepInput
from agentturn.contract.messages import AssistantMessage, ToolCall
from agentturn.journal.turns import entries, transcripts
from agentturn.journal.turns.entries import Entry
from agentturn.replay.models import Budget, LiveStep, NotRecorded, RecordedStep
from agentturn.replay.scratch import Moment
from agentturn.teams.team import Team


@dataclass
class Outcome:
    """What a step came to."""

    calls: list[tuple[ToolCall, CaseCall]] = field(default_factory=list)
    ending: Ending | None = None

    @property
    def has_answer(self) -> bool:
        return bool(self.ending and self.ending.status == "completed")

    @property
    def failure(self) -> Ending | None:
        return None if self.has_answer else self.ending


class StepReplay:
    """With a `budget` the model answers anew, and without one the record does."""

    def __init__(self, hosted: HostedTurn, moment: Moment, budget: Budget | None) -> None:
        assert moment.record.step
        self.recorded: CaseStep = moment.record.step
        self._hosted, self._moment, self._budget = hosted, moment, budget
        self._journal = hosted.runtime.journal
        self._message = moment.record.message
        self._action = StepAction()
        self.launched = moment.record.hidden_from_model
        """Its calls are a plan's or a team's children, which no policy rules on."""
        self.is_as_recorded = False
        """Its choice was taken from the record, since only a model or a function can make it."""

    @property
    def before(self) -> Outcome:
        asked = self._message.tool_calls if isinstance(self._message, AssistantMessage) else []
        return Outcome(list(zip(asked, self.recorded.calls, strict=True)), self.recorded.ending)

    async def run(self) -> Outcome:
        moment, recorded, cache = self._moment, self.recorded, self._hosted.runtime.transcripts
        transcript = await self._journal.read(transcripts.load, moment.head, cache)
        params = StepInput(
            turn_ref="",
            step_id=moment.record.id,
            head=moment.head,
            step=recorded.number,
            patches=moment.patches,
            usage=recorded.used_before,
            repairs=recorded.repairs,
            final=recorded.final,
        )
        action = self._action = await self._act(params, transcript)
        cache.extend([*transcript, *moment.made[:-1]], moment.head, moment.made[-1])
        return self.before if self.is_as_recorded and not action.ending else _outcome(action)

    async def _act(self, params: StepInput, transcript: list[Entry]) -> StepAction:
        """As the workflow does, it goes on after a cut, a retry or a reply that needs repair."""
        for number in itertools.count():
            params.step_id = f"{self._moment.record.id}r{number}"
            state = await self._journal.read(entries.merged, params.patches)
            step = await self._step(params, transcript)
            action = await decide_step(step, self._choose)
            if isinstance(action, Backoff):
                await asyncio.sleep(action.seconds if self._budget else 0)
                params.retries += 1
                continue
            if action.repair and (self.is_as_recorded or not self._budget):
                fault = (action.note or "").removesuffix(actions.ANSWER_AGAIN).strip()
                return StepAction(ending=Ending(code="invalid_output", reason=fault))
            if not (action.cut or action.repair):
                return action
            outcome, link, others = assemble(step, action, state)
            await self._journal.write(entries.add, self._hosted.turn, *action.before, link, *others)
            params.head, params.patches = outcome.head, outcome.patches
            params.usage, params.repairs = params.usage + step.spent, params.repairs + action.repair
            transcript = await self._journal.read(transcripts.load, params.head)
        raise AssertionError

    async def _step(self, params: StepInput, transcript: list[Entry]) -> Step:
        hosted, read = self._hosted, self._journal.read
        state = await read(entries.merged, params.patches)
        parts: dict[str, Any] = {
            "hosted": hosted,
            "params": params,
            "ctx": hosted.context(params.head, params.step, params.usage, state),
            "transcript": transcript,
            "pending": self.recorded.pending,
            "question": await read(entries.get, hosted.turn.question),
            "stream": Stream(hosted, lambda _: False),
        }
        if self._budget:
            return LiveStep(**parts, budget=self._budget)
        return RecordedStep(**parts, record=self._moment.record)

    async def _choose(self, step: Step) -> StepAction:
        """A function agent may have effects, as a tool may, so it never runs. Nobody is asked."""
        agent = step.hosted.agent
        try:
            if not (isinstance(agent, Person) or getattr(agent, "function", None)):
                return await choose_action(step)
        except NotRecorded:
            pass
        self.is_as_recorded, before = True, self.before
        if before.ending and before.has_answer:
            return actions.answer(step, before.ending.output)
        if isinstance(agent, Team):
            members = {member.name for member in agent.members}
            if gone := [asked.name for asked, _ in before.calls if asked.name not in members]:
                fault = f"The team {agent.name!r} no longer has the member {gone[0]!r}."
                raise AgentTurnError(fault, code="unknown_member")
        return StepAction(ending=before.ending)

    async def rule_again(
        self, asked: ToolCall, arguments: JsonObject, completed: JsonObject | None = None
    ) -> CaseCall:
        """As for a call that has waited: values that a factory made are kept from `completed`."""
        moment, action = self._moment, self._action
        params = CallInput(
            turn_ref="",
            step_id=moment.record.id,
            reply=moment.record.id,
            index=0,
            step=self.recorded.number,
            usage=self.recorded.used_before,
            patches=moment.patches,
        )
        reply = Entry(
            id=params.reply, after=moment.head, sources=action.sources, origins=action.origins
        )
        asked = asked.model_copy(update={"arguments": arguments})
        call = RecordedCall(params, reply, asked, [], completed=completed)
        if (check := (await check_again(self._hosted, call)).check) is None:
            return CaseCall(ruling="form")
        if check.refusal:
            return CaseCall(ruling="invalid", reason=check.refusal.reason)
        if check.denial is not None:
            return CaseCall(ruling="denied", reason=check.denial)
        return CaseCall(
            ruling="asked" if check.stages else "allowed",
            approvers=rulings.approvers_of(check.stages),
            completed=check.arguments,
        )


def _outcome(action: StepAction) -> Outcome:
    made = {entry.id: entry for entry in action.entries}
    outcome = Outcome(ending=action.ending)
    if action.ending and (large := Reference.within(action.ending.output)):
        action.ending.output = made[large.id].value
    asked = action.message.tool_calls if action.message else []
    for index, (call, planned) in enumerate(zip(asked, action.calls, strict=True)):
        refusal = made[planned.result].message if planned.result else None
        completed = action.completed.get(index, call.arguments)
        ruled = rulings.planned_call(planned, completed, refusal.text if refusal else "")
        outcome.calls.append((call, ruled))
    return outcome
