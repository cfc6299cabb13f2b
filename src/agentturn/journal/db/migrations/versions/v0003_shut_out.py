"""Shut out earlier releases, complete the first one's rows, and keep the audit of pruned turns."""

import re
import secrets
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import context, op

from agentturn.journal.db import search_text
from agentturn.journal.db.migrations.renaming import rename_tables
from agentturn.journal.db.tables import storable

revision = "0003"
down_revision = "0002"

Key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Scope = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_TABLES = (
    "agents", "claims", "conversations", "deliveries", "entries", "events", "forks", "messages",
    "requests", "turns", "undos", "usage",
)  # fmt: skip
_BATCH = 500
_ANSWER = re.compile(r"(.+)\.(kept|held|late)\d*")


def upgrade() -> None:
    rename_tables(_TABLES, "agentturn_", "agentturn_v3_")
    _rename_columns()
    _count_usage()
    _add_turns_words()
    _add_requests_words()
    _add_audit()
    _add_answers()
    _add_cursor_key()
    _add_parts()
    _add_follow_ups()
    _add_store()
    _add_spending()
    estimated = sa.Column("estimated_calls", sa.BigInteger, nullable=False, server_default="0")
    op.add_column("agentturn_v3_usage", estimated)
    _add_handoffs()


def _add_handoffs() -> None:
    """A turn may now have several agents, and each has its own rows of usage."""
    for name in ("handed_to", "first_agent", "handed_from"):
        op.add_column("agentturn_v3_conversations", sa.Column(name, sa.Text))
    usage, key = "agentturn_v3_usage", "agentturn_usage_pkey"  # as PostgreSQL has named it
    with op.batch_alter_table(
        usage, table_kwargs={"sqlite_with_rowid": False}, naming_convention={"pk": key}
    ) as batch:
        batch.drop_constraint(key, type_="primary")
        batch.create_primary_key(key, ["turn", "day", "model", "agent"])


def _add_cursor_key() -> None:
    op.add_column("agentturn_identity", sa.Column("cursor_key", sa.Text))
    _execute("UPDATE agentturn_identity SET cursor_key = :key", {"key": secrets.token_hex(32)})


