"""The journal's tables. Content sits in `body`, in the named `encoding`; times are Unix seconds.

A table's rows belong to the turn whose key is in its column `turn`, or in the one that its `info`
names. That is all it takes for scopes to confine it, and for pruning and erasing to empty it.
"""

import re
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    TypeDecorator,
    text,
    types,
)

PREFIX = "agentturn_v3_"
"""Each migration changes it, so that a release that is left running finds none of its tables."""
metadata = MetaData(
    naming_convention={
        "ix": "ix_agentturn_%(short_name)s_%(column_0_name)s",  # an index keeps its name
        "short_name": lambda _, table: table.name.removeprefix(PREFIX),
    }
)
Key = BigInteger().with_variant(Integer(), "sqlite")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    """PostgreSQL's text cannot hold a NUL, and neither database's a lone surrogate."""
    return _UNSTORABLE.sub("\ufffd", text)


class Text(TypeDecorator[str]):
    impl = types.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and storable(value)


class Scope(Text):
    """Sorts by its bytes, whatever the database's collation."""

    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> types.TypeEngine[str]:
        return types.Text(collation="C" if dialect.name == "postgresql" else None)


def _scope() -> Column[str]:
    """A copy of the turn's, for a table that is listed by scope. The migration has its indexes."""
    return Column("scope", Scope, nullable=False, server_default="")


def _content() -> list[Column[Any]]:
    return [Column("encoding", Text, nullable=False), Column("body", LargeBinary, nullable=False)]


identity = Table(
    "agentturn_identity",
    metadata,
    Column("id", Text, primary_key=True),
    Column("namespace", Text),
    Column("cursor_key", Text),  # a secret, with which pages' cursors are encrypted
)

_READY = text("status = 'ready'")

