"""`replay`: recorded turns, step by step, through today's code."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from agentturn.activities.runtime.agents import AnyAgent, Loader
from agentturn.activities.runtime.runtime import HostedTurn
from agentturn.activities.step.handoff import handed
from agentturn.agents.invoke import MaybeAwaitable, invoke
from agentturn.agents.middleware import Middleware
from agentturn.cases.case import Case, CaseTurn
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.turn import Usage
from agentturn.models.prices import Price
from agentturn.redaction import describe, redact
from agentturn.replay import scratch
from agentturn.replay.compare import Comparison
from agentturn.replay.copied_store import store_of
from agentturn.replay.findings import Difference, RulingChange, Rulings
from agentturn.replay.hosting import Hosting, OnProgress
from agentturn.replay.models import Budget
from agentturn.replay.report import Report
from agentturn.replay.scratch import ScratchJournal
from agentturn.replay.steps import StepReplay

Judge: TypeAlias = Callable[[Case, Any, Any], MaybeAwaitable[bool]]
_NO_STEP = "It has taken no step."


@dataclass
class _TurnReplay:
    case: Case
    turn: CaseTurn
    fault: str | None = None
    """Why it was not replayed to its end."""
    differences: list[Difference] = field(default_factory=list)
    before: Counter[str] = field(default_factory=Counter)
    after: Counter[str] = field(default_factory=Counter)
    steps: int = 0
    steps_as_recorded: int = 0
    recorded_usage: Usage = field(default_factory=Usage)

    async def run(
        self, hosting: Hosting, journal: ScratchJournal, budget: Budget | None, judge: Judge | None
    ) -> None:
        if not any(self.turn.steps()):
            self.fault = _NO_STEP
            return
        try:
            agent = await _agent(hosting, self.turn.agent)
            stored = scratch.stored_turn(self.turn, agent.version, agent.policy)
            hosted = HostedTurn(hosting.on(journal), stored, agent)
            hosted.runtime.copied_store = store_of(self.case)
            for moment in await journal.write(scratch.load, stored, self.case, self.turn):
                assert moment.record.step
                if (name := moment.record.step.agent) and name != hosted.agent.name:
                    agent = await _agent(hosting, name)
                    stored = handed(hosted.turn, moment.record.id, agent)
                    hosted = HostedTurn(hosted.runtime, stored, agent)
                if not moment.record.step.is_unusable:
                    await self._step(StepReplay(hosted, moment, budget), budget, judge)
        except Exception as error:
            self.fault = _said(error)
            about: dict[str, Any] = {"turn_id": self.turn.turn_id, "step": 0, "after": self.fault}
            self.differences.append(Difference(**about, kind="error", verdict="regression"))

    async def _step(self, step: StepReplay, budget: Budget | None, judge: Judge | None) -> None:
        before, after = step.before, await step.run()
        if budget and budget.refusal and after.failure:
            raise AgentTurnError(budget.refusal)
        found = Comparison(self.turn.turn_id, step, judge and partial(_judged, judge, self.case))
        try:
            await found.compare(before, after)
        except AgentTurnError as error:  # a policy, a source of tools or the judge has failed
            found.add("error", "regression", after=_said(error))
        self.differences += found.differences
        self.steps += 1
        self.steps_as_recorded += step.is_as_recorded
        self.recorded_usage += step.recorded.usage
        self.before.update([] if step.launched else [call.ruling for _, call in before.calls])
        self.after.update([] if step.launched else found.rulings)


async def replay(
    cases: Iterable[Case],
    *agents: AnyAgent | str,
    live: bool = False,
    judge: Judge | None = None,
    max_cost: float | None = None,
    max_model_calls: int = 8,
    loader: Loader | None = None,
    middleware: Sequence[Middleware] = (),
    prices: Mapping[str, Price] | None = None,
    on_progress: OnProgress | None = None,
) -> Report:
    """Take each recorded step again with today's code. It raises if it can replay no turn.

    Args:
        cases: The recorded turns.
        agents: Agents, teams, files or modules. A turn gets its agent's default version.
        live: Let the model answer each step anew, in place of the recorded reply.
        judge: Takes the case and two answers that differ. False makes that a regression.
        max_cost: The most that a live replay may spend, in US dollars.
        max_model_calls: How many turns are replayed at once.
        loader: The worker's loader.
        middleware: The worker's middleware for all agents.
        prices: The worker's own prices.
        on_progress: Takes how many turns are done, and how many there are.
    """
    if max_model_calls < 1 or not (max_cost is None or 0 <= max_cost <= 1e12):
        raise _bad_input("max_model_calls must be 1 or more, and max_cost 0 dollars or more.")
    hosting, budget = Hosting(agents, loader, middleware, prices), Budget(max_cost)
    turns = [_TurnReplay(case, turn) for case in _checked(cases) for turn in case.turns]
    waiting, done = iter(turns), 0

    async def work() -> None:
        nonlocal done
        journal = ScratchJournal()
        try:
            for turn in waiting:
                await turn.run(hosting, journal, budget if live else None, judge)
                done += 1
                if on_progress:
                    on_progress(done, len(turns))
                await asyncio.sleep(0)  # so that it can be cancelled
        finally:
            await journal.close()

    await asyncio.gather(*(work() for _ in turns[:max_model_calls]))
    if not any(turn.steps for turn in turns):
        causes = " ".join(list(dict.fromkeys(turn.fault or _NO_STEP for turn in turns))[:3])
        raise _bad_input(f"No turn could be replayed. {causes}")
    return _report(turns, live, budget.usage)


def _checked(cases: Iterable[Case]) -> list[Case]:
    found = list(cases)
    if not all(isinstance(case, Case) for case in found):
        raise _bad_input("Give a list of cases, each from turns.export or Case.load.")
    if not found:
        raise _bad_input("There is no case to replay.")
    return found


async def _agent(hosting: Hosting, name: str) -> AnyAgent:
    try:
        return await hosting.registry.get(name, None)
    except AgentTurnError:
        known = ", ".join(sorted({agent.name for agent in hosting.registry})) or "none"
        raise _bad_input(f"The code has no agent {name!r}. Its agents: {known}.") from None


async def _judged(judge: Judge, case: Case, before: Any, after: Any) -> bool:
    try:
        verdict = await invoke(judge, case, before, after)
    except Exception as error:
        raise AgentTurnError(f"The judge raised {describe(error)}") from None
    if not isinstance(verdict, bool):  # the text "no" would count as true
        raise AgentTurnError(f"The judge returned a {type(verdict).__name__}, not True or False.")
    return verdict


def _report(turns: list[_TurnReplay], live: bool, usage: Usage) -> Report:
    before = sum((turn.before for turn in turns), Counter[str]())
    after = sum((turn.after for turn in turns), Counter[str]())
    return Report(
        live=live,
        replayed=[each.turn.turn_id for each in turns if not each.fault],
        not_replayed={each.turn.turn_id: each.fault for each in turns if each.fault},
        steps=sum(turn.steps for turn in turns),
        steps_as_recorded=sum(turn.steps_as_recorded for turn in turns),
        differences=[difference for turn in turns for difference in turn.differences],
        rulings=RulingChange(before=Rulings(**before), after=Rulings(**after)),
        recorded_usage=sum((turn.recorded_usage for turn in turns), Usage()),
        usage=usage,
    )


def _said(error: Exception) -> str:
    return redact(str(error)) if isinstance(error, AgentTurnError) else describe(error)


def _bad_input(fault: str) -> AgentTurnError:
    return AgentTurnError(fault, code="invalid_input")
