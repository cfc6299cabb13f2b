"""A recorded call, with what people have said about it, and the recording of its result."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from pydantic_core import to_json

from agentturn.activities.runtime.runtime import HostedTurn
from agentturn.activities.step import read_result
from agentturn.activities.step.available_tools import find_tool
from agentturn.agents.context import TurnContext
from agentturn.agents.tools.interruptions import FormAnswer
from agentturn.agents.tools.tool import Tool
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import (
    CallInput,
    CallOutcome,
    CallState,
    Ending,
    StepOutcome,
)
from agentturn.contract.messages import AssistantMessage, Content, Text, ToolCall, ToolMessage
from agentturn.contract.requests import with_edits
from agentturn.journal import requests
from agentturn.journal.db.errors import JournalBehind
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events import events
from agentturn.journal.requests import StoredRequest, claims
from agentturn.journal.requests.new import Place
from agentturn.journal.turns import entries, undos
from agentturn.journal.turns.closing import result_event
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import StoredTurn

MAY_HAVE_RUN = "An earlier attempt at this call started, and may have taken effect."


def after_an_attempt(refusal: str) -> str:
    return f"{refusal.replace('did not run', 'did not run again', 1)} {MAY_HAVE_RUN}"


@dataclass(frozen=True)
class RecordedCall:
    params: CallInput
    reply: Entry
    asked: ToolCall
    plan: list[CallState]
    """All the calls of its reply, as their step planned them."""
    answers: list[StoredRequest] = field(default_factory=list)
    """Its closed requests, in order."""
    completed: JsonObject | None = None
    """Its completed arguments. A form parameter or an earlier release leaves them for later."""
    resumed: tuple[JsonObject, FormAnswer] | None = None
    """How far it had come when it last paused for a form, and that form's answer."""

    @classmethod
    def as_planned(cls, params: CallInput, reply: Entry) -> Self:
        assert isinstance(reply.message, AssistantMessage) and reply.outcome
        plan = StepOutcome.model_validate(reply.outcome).calls
        call = cls(params, reply, reply.message.tool_calls[params.index], plan)
        if call.planned.is_complete:
            call = replace(call, completed=reply.completed.get(params.index, call.asked.arguments))
        return call

    @classmethod
    def read(cls, tx: Transaction, params: CallInput, reply: Entry | None = None) -> Self:
        """Raises unless the journal has the answers that the workflow has seen."""
        call = cls.as_planned(params, reply or entries.get(tx, params.reply))
        found = requests.many(tx, params.answers)
        for request_id in params.answers:
            if request_id not in found or not found[request_id].answer:
                raise JournalBehind(f"it lacks the answer to the request {request_id}")
            call = call.with_request(found[request_id])
        if params.approved and params.approved != call.approved_digest:
            raise JournalBehind("it has other arguments for a call than those that were approved")
        call = replace(call, resumed=_resumed(tx, call.answers))
        if call.last_approval and call.completed is not None:
            return call
        later = entries.find(tx, ids.completed(params.call_id, call.written))
        return replace(call, completed=later.value) if later else call

    def with_request(self, request: StoredRequest) -> Self:
        call = replace(self, answers=[*self.answers, request])
        if request.record.kind != "approval":
            return call
        shown, is_complete = request.state.values
        return replace(call, completed=shown if is_complete else None)

    @property
    def planned(self) -> CallState:
        return self.plan[self.params.index]

    @property
    def hidden_from_model(self) -> bool:
        return self.reply.hidden_from_model

    @property
    def may_repeat(self) -> bool:
        return self.planned.repeatable or self.planned.parallel  # parallel calls are read-only

    @property
    def is_guarded(self) -> bool:
        """Whether it has an approval rule, or has been put to a person under the agent's."""
        return self.planned.guarded or self.last_approval is not None

    @property
    def is_approved_once(self) -> bool:
        return self.last_approval is not None and not self.may_repeat

    @property
    def takes_claim(self) -> bool:
        return self.is_guarded or not self.may_repeat

    def outcome(self, tx: Transaction) -> CallOutcome | None:
        """What an earlier attempt, or a run before a Temporal reset, has recorded."""
        claimed = claims.result_of(tx, self.params.call_id)
        if self.planned.undoable:  # it is undone once, so it must not take effect twice
            claimed = claimed or undos.result_of(tx, self.params.call_id)
        found = entries.find(tx, claimed or self.params.result_id)
        return CallOutcome.model_validate(found.outcome) if found else None

    @property
    def last_approval(self) -> StoredRequest | None:
        return next((a for a in reversed(self.answers) if a.record.kind == "approval"), None)

    @property
    def approved_by(self) -> tuple[str, ...]:
        last = self.last_approval
        return (*last.record.approved_earlier, *last.record.approved_by) if last else ()

    @property
    def approved_digest(self) -> str | None:
        granted = [a for a in self.answers if a.answer and a.answer.digest]
        return ids.digest_of(granted[-1].state.values[0]) if granted else None

    @property
    def written(self) -> JsonObject:
        """The arguments as the model wrote them, with the forms' values and people's edits."""
        written = self.asked.arguments
        for answer in self.answers:
            decision = answer.record.decision
            if answer.state.written is not None:
                written = answer.state.written
            elif decision and answer.pending.parameter and decision.values is not None:
                written = written | {answer.pending.parameter: decision.values}
            elif decision and not answer.pending.is_complete:  # as earlier releases edited them
                written = with_edits(written, decision.arguments)
        return written

    @property
    def arguments(self) -> JsonObject:
        """What it runs with."""
        return self.written if self.completed is None else self.completed

    def load(self, tool: Tool) -> dict[str, Any]:
        """Its arguments in their real types, as new objects."""
        return tool._arguments.load(
            self.written, self.completed or {}, or_more=self.completed is None
        )

    @property
    def round(self) -> int:
        """How often a person has said to run it again."""
        said = [(answer.record.kind, answer.record.status) for answer in self.answers]
        return said.count(("unknown_outcome", "approved"))

    @property
    def forms(self) -> dict[str, JsonObject]:
        return {
            answer.pending.form: answer.record.decision.values or {}
            for answer in self.answers
            if answer.pending.form
            and answer.record.decision
            and answer.record.status == "submitted"
        }

    def next_place(self, turn_id: str) -> Place:
        return Place(turn_id, self.params.call_id, len(self.answers))

    def result(
        self, entry_id: str, content: Content, *, is_error: bool
    ) -> tuple[Entry, CallOutcome]:
        if remarks := self._remarks():
            whole = f"{remarks}\n{content}"
            content = whole if isinstance(content, str) else [Text(text=remarks), *content]
        asked = self.asked
        message = ToolMessage(call_id=asked.id, name=asked.name, content=content, is_error=is_error)
        entry = Entry(id=entry_id, message=message, hidden_from_model=self.hidden_from_model)
        return entry, CallOutcome(result=entry_id, preview=preview(message.text))

    def failure(
        self, turn: StoredTurn, entry_id: str, text: str, code: str | None
    ) -> tuple[Entry, CallOutcome]:
        """An error for the model. With a `code`, it ends a turn whose policy says `fail_turn`."""
        entry, outcome = self.result(entry_id, text, is_error=True)
        if code and turn.setup.policy.on_tool_error == "fail_turn":
            reason = preview(f"The tool {self.asked.name} failed. {text}", 2000)
            outcome.ending = Ending(code=code, reason=reason)
        return entry, outcome

    def write_result(
        self, tx: Transaction, turn: StoredTurn, entry: Entry, outcome: CallOutcome
    ) -> CallOutcome:
        assert isinstance(entry.message, ToolMessage)
        entry.outcome = outcome.dump()
        entries.add(tx, turn, entry)
        events.emit(tx, turn, result_event(self.params.call_id, entry.id, entry.message))
        return outcome

    def _remarks(self) -> str:
        """Tells the model of reviewers' edits and comments."""
        remarks = []
        asked = [a.record for a in self.answers if a.record.kind == "approval"]
        for request, decision in ((r, made.decision) for r in asked for made in r.decisions):
            if decision.action != "approve":
                continue
            before = request.arguments or {}
            after = with_edits(before, decision.arguments)
            if edits := {k: v for k, v in after.items() if before.get(k, ...) != v}:
                changed = to_json(edits).decode()
                remarks.append(f"[{decision.by} edited the arguments before approving: {changed}]")
            if removed := ", ".join(name for name in before if name not in after):
                remarks.append(f"[{decision.by} removed arguments before approving: {removed}]")
            if decision.comment:
                remarks.append(f"[{decision.by} commented: {decision.comment}]")
        return "\n".join(remarks)


