"""A journal in memory, so that a step's own code can read a case as it reads a real turn."""

import time
from base64 import b64decode
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from sqlalchemy import StaticPool, create_engine, delete, insert

from agentturn.cases.case import Case, CaseTurn, Record
from agentturn.contract.internal import ids
from agentturn.contract.policy import Policy
from agentturn.journal.db import tables
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.journal import Journal
from agentturn.journal.turns import entries, files
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import Setup, StoredTurn

T = TypeVar("T")
_CONTENT = (tables.entries, tables.parts, tables.part_uses, tables.uploads)
_KEYS = _EARLIER_TURNS, _THIS_TURN = 1, 2  # apart, so that a team finds only this turn's rounds


class ScratchJournal(Journal):
    """It holds one turn at a time. It waits for nothing, so it needs no threads."""

    def __init__(self) -> None:
        self.id, self.where, self.codec = "replay", "memory", None
        self._engine = create_engine(
            "sqlite://", poolclass=StaticPool, connect_args={"check_same_thread": False}
        )
        tables.metadata.create_all(self._engine, [tables.turns, *_CONTENT])
        names = dict.fromkeys(
            ("root_id", "agent", "version", "status", "first_run", "encoding"), ""
        )
        rows = [names | {"key": n, "id": str(n), "started_at": 0, "body": b""} for n in _KEYS]
        with self._engine.begin() as connection:  # an entry is written only if its turn has a row
            connection.execute(insert(tables.turns), rows)

    async def _run(self, work: Callable[[Transaction], T], *, writes: bool) -> T:
        with self._engine.begin() as connection:
            return work(Transaction(connection, None, time.time()))


@dataclass(frozen=True)
class Moment:
    """Where a recorded step began."""

    record: Record
    head: list[str]
    patches: list[str]
    made: list[Entry]
    """What the step added to the transcript, its link last."""


def stored_turn(turn: CaseTurn, version: str, policy: Policy) -> StoredTurn:
    for changes in turn.policy:
        policy = policy.overridden(changes)
    name = turn.conversation_id
    return StoredTurn(
        key=_THIS_TURN,
        id=turn.turn_id,
        root_key=_THIS_TURN,
        root_id=turn.root_id,
        parent_id=turn.parent_id,
        conversation_key=ids.conversation(turn.scope, name) if name else None,
        scope=turn.scope,
        started_by=turn.started_by,
        agent=turn.agent,
        version=version,
        first_run="",
        setup=Setup(
            preview="",
            kind="follow_up" if turn.is_follow_up else None,
            inputs=[turn.input_id],
            policy=policy,
            overrides=turn.policy,
            variables=turn.variables,
            metadata=turn.metadata,
            output_schema=turn.output_schema,
            client_tools=turn.client_tools,
        ).model_copy(deep=True),
    )


def load(tx: Transaction, stored: StoredTurn, case: Case, turn: CaseTurn) -> list[Moment]:
    """Replace what the journal holds with this turn. Returns its steps."""
    opening = [_entry(record) for record in turn.opening]
    own = [Entry(id="(first link)", kind="link", after=[entry.id for entry in opening])]
    since, patches, moments = own[:], list[str](), []
    for record in turn.records:
        own.append(entry := _entry(record))
        if record.kind != "step":
            since.append(entry)
            continue
        entry.after = [each.id for each in since]
        if record.step and record.step.state is not None:
            patches = [ids.part(record.id, "state")]
            own.append(Entry(id=patches[0], kind="value", value=record.step.state))
        if record.step:
            parts = {ids.part(record.id, name) for name in ("report", "round", "cut")}
            head = [name for name in entry.after if name not in parts]
            made = [*(each for each in since if each.id in parts), entry]
            moments.append(Moment(record, head, patches, made))
        since = [entry]
    for table in _CONTENT:
        tx.execute(delete(table))
    for file_id in turn.file_ids() & case.files.keys():
        for part_id, text in files.split(file_id, b64decode(case.files[file_id])):
            files.upload_part(tx, stored.scope, part_id, text)
    entries.add(tx, replace(stored, key=_EARLIER_TURNS), *opening)
    entries.add(tx, stored, *own)
    return moments


def _entry(record: Record) -> Entry:
    """A copy, since middleware could change it."""
    record = record.model_copy(update={"step": None}).model_copy(deep=True)
    return Entry(
        id=record.id,
        kind="message" if record.kind == "message" else "link",
        outcome={"head": [record.id]} if record.kind == "step" else None,
        message=record.message,
        hidden_from_model=record.hidden_from_model,
        opens=record.opens,
        steers=record.steers,
        announced=record.announced,
        ephemeral=record.ephemeral,
        cut=record.cut,
        value=record.progress if record.hidden_from_model else record.output,
    )
