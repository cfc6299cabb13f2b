"""Entries: the append-only content of turns. Under each id, the first write wins."""

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any, Literal

from pydantic import Field, field_serializer
from pydantic_core import to_json
from sqlalchemy import bindparam, select

from agentturn.contract.base import JsonObject, Reference, preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal.encoding import Internal
from agentturn.contract.internal.payloads import CallState
from agentturn.contract.messages import Message, ToolMessage, UserMessage
from agentturn.contract.turn import Usage
from agentturn.journal.db.prepared import Prepared, inserting
from agentturn.journal.db.tables import entries
from agentturn.journal.db.transaction import AnyRow, Transaction
from agentturn.journal.turns import files
from agentturn.journal.turns.turns import StoredTurn

_INSERT = inserting(entries, "id", "turn", "kind", "listed", "at", "encoding", "body")
_ONE = Prepared(select(entries).where(entries.c.id == bindparam("id")))
_KEY = Prepared(select(entries.c.key).where(entries.c.id == bindparam("id")))
_FEW = 3  # so many prepared reads cost less than one that is not
_MANY = select(entries).where(entries.c.id.in_(bindparam("ids", expanding=True)))

Announced = Literal["step_completed", "step_started"]


class Cut(Internal):
    """What the model's view leaves out from here on. Each cut replaces the one before."""

    start: str | None = None
    question: str | None = None
    """If `start` lies inside a turn, that turn's input. It stays in the view, ahead of `start`."""
    summary: str = ""
    whole_from: str | None = None
    """The turns before this question are shrunk to question and answer."""
    clipped: dict[str, int] = Field(default_factory=dict)
    """The most tokens that the message of an entry, or a result of one of its calls, may take."""
    withheld: dict[str, Literal["media", "all"]] = Field(default_factory=dict)
    """What a provider refused of an entry's message, or of the results of its calls."""
    max_tokens: int | None = None
    """Learnt from the refusal of a longer view by `model`."""
    model: str | None = None
    guess: "Cut | None" = None
    """A further cut that got past a refusal whose cause is unknown."""
    guessed_for: str | None = None
    """The question of the one turn in which `guess` applies. Later turns try without it first."""
    results: list[ToolMessage] = Field(default_factory=list)
    """Those that `ctx.results` still gives. See `ToolSource.lasting_results`."""


class Loaded(Internal):
    """What a `ChatMemory` gave a turn, so that the next need not compare every message."""

    count: int
    digest: str
    oldest: str
    """An entry of the oldest turn that the transcript includes. It shows if that was pruned."""


Piece = str | tuple[int, int]


class SentRequest(Internal):
    """What a step sent to its model. `model_requests.py` writes and reads it."""

    step: int
    setup: str
    """The shared part that has all but the messages."""
    count: int
    """How many messages the transcript had."""
    pieces: list[Piece] | None = None
    """The messages, unless they are just the transcript's."""
    head: list[str] | None = None
    """The transcript's, unless it is the link's `after`."""


class Entry(Internal):
    """A `link` names the link before it and the messages between the two, in `after`.

    So a head, which is a link and the messages since, names a whole transcript.
    """

    id: str = Field(exclude=True)
    kind: Literal["link", "message", "value", "card"] = Field(default="message", exclude=True)
    key: int = Field(default=0, exclude=True)
    turn: int = Field(default=0, exclude=True)
    at: float = Field(default=0, exclude=True)
    size: int = Field(default=0, exclude=True)
    superseded: bool = Field(default=False, exclude=True)
    """A late result of a call that was given another. It is hidden, and is used after a reset."""

    after: list[str] = Field(default_factory=list)
    message: Message | None = None
    hidden_from_model: bool = False
    """Part of the record that no model sees: a launch of children, and their results."""
    imported: bool = False
    """History that the caller passed in."""
    opens: bool = False
    """A question that begins a turn, as hidden messages and answers to a pause do not."""
    steers: bool = False
    """A message that was sent to the turn while it was under way."""
    announced: Announced | None = None
    """For a link that only added messages: the last step event, so that it is not sent twice."""
    traceback: str | None = None
    """Of the exception that a tool's result reports. It is for staff, and no model sees it."""
    ephemeral: int | None = None
    cut: Cut | None = None
    loaded: Loaded | None = None
    origins: dict[str, str] = Field(default_factory=dict)
    """For each name that a reply calls on a server, which tool had that name at the time."""
    sources: dict[str, str] = Field(default_factory=dict)
    """For each name that a reply calls, the source that offered the tool, if one did."""
    completed: dict[int, JsonObject] = Field(default_factory=dict)
    """The arguments of a reply's calls, by index, where completing them made a difference."""
    background: dict[int, CallState] = Field(default_factory=dict)
    """A reply's background calls, by index, as planned for their own turns."""
    told_pending: str = ""
    """What a step told its model of pending background calls and reminders."""
    value: Any = None
    outcome: JsonObject | None = None
    """What the activity that wrote it returned, which a second attempt returns too."""
    spent: Usage | None = None
    request: SentRequest | None = None

    @field_serializer("message")
    def _with_its_role(self, message: Message | None) -> JsonObject | None:
        return message.model_dump(mode="json", exclude_none=True) if message else None

    @cached_property
    def listed(self) -> bool:
        """Whether it belongs on a chat page."""
        if self.message is None or self.hidden_from_model or self.imported:
            return self.kind == "card"
        return not (isinstance(self.message, UserMessage) and self.message.hidden)


