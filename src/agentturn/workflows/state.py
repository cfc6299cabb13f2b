"""All that a turn's workflow remembers. Continue-as-new carries it to the next run."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from pydantic import Field
from temporalio.common import RawValue

from agentturn.contract.base import JsonObject
from agentturn.contract.internal.encoding import Internal, Position, raw_json
from agentturn.contract.internal.payloads import (
    Background,
    CallInput,
    CallState,
    Ending,
    Lineage,
    Recovery,
    Tuning,
    Undoing,
)
from agentturn.contract.internal.pending import PendingRequest
from agentturn.contract.policy import Policy
from agentturn.contract.turn import Plan, Usage

# Work, timers and requests are kept under the index of their call, or under one of these.
MAIN = -1  # opening the turn, or its step
JOURNAL = -2  # writing to the journal
EDITS = -3  # checking edited arguments
UNDOING = -4  # undoing a call

# Raise it when a release carries state that the release before it would misread.
FORMAT = 3


class Timer(Internal):
    """When to try again, and why."""

    at: datetime
    reason: str
    stalls: int = 0
    """Tries in a row that found no worker, no journal or no such version. They spend no retry."""
    is_over: bool = False
    """The latest try has been taken up, and is under way."""


class Mailbox(Internal):
    """Counts the messages that were sent to the turn. The journal has them, by their number."""

    received: int = 0
    read: int = 0
    interrupt: int = 0
    """The number of the latest that interrupts."""
    unnamed: int = 0
    """How many came without a command id. It numbers them, so that a reset adds none twice."""

    @property
    def unread(self) -> int:
        return self.received - self.read

    @property
    def interrupts(self) -> bool:
        return self.interrupt > self.read


class State(Internal):
    agent: str
    start: JsonObject | None = None
    """The caller's input, until the journal has it."""
    lineage: Lineage | None = None
    conversation_id: str | None = None
    scope: str = ""
    """A scoped client reads it from the input of the turn's latest run."""
    started_by: str | None = None
    started_at: datetime
    clock_ahead: timedelta = timedelta(0)
    """How far a test has moved its clock."""
    recovery: Recovery | None = None
    """Until the turn has opened again after a restore."""
    unknown_since: datetime | None = None
    """When a worker first said that it has no such agent."""

    turn_ref: str = ""
    position: Position | None = None
    """How far the journal is known to have come."""
    other_positions: list[Position] = Field(default_factory=list)
    """Those of activities that ran side by side. A restore between them can lose an earlier one."""
    version: str = ""
    model: str = ""
    policy: Policy = Policy()
    tuning: Tuning = Tuning()

    ids_used: int = 0
    step_id: str = ""
    """The id under which the current step is recorded."""
    head: list[str] = Field(default_factory=list)
    """Empty until the turn is open."""
    patches: list[str] = Field(default_factory=list)
    calls: list[CallState] = Field(default_factory=list)
    """Those of the reply at `head[0]`, until all have their results."""
    final: str | None = None
    plan: Plan | None = None
    mailbox: Mailbox = Field(default_factory=Mailbox)
    background: Background | None = None

    usage: Usage = Usage()
    working_seconds: float = 0
    steps: int = 0
    iterations: int = 0
    retries: int = 0
    repairs: int = 0
    timers: dict[int, Timer] = Field(default_factory=dict)

    hold: tuple[str, str] | None = None
    """While it is paused, its status and the reason."""
    tree_hold: str | None = None
    """The reason, while its descendants are paused too."""
    allowed_steps: int = 0
    """How many steps it may take while paused. Each `step` signal adds one."""
    questions: list[str] = Field(default_factory=list)
    question: PendingRequest | None = None
    asked: int = 0

    published: list[str] = Field(default_factory=list)
    """The open requests that the journal has."""
    late_results: list[str] = Field(default_factory=list)
    """Calls whose result came after it had been put to a person as an unknown outcome."""
    early_results: list[str] = Field(default_factory=list)
    """Calls whose result the journal keeps, because it came before their request was open."""
    recorded_status: tuple[str, str | None] = ("ready", None)
    """The status and reason that the journal has."""
    recorded_pausing: bool = False

    cancel_reason: str = ""
    """Sent ahead of a cancel by a client that has a payload codec."""
    ending: Ending | None = None
    """Set only while the turn undoes its calls, which may take several runs."""
    undoing: Undoing | None = None

    def reach(self, position: Position | None, checked: Sequence[Position | None]) -> None:
        """An activity that has written something has first found all the `checked` positions."""
        if position and position not in checked:
            known = [p for p in (self.position, *self.other_positions) if p and p not in checked]
            *self.other_positions, self.position = sorted({*known, position})

    def unfinished(self) -> Iterator[tuple[int, CallState]]:
        return ((index, call) for index, call in enumerate(self.calls) if not call.result)

    def call_input(self, index: int) -> CallInput:
        call = self.calls[index]
        return CallInput(
            turn_ref=self.turn_ref,
            step_id=self.step_id,
            reply=self.head[0],
            index=index,
            stalled=index in self.timers,
            step=self.steps,
            usage=self.usage,
            patches=self.patches,
            answers=call.answers,
            approved=call.approved,
            retries=call.retries,
        )

    def stall(self) -> str | None:
        return next((t.reason for t in self.timers.values() if t.stalls and not t.is_over), None)

    def may_step(self) -> bool:
        return not (self.question or self.questions) and (not self.hold or self.allowed_steps > 0)

    def drops(self, call: CallState) -> bool:
        """Whether an interrupt closes this call. One that is running is not started or closed."""
        if call.pending and call.pending.request.kind == "reply":  # it must show every message
            return self.mailbox.unread > 0 and call.pending.request.request_id in self.published
        if not self.mailbox.interrupts:
            return False
        if call.pending:
            return call.pending.request.kind in ("approval", "form", "question", "sign_in")
        return not (call.counted or call.ran or (call.child and call.child.task))

    def pending_requests(self) -> dict[int, PendingRequest]:
        """The requests to be open now, by their call. None is for a call beyond the budget."""
        if self.undoing:
            return {UNDOING: self.undoing.pending} if self.undoing.pending else {}
        found = {MAIN: self.question} if self.question else {}
        limit, spent = self.policy.max_tool_calls, self.usage.tool_calls
        for index, call in self.unfinished():
            if self.drops(call):
                if call.pending and call.pending.request.request_id in self.published:
                    found[index] = call.pending
                continue
            spent += call.is_chargeable
            if call.pending and not (call.is_chargeable and limit is not None and spent > limit):
                found[index] = call.pending
        return found


def carry(state: State) -> RawValue:
    """The next run's input."""
    body = {"$state": state.dump(), "$format": FORMAT}
    return raw_json(json.dumps(body, ensure_ascii=False))


def carried(body: JsonObject) -> State | None:
    """An error here fails only the workflow task, so a worker that can read it will get it."""
    if "$state" not in body:  # Temporal's retries and cron runs get the caller's input again
        return None
    if (found := body.get("$format", 1)) > FORMAT:
        raise RuntimeError(f"This turn's state has format {found}. Upgrade AgentTurn here.")
    return State.model_validate(body["$state"])