agents = Table(
    f"{PREFIX}agents",
    metadata,
    Column("name", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    *_content(),
)

conversations = Table(
    f"{PREFIX}conversations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("active_turn", Text),
    Column("latest_turn", Key, nullable=False, index=True),
    Column("head", Text),
    Column("updated_at", Double, nullable=False),
    Column("handed_to", Text),  # the agent that has it, unless that is the one that starts name
    Column("first_agent", Text),  # then, the one that starts name
    Column("handed_from", Text),  # and the one that a person hands it back to
    info={"turn": "latest_turn"},
)

turns = Table(
    f"{PREFIX}turns",
    metadata,
    Column("key", Key, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("root_id", Text, nullable=False, index=True),
    Column("parent_id", Text),
    Column("conversation_key", Text),  # see `ids.conversation`
    _scope(),
    Column("started_by", Text),
    Column("agent", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("requested", Text),  # a `pause` or a `cancel` that has not taken effect yet
    Column("first_run", Text, nullable=False),
    Column("closed_run", Text),
    Column("streaming_attempt", Text),  # only this attempt's deltas reach viewers
    Column("head", Text),
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double),
    *_content(),
    Column("words", Text),  # of a root's input. See `words.py`
    Column("end_words", Text),  # of its output, or of why it has none
    Index("ix_agentturn_turns_conversation_id", "conversation_key"),
    Index("ix_agentturn_turns_ready", "status", sqlite_where=_READY, postgresql_where=_READY),
    info={"turn": "key"},
    sqlite_autoincrement=True,  # workers cache turns by key, so no key may come back
)

# What is left of a pruned turn: enough to find its audit, its usage and its workflow.
pruned = Table(
    f"{PREFIX}pruned",
    metadata,
    Column("key", Key, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False),  # a later turn may have it too
    Column("root", Key, nullable=False, index=True),
    Column("conversation_key", Text, index=True),
    _scope(),
    Column("first_run", Text, nullable=False),
    Column("ended_at", Double, index=True),
    info={"turn": "key"},
)

# The audit's records of each request that was pruned.
audit = Table(
    f"{PREFIX}audit",
    metadata,
    Column("turn", Key, primary_key=True, autoincrement=False),
    Column("key", Key, primary_key=True, autoincrement=False),  # the request's
    _scope(),
    Column("opened_at", Double, nullable=False),
    Column("closed_at", Double),
    *_content(),
    Index("ix_agentturn_audit_opened_at", "opened_at", "key"),
)

usage = Table(
    f"{PREFIX}usage",
    metadata,
    Column("turn", Key, primary_key=True, autoincrement=False),
    Column("day", Integer, primary_key=True, autoincrement=False),  # since 1970, in UTC
    Column("model", Text, primary_key=True),
    _scope(),
    Column("agent", Text, primary_key=True),
    Column("model_calls", BigInteger, nullable=False),
    Column("unpriced_calls", BigInteger, nullable=False),
    Column("estimated_calls", BigInteger, nullable=False, server_default="0"),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cached_tokens", BigInteger, nullable=False),
    Column("picos", BigInteger, nullable=False),  # the cost, in trillionths of a dollar
    Index("ix_agentturn_usage_day", "day", "scope"),
    sqlite_with_rowid=False,
)

# For each fork, the conversations that its copy has messages of. Erasing one erases the fork.
forks = Table(
    f"{PREFIX}forks",
    metadata,
    Column("turn", Key, primary_key=True, autoincrement=False),
    Column("conversation", Text, primary_key=True, index=True),
)

entries = Table(
    f"{PREFIX}entries",
    metadata,
    Column("key", Key, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("turn", Key, nullable=False),
    Column("kind", Text, nullable=False),
    Column("listed", Boolean, nullable=False),
    Column("at", Double, nullable=False),
    *_content(),
    Index("ix_agentturn_entries_turn", "turn", "key"),
)

events = Table(
    f"{PREFIX}events",
    metadata,
    Column("root", Key, primary_key=True, autoincrement=False),
    Column("cursor", Key, primary_key=True, autoincrement=False),
    Column("turn", Key, nullable=False),
    Column("at", Double, nullable=False),
    *_content(),
    info={"turn": "root"},
    sqlite_with_rowid=False,
)

requests = Table(
    f"{PREFIX}requests",
    metadata,
    Column("key", Key, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("turn", Key, nullable=False, index=True),
    Column("root_id", Text, nullable=False, index=True),
    Column("agent", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("role", Text),
    Column("escalated_to", Text),
    Column("remembered_as", Text),  # see `ids.remembered`. Forgetting clears it
    _scope(),
    Column("status", Text, nullable=False),
    Column("closed_run", Text),
    Column("opened_at", Double, nullable=False),
    Column("closed_at", Double),
    *_content(),
    Column("words", Text),
    Index("ix_agentturn_requests_status", "status", "key"),
    Index("ix_agentturn_requests_opened_at", "opened_at", "key"),
)

# The results that came for a request before it opened, or after it closed.
answers = Table(
    f"{PREFIX}answers",
    metadata,
    Column("key", Key, primary_key=True),
    Column("request_id", Text, nullable=False, index=True),
    Column("turn", Key, nullable=False, index=True),
    Column("status", Text, nullable=False),
    *_content(),
)

claims = Table(
    f"{PREFIX}claims",
    metadata,
    Column("call_id", Text, primary_key=True),
    Column("round", Integer, primary_key=True, autoincrement=False),
    Column("turn", Key, nullable=False, index=True),
    Column("result", Text),
    Column("unknown", Boolean, nullable=False),
)

messages = Table(
    f"{PREFIX}messages",
    metadata,
    Column("turn", Key, primary_key=True, autoincrement=False),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False),
    Column("sender", Text),
    Column("interrupts", Boolean, nullable=False),
    *_content(),
    Index("ix_agentturn_messages_id", "turn", "id", unique=True),
)

deliveries = Table(
    f"{PREFIX}deliveries",
    metadata,
    Column("id", Text, primary_key=True),
    Column("turn", Key, nullable=False),  # the root
    Column("started", Boolean, nullable=False),
    *_content(),
    Index("ix_agentturn_deliveries_turn", "turn", "started"),
)

undos = Table(
    f"{PREFIX}undos",
    metadata,
    Column("key", Key, primary_key=True),
    Column("call_id", Text, nullable=False, unique=True),
    Column("turn", Key, nullable=False, index=True),
    Column("root", Key, nullable=False),
    Column("path", Text, nullable=False),  # the turns' keys from the root down, as in /1/5/
    Column("tool", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("result", Text),
    Column("began_at", Double),
    Column("finished_by", Key),
    *_content(),
    Index("ix_agentturn_undos_root", "root", "state", "key"),
)

# The turns that the runtime starts. See `follow_ups/rows.py`.
follow_ups = Table(
    f"{PREFIX}follow_ups",
    metadata,
    Column("key", Key, primary_key=True),
    Column("id", Text, nullable=False, unique=True),  # the turn's
    Column("turn", Key, nullable=False, index=True),
    Column("origin", Key, nullable=False),  # the turn that asked for it
    Column("conversation", Text, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("cancelled_by", Text),
    Column("at", Double, nullable=False),
    *_content(),
)

# Content that turns share, such as instructions. See `shared_parts.py`.
parts = Table(
    f"{PREFIX}parts", metadata, Column("id", Text, primary_key=True), _scope(), *_content()
)

part_uses = Table(
    f"{PREFIX}part_uses",
    metadata,
    Column("turn", Key, primary_key=True, autoincrement=False),
    Column("part", Text, primary_key=True, index=True),
    sqlite_with_rowid=False,
)

# The parts of the files that no turn has used since their upload. See `files.py`.
uploads = Table(
    f"{PREFIX}uploads",
    metadata,
    Column("part", Text, primary_key=True),
    _scope(),
    Column("at", Double, nullable=False),
)

# The values of `ctx.store`, which outlast turns.
store = Table(
    f"{PREFIX}store",
    metadata,
    Column("key", Key, primary_key=True),
    _scope(),
    Column("name", Scope, nullable=False),  # the key that users know
    Column("updated_at", Double, nullable=False),
    *_content(),
    Index("ix_agentturn_store_scope", "scope", "name", unique=True),
)

# What each tenant with a limit has spent in the present period. See `spending.py`.
spending = Table(
    f"{PREFIX}spending",
    metadata,
    Column("scope", Scope, primary_key=True),
    Column("level", Integer, primary_key=True, autoincrement=False),
    Column("period", Text, primary_key=True),
    Column("first_day", Integer, nullable=False),
    Column("picos", BigInteger, nullable=False),
)

OF_SCOPES = (store, spending)
"""The tables whose rows belong to a scope and to no turn. They go when the scope is erased."""

# Keep these last. `OWNED` has the column of each table that holds its turn's key, `turns` first.
_SHARED = (identity, agents, parts, uploads, *OF_SCOPES)
OWNED: dict[Table, Column[int]] = {
    table: table.c[table.info.get("turn", "turn")]
    for table in (turns, *metadata.tables.values())
    if table not in _SHARED
}
KEPT = (pruned, audit, usage, forks)
"""The tables whose rows outlast pruning, `pruned` first."""
