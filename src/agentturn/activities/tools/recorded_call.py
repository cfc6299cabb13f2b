"""A recorded call, with what people have said about it, and the recording of its result."""

from dataclasses import dataclass, field
from typing import Self

from pydantic_core import to_json

from agentturn.agents.tool import Tool
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import CallInput, CallOutcome, CallState, StepOutcome
from agentturn.contract.messages import AssistantMessage, Content, Text, ToolCall, ToolMessage
from agentturn.contract.records import RequestRecord
from agentturn.contract.requests import with_edits
from agentturn.journal import claims, entries, requests, undos
from agentturn.journal.entries import Entry
from agentturn.journal.requests import StoredRequest
from agentturn.journal.transaction import Transaction


@dataclass(frozen=True)
class RecordedCall:
    params: CallInput
    asked: ToolCall
    planned: CallState
    hidden_from_model: bool
    answers: list[StoredRequest] = field(default_factory=list)
    origin: str | None = None

    @classmethod
    def read(cls, tx: Transaction, params: CallInput, reply: Entry | None = None) -> Self:
        reply = reply or entries.get(tx, params.reply)
        assert isinstance(reply.message, AssistantMessage) and reply.outcome
        planned = StepOutcome.model_validate(reply.outcome).calls[params.index]
        found = requests.many(tx, params.answers)
        answers = [found[request_id] for request_id in params.answers]
        asked = reply.message.tool_calls[params.index]
        origin = reply.origins.get(asked.name)
        return cls(params, asked, planned, reply.hidden_from_model, answers, origin)

    def is_for(self, tool: Tool) -> bool:
        """Whether the tool that has the call's name now is the one that the model called."""
        # The first release recorded no origins, and refused a server that had namesakes.
        return tool._origin == self.origin if self.origin else not tool._has_namesake

    def outcome(self, tx: Transaction, result_id: str) -> CallOutcome | None:
        """What an earlier attempt, or a run before a Temporal reset, has recorded."""
        claimed = claims.result_of(tx, self.params.call_id) if self.planned.guarded else None
        if self.planned.undoable:  # it is undone once, so it must not take effect twice
            claimed = claimed or undos.result_of(tx, self.params.call_id)
        found = entries.find(tx, claimed or result_id)
        return CallOutcome.model_validate(found.outcome) if found else None

    def _decided(self, kind: str, status: str) -> list[StoredRequest]:
        return [a for a in self.answers if (a.record.kind, a.record.status) == (kind, status)]

    @property
    def approval(self) -> RequestRecord | None:
        """The last one that was granted."""
        return next((a.record for a in reversed(self._decided("approval", "approved"))), None)

    @property
    def approved_by(self) -> tuple[str, ...]:
        last = self.approval
        return (*last.approved_earlier, *last.approved_by) if last else ()

    @property
    def arguments(self) -> JsonObject:
        """As last approved, edits included."""
        if last := self.approval:
            return with_edits(last.arguments, last.decision.arguments if last.decision else None)
        return self.asked.arguments

    @property
    def round(self) -> int:
        """How often a person has said to run it again."""
        return len(self._decided("unknown_outcome", "approved"))

    @property
    def forms(self) -> dict[str, JsonObject]:
        return {
            answer.pending.form: answer.record.decision.values or {}
            for answer in self.answers
            if answer.pending.form
            and answer.record.decision
            and answer.record.status == "submitted"
        }

    @property
    def next_request_id(self) -> str:
        return ids.request(self.params.call_id, len(self.answers))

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
