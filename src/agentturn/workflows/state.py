"""All that a turn's workflow remembers. Continue-as-new carries it to the next run."""

from collections.abc import Iterator
from datetime import datetime

from pydantic import Field

from agentturn.contract.base import JsonObject
from agentturn.contract.policy import Policy
from agentturn.contract.protocol import Asking, Call, CallInput, Internal, Lineage, Tuning
from agentturn.contract.turn import Plan, Usage

# Work, timers and requests are kept under the index of their call, or under one of these.
MAIN = -1  # opening the turn, or its step
BOOKS = -2  # writing to the journal
EDITS = -3  # checking edited arguments


class Timer(Internal):
    """When to try again, and why."""

    at: datetime
    reason: str
    stalls: int = 0
    """Tries in a row that found no worker, no journal or no such version. They spend no retry."""
    is_over: bool = False
    """The latest try has been taken up, and is under way."""


class State(Internal):
    agent: str
    start: JsonObject | None = None
    """The caller's input, until the journal has it."""
    lineage: Lineage | None = None
    conversation_id: str | None = None
    started_at: datetime
    unknown_since: datetime | None = None
    """When a worker first said that it has no such agent."""

    turn: str = ""
    version: str = ""
    model: str = ""
    policy: Policy = Policy()
    tuning: Tuning = Tuning()

    moves: int = 0
    slot: str = ""
    """The id under which the current step is recorded."""
    head: list[str] = Field(default_factory=list)
    """Empty until the turn is open."""
    patches: list[str] = Field(default_factory=list)
    calls: list[Call] = Field(default_factory=list)
    """Those of the reply at `head[0]`, until all have their results."""
    final: str | None = None
    plan: Plan | None = None

    usage: Usage = Usage()
    worked: float = 0
    steps: int = 0
    iterations: int = 0
    retries: int = 0
    repairs: int = 0
    timers: dict[int, Timer] = Field(default_factory=dict)

    hold: tuple[str, str] | None = None
    """While it is paused, its status and the reason."""
    credits: int = 0
    """Steps that may be taken while paused."""
    questions: list[str] = Field(default_factory=list)
    question: Asking | None = None
    asked: int = 0

    published: list[str] = Field(default_factory=list)
    """The open requests that the journal has."""
    late: list[str] = Field(default_factory=list)
    """Calls whose result came after it had been doubted."""
    shown: tuple[str, str | None] = ("ready", None)
    """The status and reason that the journal has."""

    def unfinished(self) -> Iterator[tuple[int, Call]]:
        return ((index, call) for index, call in enumerate(self.calls) if not call.result)

    def call_input(self, index: int) -> CallInput:
        call = self.calls[index]
        return CallInput(
            turn=self.turn,
            slot=self.slot,
            reply=self.head[0],
            index=index,
            guarded=call.guarded,
            stalled=index in self.timers,
            step=self.steps,
            usage=self.usage,
            patches=self.patches,
            answers=call.answers,
            retries=call.retries,
        )

    def stall(self) -> str | None:
        return next((t.reason for t in self.timers.values() if t.stalls and not t.is_over), None)

    def may_step(self) -> bool:
        return not (self.question or self.questions) and (not self.hold or self.credits > 0)

    def askings(self) -> dict[int, Asking]:
        """The requests to be open now, by their call. None is for a call beyond the budget."""
        found = {MAIN: self.question} if self.question else {}
        limit, spent = self.policy.max_tool_calls, self.usage.tool_calls
        for index, call in self.unfinished():
            spent += call.is_chargeable
            if call.asking and not (call.is_chargeable and limit is not None and spent > limit):
                found[index] = call.asking
        return found
