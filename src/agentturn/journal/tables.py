"""The journal's tables. Content sits in `body`, in the named `encoding`; times are Unix seconds."""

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
    types,
)

metadata = MetaData()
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


def _content() -> list[Column[Any]]:
    return [Column("encoding", Text, nullable=False), Column("body", LargeBinary, nullable=False)]


identity = Table(
    "agentturn_identity", metadata, Column("id", Text, primary_key=True), Column("namespace", Text)
)

agents = Table(
    "agentturn_agents",
    metadata,
    Column("name", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    *_content(),
)

conversations = Table(
    "agentturn_conversations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("active_turn", Text),
    Column("latest_turn", Key, nullable=False, index=True),
    Column("head", Text),
    Column("updated_at", Double, nullable=False),
)

turns = Table(
    "agentturn_turns",
    metadata,
    Column("key", Key, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("root_id", Text, nullable=False, index=True),
    Column("parent_id", Text),
    Column("conversation_id", Text, index=True),
    Column("agent", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("first_run", Text, nullable=False),
    Column("closed_run", Text),
    Column("speaker", Text, key="streaming_attempt"),  # only this attempt's deltas reach viewers
    Column("head", Text),
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double),
    *_content(),
    sqlite_autoincrement=True,  # workers cache turns by key, so no key may come back
)

entries = Table(
    "agentturn_entries",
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
    "agentturn_events",
    metadata,
    Column("root", Key, primary_key=True, autoincrement=False),
    Column("cursor", Key, primary_key=True, autoincrement=False),
    Column("turn", Key, nullable=False),
    Column("at", Double, nullable=False),
    *_content(),
    sqlite_with_rowid=False,
)

requests = Table(
    "agentturn_requests",
    metadata,
    Column("key", Key, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("turn", Key, nullable=False, index=True),
    Column("root_id", Text, nullable=False, index=True),
    Column("agent", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("role", Text),
    Column("status", Text, nullable=False),
    Column("closed_run", Text),
    Column("opened_at", Double, nullable=False),
    Column("closed_at", Double),
    *_content(),
    Index("ix_agentturn_requests_status", "status", "key"),
)

claims = Table(
    "agentturn_claims",
    metadata,
    Column("call_id", Text, primary_key=True),
    Column("round", Integer, primary_key=True, autoincrement=False),
    Column("turn", Key, nullable=False, index=True),
    Column("result", Text),
    Column("doubted", Boolean, key="unknown", nullable=False),
)
