"""Turns: who runs them, with what settings, and how they ended."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from pydantic import Field
from sqlalchemy import ColumnElement, Select, bindparam, func, insert, select, update

from agentturn.contract.base import JsonObject
from agentturn.contract.client_tools import ClientTool
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal import ids
from agentturn.contract.internal.encoding import Internal
from agentturn.contract.policy import Policy
from agentturn.contract.records import Page, TurnRecord
from agentturn.contract.turn import ForkedFrom, RuntimeKind, TurnResult
from agentturn.contract.undo import UndoProgress
from agentturn.journal.db import search_text
from agentturn.journal.db.paging import ALL, page
from agentturn.journal.db.prepared import Prepared
from agentturn.journal.db.scopes import by_index
from agentturn.journal.db.tables import events, turns, undos
from agentturn.journal.db.transaction import AnyRow, Transaction, moment

DELETED = "deleted"
AT_OPENING = "0"
"""In a `turn_ref`, stands for a handoff that an earlier turn of the conversation made."""
_THIS = turns.c.key == bindparam("turn")
_RUN_STATE = Prepared(
    select(turns.c.status, turns.c.closed_run, turns.c.streaming_attempt).where(_THIS)
)
_BY_ID = Prepared(select(turns).where(turns.c.id == bindparam("id")))
_AT = Prepared(select(turns).where(_THIS))
_KEY = select(turns.c.key).where(turns.c.id == bindparam("id"))
_CREATE = insert(turns).returning(turns)


class Audience(Internal):
    """Which methods of the root's middleware want notices, and the task queue of its workers."""

    methods: list[str]
    task_queue: str
    handoff: str | None = None
    """The root's handoff to the agent whose middleware it is."""

    def without(self, method: str) -> "Audience | None":
        others = [name for name in self.methods if name != method]
        return self.model_copy(update={"methods": others}) if others else None


class Handoff(Internal):
    """What is different about a turn once another agent has it."""

    agent: str
    version: str
    handed_from: str
    reason: str | None = None
    count: int
    """How many handoffs the turn has made, with this one."""
    policy: Policy = Policy()
    audience: Audience | None = None


class Setup(Internal):
    """The body of a turn's row."""

    preview: str
    inputs: list[str]
    """The entries of the history that was passed in, if any, and then of the input."""
    policy: Policy = Policy()
    overrides: list[JsonObject] | None = None
    """What its start, and its sources' before, changed in the agent's policy. Earlier releases
    did not record it."""
    streaming: bool = False
    variables: JsonObject = Field(default_factory=dict)
    metadata: JsonObject = Field(default_factory=dict)
    output_schema: JsonObject | None = None
    own_history: bool = False
    steers: bool = False
    """Its input may join the conversation's active turn."""
    audience: Audience | None = None
    client_tools: list[ClientTool] = Field(default_factory=list)
    refused: bool = False
    """It ended before it could open. The row only says why, and gives way if a reset opens it."""
    forked_from: ForkedFrom | None = None
    open_sources: dict[int, int] = Field(default_factory=dict)
    """The turns that a fork copied while they could still undo calls: each key, and the step."""
    earlier_starters: list[str] = Field(default_factory=list)
    """Whoever started, steered or forked the turns that the root is a fork of."""
    kind: RuntimeKind | None = None
    background_of: ids.ConversationKey | None = None
    """The conversation of a background call or a reminder, which is not in its queue."""
    first_agent: str | None = None
    """After a handoff, in this turn or an earlier one, the agent that starts name."""
    handed_from: str | None = None
    """The agent that handed off to this one. A person hands back to it."""
    handoffs: dict[str, Handoff] = Field(default_factory=dict)
    """By the id of the step that made each. Those of runs that were reset stay."""
    latest_handoff: str | None = None
    result: TurnResult | None = None