def add(tx: Transaction, turn: StoredTurn, *new: Entry) -> None:
    """The caller holds the turn's lock, and has seen that the ids are free."""
    rows: list[JsonObject] = [
        {"id": e.id, "turn": turn.key, "kind": e.kind, "at": tx.now}
        | {"listed": e.listed and not e.superseded}
        | tx.encode(e.dump())
        for e in new
    ]
    for entry, row in zip(new, rows, strict=True):
        entry.turn, entry.at, entry.size = turn.key, tx.now, len(row["body"])
    tx.apply(_INSERT, *rows)
    files.use(tx, turn, (entry.message.content for entry in new if entry.message))


def add_missing(tx: Transaction, turn: StoredTurn, *new: Entry) -> list[Entry]:
    """Write those that are not there yet, and return them."""
    turn.lock(tx)
    there = many(tx, [entry.id for entry in new])
    missing = [entry for entry in new if entry.id not in there]
    add(tx, turn, *missing)
    return missing


def find(tx: Transaction, entry_id: str) -> Entry | None:
    row = tx.first(_ONE, id=entry_id)
    return parse(tx, row) if row else None


def exists(tx: Transaction, entry_id: str) -> bool:
    return tx.first(_KEY, id=entry_id) is not None


def get(tx: Transaction, entry_id: str) -> Entry:
    if entry := find(tx, entry_id):
        return entry
    raise AgentTurnError(
        f"The journal has no entry {entry_id}. It was pruned or deleted, or the journal was "
        "restored from an older backup. If so, run `agentturn recover`.",
        code="not_found",
    )


def many(tx: Transaction, ids: Collection[str]) -> dict[str, Entry]:
    wanted = list(ids)
    if len(wanted) <= _FEW:
        return {i: entry for i in wanted if (entry := find(tx, i))}
    found: dict[str, Entry] = {}
    for start in range(0, len(wanted), 500):
        rows = tx.execute(_MANY, {"ids": wanted[start : start + 500]}).all()
        found |= {row.id: parse(tx, row) for row in rows}
    return found


def before(tx: Transaction, entry: Entry, count: int) -> dict[str, Entry]:
    """The messages and links that the same turn wrote just before `entry`."""
    query = select(entries).where(
        entries.c.turn == entry.turn,
        entries.c.key < entry.key,
        entries.c.kind.in_(["link", "message"]),
    )
    rows = tx.execute(query.order_by(entries.c.key.desc()).limit(count)).all()
    return {row.id: parse(tx, row) for row in rows}


def last_link(tx: Transaction, turn: StoredTurn) -> Entry | None:
    query = select(entries).where(entries.c.turn == turn.key, entries.c.kind == "link")
    row = tx.execute(query.order_by(entries.c.key.desc()).limit(1)).first()
    return parse(tx, row) if row else None


def parse(tx: Transaction, row: AnyRow) -> Entry:
    columns = {"id": row.id, "kind": row.kind, "key": row.key, "turn": row.turn, "at": row.at}
    return Entry.model_validate(tx.decode(row) | columns | {"size": len(row.body)})


def referenced(entry_id: str, value: Any, limit: int) -> tuple[Any, list[Entry]]:
    """`value` itself if it is small. Else a reference to it, and the entry to write."""
    data = to_json(value)
    if len(data) <= limit and not Reference.within(value):
        return value, []
    text = value if isinstance(value, str) else data[:1000].decode(errors="ignore")
    reference = {"$journal": entry_id, "bytes": len(data), "preview": preview(text)}
    return reference, [Entry(id=entry_id, kind="value", value=value)]


def resolved(tx: Transaction, value: Any) -> Any:
    reference = Reference.within(value)
    return get(tx, reference.id).value if reference else value


def merged(tx: Transaction, patches: Iterable[str]) -> JsonObject:
    """A turn's shared state. In a patch, `None` removes a key."""
    state: JsonObject = {}
    for patch in patches:
        state |= get(tx, patch).value
    return {name: value for name, value in state.items() if value is not None}
