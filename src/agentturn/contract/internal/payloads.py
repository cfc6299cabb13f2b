"""What the workflow and its activities say to each other.

These are not public, but they are stored in the histories of turns in flight, without their
default values. So a field may be added, with a default, and none may change.
"""

from datetime import datetime
from typing import Any

from pydantic import Field, field_serializer

from agentturn.contract.base import JsonObject
from agentturn.contract.internal import ids
from agentturn.contract.internal.encoding import (
    Internal,
    Position,
)
from agentturn.contract.internal.pending import Answer, PendingRequest
from agentturn.contract.policy import Policy
from agentturn.contract.requests import Decision, DecisionOutcome, Request
from agentturn.contract.steering import Send
from agentturn.contract.turn import Plan, TurnResult, Usage
from agentturn.contract.undo import UndoProgress


class ActivityInput(Internal):
    position: Position | None = None
    """The activity does nothing unless the journal has come so far."""
    other_positions: list[Position] = Field(default_factory=list)
    """It checks these too. See `State.other_positions`."""


class Ending(Internal):
    status: str = "failed"
    code: str | None = None
    reason: str | None = None
    output: Any = None
    into: str | None = None


class Lineage(Internal):
    """What a child turn gets from its parent, besides its input."""

    ancestors: list[str]
    """Turn ids, the root's first."""
    parent: str
    """The parent's `turn_ref`."""
    spec: str
    """The entry that holds the child's input."""
    allowance: JsonObject = Field(default_factory=dict)
    """Caps on fields of the child's policy."""
    hold: str | None = None
    """Why it starts paused: its parent is, with its descendants."""


class Tuning(Internal):
    """The worker's settings that the workflow needs, fixed when the turn opens."""

    heartbeat_seconds: float = 10
    history_events: int = 2000
    searchable: bool = False
    clock_can_move: bool = False
    """Only `local` sets it."""


class Recovery(Internal):
    """What a turn needs in order to open again after a restore."""

    run: str
    """The run that could not go on. Its history shows what the journal lacks."""
    step_id: str = ""
    usage: Usage = Usage()
    ending: Ending | None = None


class OpenInput(ActivityInput):
    first_run: str
    start: JsonObject | None = None
    """Left out when a queued turn asks again for its conversation."""
    lineage: Lineage | None = None
    recovery: Recovery | None = None


class Child(Internal):
    turn_id: str
    agent: str
    version: str | None = None
    preview: str
    spec: str
    task: str | None = None
    final: bool = False
    """Its output is its parent's answer."""


class Backoff(Internal):
    seconds: float
    reason: str


class Background(Internal):
    """Marks the turn of a background call or a reminder. It takes no step."""

    due_at: datetime | None = None


class CallOutcome(Internal):
    preview: str = ""
    usage: Usage = Usage()
    """What a child turn spent beyond what it had reported to the workflow."""
    result: str | None = None
    patch: str | None = None
    earlier_patches: list[str] = Field(default_factory=list)
    """Those of calls that ran beside it, which its own patch builds on."""
    final: bool = False
    pending: PendingRequest | None = None
    has_early_result: bool = False
    """The call is deferred, and a result that came before its tool returned now counts."""
    child: Child | None = None
    backoff: Backoff | None = None
    ending: Ending | None = None


class CallState(Internal):
    """One call of the current step, and how far it has come."""

    tool: str
    preview: str = ""
    parallel: bool = False
    local: bool = False
    free: bool = False
    """Does not count as a tool call."""
    guarded: bool = False
    """It has an approval rule, so a person is asked if its outcome is unknown."""
    repeatable: bool = False
    """It may run again under the same idempotency key."""
    is_complete: bool = False
    """Its step has recorded its completed arguments."""
    delegates: bool = False
    """Its tool says that it returns a `Delegate`, so it gets a part of the budget."""
    undoable: bool = False
    background: bool = False
    """It does not run here, but in a turn of its own."""
    timeout: float = 600
    task_queue: str | None = None

    pending: PendingRequest | None = None
    child: Child | None = None
    child_result: TurnResult | None = None
    result: str | None = None
    ran: CallOutcome | None = None
    """What came of running it in the step's own activity."""

    answers: list[str] = Field(default_factory=list)
    """Its closed requests, in order."""
    approved: str | None = None
    """The digest of the arguments that were approved."""
    answer_is_result: bool = False
    """Its request's answer, such as a rejection, is its result. The tool does not run (again)."""
    counted: bool = False
    retries: int = 0

    @property
    def is_chargeable(self) -> bool:
        """Whether starting it would add to the turn's tool calls."""
        return not (self.free or self.counted or self.answer_is_result)