@dataclass(frozen=True, kw_only=True)
class StoredTurn:
    """What never changes about a turn. Only `after` gives it with a later agent."""

    key: int
    id: str
    root_key: int
    root_id: str
    parent_id: str | None
    conversation_key: ids.ConversationKey | None
    scope: str
    started_by: str | None
    agent: str
    version: str
    first_run: str
    setup: Setup
    handoff: str | None = None
    """The step that handed it to `agent`, unless it began with that agent."""

    def after(self, handoff: str | None) -> "StoredTurn":
        """The turn as the agent has it that this step handed it to."""
        if (made := self.setup.handoffs.get(handoff or "")) is None:
            return self
        changes = {name: getattr(made, name) for name in ("policy", "audience", "handed_from")}
        changes |= {"first_agent": self.first_agent, "latest_handoff": handoff}
        setup = self.setup.model_copy(update=changes)
        return replace(self, agent=made.agent, version=made.version, setup=setup, handoff=handoff)

    @property
    def current(self) -> "StoredTurn":
        """With the agent that had it when its row was read."""
        return self.after(self.setup.latest_handoff)

    def knows(self, handoff: str | None) -> bool:
        """Whether its row was read after this handoff."""
        if handoff == AT_OPENING:
            return self.setup.first_agent is not None
        return handoff is None or handoff in self.setup.handoffs

    @property
    def first_agent(self) -> str:
        """The agent that its start named, or that its conversation began with."""
        return self.setup.first_agent or self.agent

    @property
    def handoff_count(self) -> int:
        return self.setup.handoffs[self.handoff].count if self.handoff else 0

    @property
    def serves(self) -> ids.ConversationKey | None:
        """The conversation that it is part of, or works for in the background."""
        return self.conversation_key or self.setup.background_of

    @property
    def conversation_id(self) -> str | None:
        """As its caller named it. Another scope may have a conversation of the same name."""
        return self.serves and ids.conversation_id(self.serves)

    @property
    def question(self) -> str:
        """The entry of its input."""
        return self.setup.inputs[-1]

    @property
    def own_undos(self) -> ColumnElement[bool]:
        """Selects the undoable calls of this turn and its descendants."""
        of_root = undos.c.root == self.root_key
        return of_root & undos.c.path.contains(f"/{self.key}/") if self.parent_id else of_root

    @property
    def lock_name(self) -> str:
        return f"turn {self.root_id}"

    def lock(self, tx: Transaction) -> None:
        """All writes of a root turn and its descendants take turns, so events stay in order."""
        tx.lock(self.lock_name)


def create(tx: Transaction, setup: Setup, text: str = "", **columns: Any) -> StoredTurn:
    """`text` is the whole of the input's, for a search."""
    row = {"status": "ready", "started_at": tx.now, **columns}
    row |= content(tx, setup, columns.get("parent_id"))
    is_searched = not (tx.has_codec or columns.get("parent_id"))
    row["words"] = search_text.of(text or setup.preview) if is_searched else ""
    return _turn(tx, tx.execute(_CREATE, row).one())


def content(tx: Transaction, setup: Setup, parent_id: str | None) -> dict[str, Any]:
    """A row's body, and the words of its result."""
    ending = "" if tx.has_codec or parent_id else search_text.of_ending(setup.result)
    return tx.encode(setup.dump()) | {"end_words": ending}


def stored_setup(tx: Transaction, turn: StoredTurn) -> Setup:
    """The body to write for a turn that may have been handed off. It says how the turn began."""
    stored = (at(tx, turn.key) or turn).setup
    handoffs = stored.handoffs | turn.setup.handoffs
    return stored.model_copy(update={"handoffs": handoffs, "latest_handoff": turn.handoff})


def find(tx: Transaction, turn_id: str) -> StoredTurn | None:
    row = tx.first(_BY_ID, id=turn_id)
    return _turn(tx, row) if row else None


def recorded(tx: Transaction, turn_ids: list[str]) -> set[str]:
    return set(tx.execute(select(turns.c.id).where(turns.c.id.in_(turn_ids))).scalars())


def get(tx: Transaction, turn_id: str) -> StoredTurn:
    if turn := find(tx, turn_id):
        return turn
    raise AgentTurnError(f"The journal has no turn {turn_id}.", code="not_found")


def at(tx: Transaction, key: int) -> StoredTurn | None:
    row = tx.first(_AT, turn=key)
    return _turn(tx, row) if row else None


def where(tx: Transaction, *conditions: ColumnElement[bool]) -> list[StoredTurn]:
    rows = tx.execute(select(turns).where(*conditions).order_by(turns.c.key)).all()
    return [_turn(tx, row) for row in rows]


def _turn(tx: Transaction, row: AnyRow) -> StoredTurn:
    return StoredTurn(
        key=row.key,
        id=row.id,
        root_key=tx.execute(_KEY, {"id": row.root_id}).scalar_one() if row.parent_id else row.key,
        root_id=row.root_id,
        parent_id=row.parent_id,
        conversation_key=row.conversation_key,
        scope=row.scope,
        started_by=row.started_by,
        agent=row.agent,
        version=row.version,
        first_run=row.first_run,
        setup=Setup.model_validate(tx.decode(row)),
    )


class RunState(NamedTuple):
    status: str
    closed_run: str | None = None
    streaming_attempt: str | None = None

    def is_open(self, run: str) -> bool:
        """A run may not write once it has closed the turn, or the turn was terminated or deleted.

        After a Temporal reset the run id differs, so the new run may write.
        """
        return self.closed_run != run and self.status not in ("terminated", DELETED)