def _add_parts() -> None:
    op.create_table(
        "agentturn_v3_parts",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("scope", Scope, nullable=False, server_default=""),
        sa.Column("encoding", sa.Text, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "agentturn_v3_part_uses",
        sa.Column("turn", Key, primary_key=True, autoincrement=False),
        sa.Column("part", sa.Text, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_agentturn_part_uses_part", "agentturn_v3_part_uses", ["part"])
    op.create_table(
        "agentturn_v3_uploads",
        sa.Column("part", sa.Text, primary_key=True),
        sa.Column("scope", Scope, nullable=False, server_default=""),
        sa.Column("at", sa.Double, nullable=False),
    )


def _add_store() -> None:
    op.create_table(
        "agentturn_v3_store",
        sa.Column("key", Key, primary_key=True),
        sa.Column("scope", Scope, nullable=False, server_default=""),
        sa.Column("name", Scope, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.Column("encoding", sa.Text, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    columns = ["scope", "name"]
    op.create_index("ix_agentturn_store_scope", "agentturn_v3_store", columns, unique=True)


def _add_spending() -> None:
    op.create_table(
        "agentturn_v3_spending",
        sa.Column("scope", Scope, primary_key=True),
        sa.Column("level", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("period", sa.Text, primary_key=True),
        sa.Column("first_day", sa.Integer, nullable=False),
        sa.Column("picos", sa.BigInteger, nullable=False),
    )
    op.create_index("ix_agentturn_usage_day", "agentturn_v3_usage", ["day", "scope"])


def _add_follow_ups() -> None:
    op.create_table(
        "agentturn_v3_follow_ups",
        sa.Column("key", Key, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("turn", Key, nullable=False),
        sa.Column("origin", Key, nullable=False),
        sa.Column("conversation", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("cancelled_by", sa.Text),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("encoding", sa.Text, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    for column in ("turn", "conversation"):
        op.create_index(f"ix_agentturn_follow_ups_{column}", "agentturn_v3_follow_ups", [column])


def _rename_columns() -> None:
    for table, old, new in [
        ("turns", "speaker", "streaming_attempt"),
        ("turns", "conversation_id", "conversation_key"),
        ("claims", "doubted", "unknown"),
    ]:
        op.alter_column(f"agentturn_v3_{table}", old, new_column_name=new)


def _execute(statement: str, values: Any) -> sa.CursorResult[Any]:
    return op.get_bind().execute(sa.text(statement), values)


def _batches(query: str) -> Iterator[list[Any]]:
    """The rows of a query that has a WHERE clause, and calls its table `found`."""
    last, page = 0, f"{query} AND found.key > :last ORDER BY found.key LIMIT {_BATCH}"
    while rows := list(_execute(page, {"last": last})):
        yield rows
        last = rows[-1].key


def _bodies(rows: list[Any]) -> list[Any]:
    return list(context.config.attributes["decode"](rows))


def _count_usage() -> None:
    """The first release kept tokens only in its steps, and neither the model nor the cost."""
    steps = (
        "SELECT found.*, turns.scope, turns.agent FROM agentturn_v3_entries found "
        "JOIN agentturn_v3_turns turns ON turns.key = found.turn "
        "WHERE counted IS NULL AND kind = 'link'"
    )
    counts = ("model_calls", "input_tokens", "output_tokens", "cached_tokens")
    sums = ", ".join(f"{n} = old.{n} + excluded.{n}" for n in (*counts, "unpriced_calls"))
    add = (
        "INSERT INTO agentturn_v3_usage AS old "
        f"(turn, day, model, scope, agent, picos, unpriced_calls, {', '.join(counts)}) "
        f"VALUES (:turn, :day, 'unknown', :scope, :agent, 0, :model_calls, :{', :'.join(counts)}) "
        f"ON CONFLICT (turn, day, model) DO UPDATE SET {sums}"
    )
    for rows in _batches(steps):
        if calls := [
            {"turn": row.turn, "day": int(row.at // 86_400), "scope": row.scope, "agent": row.agent}
            | {name: min(max(used.get(name, 0), 0), 10**12) for name in counts}
            for row, body in zip(rows, _bodies(rows), strict=True)
            if (used := (body.get("outcome") or {}).get("usage", {})).get("model_calls")
        ]:
            _execute(add, calls)
    op.drop_index("ix_agentturn_entries_uncounted")
    op.drop_column("agentturn_v3_entries", "counted")


def _add_turns_words() -> None:
    """Content under a codec gets no words, since they would show it."""
    roots = (
        "SELECT * FROM agentturn_v3_turns found WHERE encoding = 'json' AND parent_id IS NULL "
        "AND (words IS NULL OR end_words IS NULL AND ended_at IS NOT NULL)"
    )
    change = "UPDATE agentturn_v3_turns SET words = :words, end_words = :end_words WHERE key = :key"
    for rows in _batches(roots):
        changes = []
        for row, setup in zip(rows, _bodies(rows), strict=True):
            result = (row.ended_at and setup.get("result")) or {}
            ending = _words(*map(result.get, ("output", "reason", "code")))
            changes.append({"key": row.key, "words": _words(_input(setup)), "end_words": ending})
        _execute(change, changes)
    op.drop_index("ix_agentturn_turns_wordless")


def _input(setup: dict[str, Any]) -> Any:
    """The text of a turn's input, which its preview may cut short."""
    query = "SELECT * FROM agentturn_v3_entries WHERE encoding = 'json' AND id = :id"
    is_cut = setup["preview"].endswith("…")
    for entry in _bodies(list(_execute(query, {"id": setup["inputs"][-1]}))) if is_cut else ():
        content = entry["message"].get("content", "")
        return content if isinstance(content, str) else [part.get("text") for part in content]
    return setup["preview"]


def _add_requests_words() -> None:
    wordless = "SELECT * FROM agentturn_v3_requests found WHERE encoding = 'json' AND words IS NULL"
    for rows in _batches(wordless):
        changes = []
        for row, body in zip(rows, _bodies(rows), strict=True):
            request, decision = body["asking"]["request"], body.get("decision") or {}
            about = [request.get("message"), request.get("tool"), body.get("preview")]
            said = [decision.get(n) for n in ("by", "comment", "reason", "arguments", "values")]
            changes.append({"key": row.key, "words": _words(about, said, request.get("arguments"))})
        _execute("UPDATE agentturn_v3_requests SET words = :words WHERE key = :key", changes)
    op.drop_index("ix_agentturn_requests_wordless")


def _words(*data: object) -> str:
    return storable(search_text.of(*data))


def _add_audit() -> None:
    op.create_table(
        "agentturn_v3_pruned",
        sa.Column("key", Key, primary_key=True, autoincrement=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("root", Key, nullable=False),
        sa.Column("conversation_key", sa.Text),
        sa.Column("scope", Scope, nullable=False, server_default=""),
        sa.Column("first_run", sa.Text, nullable=False),
        sa.Column("ended_at", sa.Double),
    )
    op.create_table(
        "agentturn_v3_audit",
        sa.Column("turn", Key, primary_key=True, autoincrement=False),
        sa.Column("key", Key, primary_key=True, autoincrement=False),
        sa.Column("scope", Scope, nullable=False, server_default=""),
        sa.Column("opened_at", sa.Double, nullable=False),
        sa.Column("closed_at", sa.Double),
        sa.Column("encoding", sa.Text, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    for table, *columns in [
        ("pruned", "root"),
        ("pruned", "conversation_key"),
        ("pruned", "scope"),
        ("pruned", "ended_at"),
        ("audit", "opened_at", "key"),
        ("requests", "opened_at", "key"),
    ]:
        op.create_index(f"ix_agentturn_{table}_{columns[0]}", f"agentturn_v3_{table}", columns)


def _add_answers() -> None:
    """The second release kept early and late results among the entries."""
    op.create_table(
        "agentturn_v3_answers",
        sa.Column("key", Key, primary_key=True),
        sa.Column("request_id", sa.Text, nullable=False),
        sa.Column("turn", Key, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("encoding", sa.Text, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    for column in ("request_id", "turn"):
        op.create_index(f"ix_agentturn_answers_{column}", "agentturn_v3_answers", [column])
    kept = (
        "SELECT * FROM agentturn_v3_entries found WHERE kind = 'value' "
        "AND (id LIKE '%-later.kept' OR id LIKE '%-later.held%' OR id LIKE '%.late')"
    )
    add = (
        "INSERT INTO agentturn_v3_answers (request_id, turn, status, encoding, body) "
        "VALUES (:request_id, :turn, :status, :encoding, :body)"
    )
    for rows in _batches(kept):
        for row in rows:
            if named := _ANSWER.fullmatch(row.id):
                status = "accepted" if named[2] == "kept" else named[2]
                _execute(add, {**row._mapping, "request_id": named[1], "status": status})
                _execute("DELETE FROM agentturn_v3_entries WHERE key = :key", {"key": row.key})
