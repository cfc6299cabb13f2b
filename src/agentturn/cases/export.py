"""Makes a case of what the journal has of a turn. It only reads."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import select

from agentturn.cases import rulings
from agentturn.cases.case import Case, CaseCall, CaseRequest, CaseStep, CaseTurn, Record
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import CallState, StepOutcome
from agentturn.contract.limits import MB
from agentturn.contract.messages import AssistantMessage, ToolCall
from agentturn.contract.requests import changed_by
from agentturn.contract.turn import Usage
from agentturn.journal.db import tables
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.follow_ups import rows as follow_ups
from agentturn.journal.requests import StoredRequest, store
from agentturn.journal.store import copy as store_copy
from agentturn.journal.turns import entries, files, progress, transcripts, turns
from agentturn.journal.turns.entries import Entry

_STORE_BYTES = MB


def export(tx: Transaction, turn_id: str) -> Case:
    if (turn := turns.find(tx, turn_id)) is None:
        raise _missing(tx, turn_id)
    if turn.setup.background_of:
        return export(tx, _asked_for_by(tx, turn).id)
    family: dict[str | None, str] = {}
    for record in turns.tree(tx, turn.root_id):
        if record.turn_id == turn_id or (record.parent_id and record.parent_id in family):
            family[record.turn_id] = record.status
    if tx.has_codec:  # the work starts again for each decoding, so fetch all that it will need
        keys = select(tables.turns.c.key).where(tables.turns.c.root_id == turn.root_id)
        for table in (tables.entries, tables.requests):
            tx.execute(select(table).where(table.c.turn.in_(keys)))
    found = [_Export(tx, turns.get(tx, str(name))).case(status) for name, status in family.items()]
    file_ids = sorted({file_id for each in found for file_id in each.file_ids()})
    stored = {file_id: files.read(tx, turn.scope, file_id) for file_id in file_ids}
    kept = {file_id: data for file_id, data in stored.items() if data is not None}
    return Case(format=1, turns=found, store=store_copy(tx, turn.scope, _STORE_BYTES), files=kept)


def _asked_for_by(tx: Transaction, turn: turns.StoredTurn) -> turns.StoredTurn:
    """A background call's case is that of the turn whose model made it."""
    if (row := follow_ups.find(tx, turn.id)) and (origin := turns.at(tx, row.origin)):
        return origin
    fault = f"The turn that started {turn.id} was pruned, so its messages are gone."
    raise AgentTurnError(fault, code="not_found")


def _missing(tx: Transaction, turn_id: str) -> AgentTurnError:
    if tx.execute(select(tables.pruned.c.key).where(tables.pruned.c.id == turn_id)).first():
        fault = f"The turn {turn_id} was pruned, so its messages are gone. Export turns sooner."
    else:
        fault = f"The journal has no turn {turn_id}."
    return AgentTurnError(fault, code="not_found")