def run_state(tx: Transaction, turn: StoredTurn) -> RunState:
    row = tx.first(_RUN_STATE, turn=turn.key)
    return RunState(**vars(row)) if row else RunState(DELETED)


def change(tx: Transaction, turn: StoredTurn, **columns: Any) -> None:
    tx.apply(_changing(*columns), {"turn": turn.key, **columns})


@cache
def _changing(*names: str) -> Prepared:
    return Prepared(update(turns).where(_THIS).values({name: bindparam(name) for name in names}))


def note_request(tx: Transaction, turn_id: str, requested: str | None) -> None:
    """Note a `pause` or a `cancel` that is under way, or that none is. A `cancel` stays."""
    may_change = turns.c.ended_at.is_(None), turns.c.requested.is_distinct_from("cancel")
    query = update(turns).where(turns.c.id == turn_id, *may_change)
    if requested == "pause":
        query = query.where(turns.c.status.not_in(["paused", "ready"]))
    tx.execute(query.values(requested=requested))


def requested(tx: Transaction, turn_id: str) -> str | None:
    row = tx.first(_BY_ID, id=turn_id)
    return row.requested if row else None


def final_head(tx: Transaction, turn: StoredTurn) -> str | None:
    return tx.execute(select(turns.c.head).where(turns.c.key == turn.key)).scalar()


def record_of(tx: Transaction, turn_id: str) -> TurnRecord | None:
    row = tx.first(_BY_ID, id=turn_id)
    return _record(tx, row) if row else None


def reason_of(tx: Transaction, turn_id: str) -> str | None:
    """What a turn waits for. Little happens while it waits, so its last events say."""
    if (turn := find(tx, turn_id)) is None:
        return None
    query = select(events).where(events.c.root == turn.root_key, events.c.turn == turn.key)
    bodies = map(tx.decode, tx.execute(query.order_by(events.c.cursor.desc()).limit(100)).all())
    return next((b.get("reason") for b in bodies if b["type"] == "status_changed"), None)


def undo_progress(tx: Transaction, turn: StoredTurn) -> UndoProgress:
    query = select(undos.c.state, func.count()).where(turn.own_undos).group_by(undos.c.state)
    counts: dict[str, int] = dict(tx.execute(query).all())
    done = counts.get("undone", 0) + counts.get("skipped", 0)
    return UndoProgress(done=done, total=done + counts.get("due", 0))


def tree(tx: Transaction, root_id: str) -> list[TurnRecord]:
    rows = tx.execute(select(turns).where(turns.c.root_id == root_id).order_by(turns.c.key))
    return [_record(tx, row) for row in rows.all()]


def selected(tx: Transaction, /, **wanted: str | None) -> Select[*tuple[Any, ...]]:
    query = select(turns).where(
        turns.c.parent_id.is_(None),
        *(turns.c[name] == value for name, value in wanted.items() if value is not None),
    )
    if wanted.get("conversation_key") is None:
        query = query.where(by_index(turns, tx.scope, tx.postgres))
    return query


def roots(
    tx: Transaction,
    /,
    cursor: str | None,
    limit: int,
    matching: ColumnElement[bool] = ALL,
    **wanted: str | None,
) -> Page[TurnRecord]:
    query = selected(tx, **wanted).where(matching)
    rows, more = page(tx, query, [turns.c.key], cursor, limit, newest_first=True)
    return Page(items=[_record(tx, row) for row in rows], next=more)


def _record(tx: Transaction, row: AnyRow) -> TurnRecord:
    setup = Setup.model_validate(tx.decode(row))
    conversation = row.conversation_key or setup.background_of
    handoff = setup.handoffs.get(setup.latest_handoff or "")
    return TurnRecord(
        turn_id=row.id,
        root_id=row.root_id,
        parent_id=row.parent_id,
        agent=row.agent,
        version=row.version,
        handed_to=handoff.agent if handoff else None,
        conversation_id=conversation and ids.conversation_id(conversation),
        scope=row.scope,
        started_by=row.started_by,
        status=row.status,
        preview=setup.preview,
        input_id=setup.inputs[-1],
        metadata=setup.metadata,
        forked_from=setup.forked_from,
        kind=setup.kind,
        started_at=moment(row.started_at),
        ended_at=moment(row.ended_at) if row.ended_at else None,
        result=setup.result if row.ended_at else None,
        undoing=undo_progress(tx, _turn(tx, row)) if row.status == "undoing" else None,
    )


def require_open(tx: Transaction, turn: StoredTurn, run: str) -> RunState:
    """Raises if this run of the workflow may no longer write to the turn."""
    if not (state := run_state(tx, turn)).is_open(run):
        raise AgentTurnError("The turn has ended.", code="turn_ended")
    return state