class Opened(Internal):
    turn_ref: str = ""
    """Where the journal has the turn. Every later activity is given it."""
    agent: str = ""
    """Set if a handoff has given the turn to another agent than its start named."""
    version: str = ""
    model: str = ""
    policy: Policy = Policy()
    tuning: Tuning = Tuning()
    head: list[str] = Field(default_factory=list)
    patches: list[str] = Field(default_factory=list)
    """The state that a fork begins with."""
    calls: list[CallState] = Field(default_factory=list)
    """After a restore, those that may have run."""
    read: int = 0
    """After a restore, how many of the messages that were sent to the turn its transcript has."""
    waiting: str | None = None
    """Why it cannot begin yet, such as being queued."""
    is_far_back: bool = False
    """Many turns are queued ahead of it, so it need not look again soon."""
    joins: str | None = None
    """The active turn, which is to be offered this one's input."""
    background: Background | None = None
    ending: Ending | None = None


class StepInput(ActivityInput):
    turn_ref: str
    step_id: str
    """The id under which the step's entry is recorded."""
    head: list[str]
    step: int
    patches: list[str] = Field(default_factory=list)
    """The entries that add up to the turn's shared state."""
    usage: Usage = Usage()
    retries: int = 0
    repairs: int = 0
    stalled: bool = False
    final: str | None = None
    """The entry of a tool result that is the turn's answer."""
    read: int = 0
    """When reading messages: how many the transcript has already."""


class NextAgent(Internal):
    """What the workflow takes over when a step hands the turn to another agent."""

    turn_ref: str
    """It names the handoff, so every later activity runs as that agent."""
    agent: str
    version: str
    model: str
    policy: Policy = Policy()


class StepOutcome(Internal):
    preview: str = ""
    head: list[str] = Field(default_factory=list)
    calls: list[CallState] = Field(default_factory=list)
    patches: list[str] = Field(default_factory=list)
    usage: Usage = Usage()
    counts: bool = True
    """False when only the model's view was rearranged, which is not a step."""
    repair: bool = False
    read: int = 0
    """Set if messages were read in place of a step: how many the transcript has now."""
    plan: Plan | None = None
    next_agent: NextAgent | None = None
    returns_to: str | None = None
    """The agent that a person has handed the conversation back to, with this reply."""
    backoff: Backoff | None = None
    sign_in: PendingRequest | None = None
    """Nothing was recorded, and the step is to be taken again once this request has closed."""
    ending: Ending | None = None


class CallInput(ActivityInput):
    turn_ref: str
    step_id: str
    reply: str
    index: int
    stalled: bool = False
    """An earlier try stalled, so the workflow wants to hear when this one is under way."""
    step: int = 0
    usage: Usage = Usage()
    patches: list[str] = Field(default_factory=list)
    answers: list[str] = Field(default_factory=list)
    approved: str | None = None
    retries: int = 0
    skipped: bool = False
    """When recording an outside result: an earlier call has given the turn its answer."""
    interrupted: bool = False
    """When recording an outside result: a message has interrupted the step."""
    has_early_result: bool = False
    """When recording an outside result: the turn is ending, and the journal keeps the result."""
    child: Child | None = None
    """When recording an outside result: the child turn whose result becomes the call's."""
    child_result: TurnResult | None = None
    """Without its output, which the journal has."""

    @property
    def call_id(self) -> str:
        return ids.call(self.reply, self.index)

    @property
    def result_id(self) -> str:
        return ids.result(self.step_id, self.index)


class DecideInput(ActivityInput):
    turn_ref: str
    request_id: str
    status: str = ""
    """What to close the request with. With neither this nor a decision, it is only read."""
    decision: Decision | None = None
    at: datetime | None = None
    """When the decision reached the workflow."""
    call: CallInput | None = None
    pending: PendingRequest | None = None
    """The workflow's copy, to which the request goes back after a reset."""


class Verdict(Internal):
    answer: Answer | None = None
    """How the request stands closed, whether by this decision or an earlier one."""
    refusal: DecisionOutcome | None = None
    owner: str | None = None
    """The other turn of the same root that has the request open."""
    accepted: DecisionOutcome | None = None
    """What the sender of an accepted decision is told."""
    counted: bool = False
    """In the histories of earlier releases: the approval is new, and the request stays open."""
    approved_by: list[str] | None = None
    """Who has approved a request that stays open."""