class _Export:
    def __init__(self, tx: Transaction, turn: turns.StoredTurn) -> None:
        self._tx, self._turn = tx, turn
        query = select(tables.requests).where(tables.requests.c.turn == turn.key)
        self._requests: dict[str, list[StoredRequest]] = defaultdict(list)
        for known in store.parse(tx, tx.execute(query.order_by(tables.requests.c.key)).all()):
            self._requests[ids.call_of(known.record.request_id)].append(known)
        self._state: JsonObject = {}
        self._steps = self._repairs = 0
        self._handed_to: str | None = None

    def case(self, status: str) -> CaseTurn:
        tx, turn, setup = self._tx, self._turn, self._turn.setup
        own, first = transcripts.of_turn(tx, turn), ids.opening(turn.first_run, "0")
        begins = next((n for n, entry in enumerate(own) if entry.id == first), len(own))
        opening = transcripts.load(tx, [first])[:-1] if own[begins:] else []
        if not any(entry.id == turn.question for entry in opening):
            opening.insert(0, entries.get(tx, turn.question))
        records = self._records(own[begins:])
        whole_policy = [setup.policy.model_dump(mode="json", exclude_defaults=True)]
        return CaseTurn(
            turn_id=turn.id,
            root_id=turn.root_id,
            parent_id=turn.parent_id,
            agent=turn.agent,
            version=turn.version,
            status=status,
            conversation_id=turn.conversation_id,
            scope=turn.scope,
            started_by=turn.started_by,
            variables=setup.variables,
            metadata=setup.metadata,
            policy=whole_policy if setup.overrides is None else setup.overrides,
            output_schema=setup.output_schema,
            client_tools=setup.client_tools,
            is_follow_up=setup.kind == "follow_up",
            input_id=turn.question,
            opening=[_record(entry) for entry in opening if entry.message or entry.cut],
            records=records,
            requests=[_request(known) for rest in self._requests.values() for known in rest],
        )

    def _records(self, own: Sequence[Entry]) -> list[Record]:
        """`own` begins with the turn's first link, which holds nothing."""
        records, last = [], 0
        for place, entry in enumerate(own[1:], 1):
            step = None
            if entry.kind == "link" and entry.outcome is not None:
                step = self._step(entry, own[last], own[last + 1 : place])
                last = place
            if entry.message or entry.kind != "link" or entry.outcome is not None:
                records.append(_record(entry, step))
        return records

    def _step(self, link: Entry, last: Entry, between: Sequence[Entry]) -> CaseStep | None:
        """It counts steps and repairs as the workflow does."""
        tx, outcome = self._tx, progress.outcome_of(link)
        number, repairs = self._steps + 1, self._repairs
        self._steps += outcome.counts
        agent = self._handed_to
        self._handed_to = outcome.next_agent.agent if outcome.next_agent else agent
        if outcome.counts or outcome.repair:
            self._repairs = repairs + 1 if outcome.repair else 0
        is_from_a_restore = any(call.counted for call in outcome.calls)
        if is_from_a_restore or not (outcome.counts or outcome.ending):
            return None
        earlier, self._state = self._state, entries.merged(tx, progress.patches_after(tx, last))
        finals = (e.id for e in between if (e.outcome or {}).get("final") and not outcome.counts)
        if ending := outcome.ending:
            ending.output = entries.resolved(tx, ending.output)
        return CaseStep(
            number=number,
            agent=agent,
            state=None if self._state == earlier else self._state,
            used_before=link.spent or Usage(),
            usage=outcome.usage,
            repairs=repairs,
            pending=link.told_pending,
            final=next(finals, None),
            is_unusable=outcome.repair,
            calls=self._calls(link, outcome),
            ending=ending,
        )

    def _calls(self, link: Entry, outcome: StepOutcome) -> list[CaseCall]:
        asked = link.message.tool_calls if isinstance(link.message, AssistantMessage) else []
        pairs = enumerate(zip(asked, outcome.calls, strict=True))
        return [self._call(link, index, *pair) for index, pair in pairs]

    def _call(self, link: Entry, index: int, asked: ToolCall, planned: CallState) -> CaseCall:
        known = self._requests.pop(ids.call(link.id, index), [])
        result_id = ids.result(link.id, index)
        if planned.background:
            planned, (known, result_id) = link.background[index], self._in_background(link, index)
        approvals = [each for each in known if each.record.kind == "approval"]
        completed = link.completed.get(index, asked.arguments)
        call = rulings.planned_call(planned, completed, self._result(planned.result) or "")
        values = {
            each.pending.parameter: each.record.decision.values
            for each in known
            if each.pending.parameter and each.record.decision and each.record.status == "submitted"
        }
        if call.ruling == "form" and approvals:  # the policy was asked once the form was in
            call = rulings.asked_call(approvals[0].pending, approvals[0].record.arguments)
        elif call.ruling == "form" and (text := self._result(result_id)) is not None:
            call = rulings.refused_call(text) or CaseCall(ruling="allowed")
        edits = [
            each.state.values[0]
            for each in approvals
            if (made := each.record.decision) and changed_by(each.record.arguments, made.arguments)
        ]
        more = {"form_values": values, "edited": edits[-1] if edits else None}
        return call.model_copy(update=more | {"requests": list(map(_request, known))})

    def _in_background(self, link: Entry, index: int) -> tuple[list[StoredRequest], str]:
        """The requests of a call that went on in a turn of its own, and the id of its result."""
        tx, column = self._tx, tables.follow_ups.c
        own = column.conversation == self._turn.serves, column.origin == self._turn.key
        for row in follow_ups.where(tx, *own, column.kind == "background_call"):
            if (row.spec.reply, row.spec.index) == (link.id, index) and (
                turn := turns.find(tx, row.id)
            ):
                step_id = ids.background_step(row.id)
                return store.of_call(tx, turn, ids.call(step_id, 0)), ids.result(step_id, 0)
        return [], ""

    def _result(self, entry_id: str | None) -> str | None:
        if not (entry_id and (found := entries.find(self._tx, entry_id))):
            return None
        return found.message.text if found.message else ""


def _request(known: StoredRequest) -> CaseRequest:
    record = known.record
    made = [each.decision for each in record.decisions]
    return CaseRequest(kind=record.kind, status=record.status, decisions=made)


def _record(entry: Entry, step: CaseStep | None = None) -> Record:
    is_link, is_hidden = entry.kind == "link", entry.hidden_from_model
    return Record(
        id=entry.id,
        kind=("early_ending" if entry.outcome is None else "step") if is_link else "message",
        message=entry.message,
        step=step,
        hidden_from_model=is_hidden,
        opens=entry.opens,
        steers=entry.steers,
        announced=entry.announced,
        ephemeral=entry.ephemeral,
        cut=entry.cut,
        output=None if is_hidden else entry.value,
        progress=entry.value if is_hidden else None,
    )