def form_answer(request: StoredRequest) -> FormAnswer:
    decision = request.record.decision
    return FormAnswer(request.record.status, decision.values if decision else None)


def _resumed(tx: Transaction, answers: list[StoredRequest]) -> tuple[JsonObject, FormAnswer] | None:
    for request in reversed(answers):
        if request.record.kind == "unknown_outcome" or request.pending.is_held:
            break  # it starts from the beginning
        if request.pending.resumes:
            progress = entries.get(tx, ids.part(request.record.request_id, "progress"))
            return progress.value, form_answer(request)
    return None


async def tool_of(hosted: HostedTurn, call: RecordedCall, ctx: TurnContext) -> Tool:
    name, reply = call.asked.name, call.reply
    if reply.sources.get(name) == read_result.SOURCE:
        return read_result.read_result_tool(hosted, reply.after)
    tool = await find_tool(hosted.agent, name, ctx, reply.sources.get(name))
    origin = reply.origins.get(name)
    # The first release recorded no origins, but it refused a server on which two tools shared a
    # name. So without an origin, a shared name shows that the server has changed.
    if tool._origin != origin if origin else tool._has_namesake:
        fault = f"The name {name} has passed to another tool, so the call did not run."
        raise AgentTurnError(fault, code="unknown_tool")
    return tool