class RefuseInput(ActivityInput):
    first_run: str
    start: JsonObject | None = None
    """As it was sent, so any of it may be malformed."""
    ending: Ending


class RecordInput(ActivityInput):
    turn_ref: str
    note: str
    """Names this batch, so that writing it again adds nothing."""
    status: str
    reason: str | None = None
    changed: bool = False
    pausing: bool | None = None
    """Whether it will pause once its step is done. Set only when that changes."""
    opened: list[PendingRequest] = Field(default_factory=list)
    after_reset: bool = False
    """Then `opened` has all the requests that the turn waits for."""
    events: list[JsonObject] = Field(default_factory=list)


class ReceiveInput(ActivityInput):
    turn_ref: str
    key: str = ""
    message: Send | None = None
    """Left out to ask only whether the turn has it."""
    room: int = 0
    """How many starts may join."""

    @field_serializer("message")
    def _with_its_parts_types(self, message: Send | None) -> JsonObject | None:
        return message.model_dump(mode="json", exclude_none=True) if message else None


class Receipt(Internal):
    received: int = 0
    """The number of the turn's latest message."""
    interrupt: int = 0
    """The number of the latest that interrupts."""
    joined: list[str] = Field(default_factory=list)
    refusal: DecisionOutcome | None = None


class CloseInput(ActivityInput):
    turn_ref: str
    step_id: str
    head: list[str]
    ending: Ending
    usage: Usage = Usage()
    reply: str | None = None
    calls: list[CallState] = Field(default_factory=list)
    read: int = 0
    """How many of the messages that were sent to the turn its transcript has."""


class NextUndo(Internal):
    """The call that is being undone, and how far that has come."""

    call_id: str
    tool: str
    timeout: float
    task_queue: str | None = None

    retries: int = 0
    stalls: int = 0
    asked: int = 0
    """How many of its requests have been answered."""
    answer: Answer | None = None
    """A person has undone it by hand, or skipped it."""
    asks_outcome: bool = False
    """The answer says whether the call took effect."""
    given_up: str | None = None
    """Why no worker could run the undo."""


class Undoing(Internal):
    """All that the workflow knows of a turn's undos, however many there are."""

    progress: UndoProgress = UndoProgress()
    next: NextUndo | None = None
    waits_for: str | None = None
    """A descendant that has yet to end."""
    pending: PendingRequest | None = None

    def take(self, answer: Answer | None) -> None:
        """Go on from the open request. Without an answer, or with an approval, try again."""
        if self.next and self.pending:
            due = self.next
            due.asks_outcome, self.pending = self.pending.request.kind == "unknown_outcome", None
            due.retries, due.stalls, due.given_up = 0, 0, None
            due.asked += answer is not None
            due.answer = answer if answer and answer.status != "approved" else None


class UndoInput(ActivityInput):
    turn_ref: str
    call_id: str
    progress: UndoProgress = UndoProgress()
    retries: int = 0
    asked: int = 0
    answer: Answer | None = None
    asks_outcome: bool = False
    given_up: str | None = None


class UndoResult(Internal):
    """With neither `backoff` nor `pending`, the call has been dealt with."""

    next: NextUndo | None = None
    progress: UndoProgress | None = None
    backoff: Backoff | None = None
    pending: PendingRequest | None = None


class Closed(Internal):
    result: TurnResult
    next_turn: str | None = None
    """The first turn in the conversation's queue."""
    undoing: Undoing | None = None
    """The turn has not ended. This comes first, and then it must be closed again."""
    has_follow_ups: bool = Field(default=False, exclude=True)
    """Its conversation has had some, so there may be workflows to start or cancel."""


class DescendantStatus(Internal):
    """What a descendant signals to each of its ancestors."""

    path: list[str]
    """The turn ids from the root down to the sender."""
    requests: list[Request] = Field(default_factory=list)
    usage: Usage = Usage()
    result: TurnResult | None = None
    """Only of a cancelled turn, whose workflow cannot return one."""
    is_undoing: bool = False


class DeliveryInput(ActivityInput):
    """Only ids. What is to be told stays in the journal."""

    delivery_id: str
    journal_id: str
    layer: str = ""


class Layers(Internal):
    """The middleware that a delivery goes to."""

    names: list[str] = Field(default_factory=list)
    heartbeat_seconds: float = 10
