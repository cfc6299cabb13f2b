"""Searches and counts the lists of requests, turns and conversations.

A search reads the columns that `words.py` fills, row by row. So there is no second copy to confine,
prune or erase, and any part of a word is found.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Select,
    Table,
    and_,
    exists,
    func,
    literal_column,
    or_,
    select,
)

from agentturn.contract.internal import ids
from agentturn.contract.records import ConversationRecord, Page, TurnRecord
from agentturn.journal import requests
from agentturn.journal.db import search_text, tables
from agentturn.journal.db.paging import ALL
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.reports import excerpts, open_costs
from agentturn.journal.turns import conversations, turns

Condition = ColumnElement[bool]
_SCOPES = 50


def _turn_matches(text: str, staff: bool) -> Condition:
    """Why a turn failed, and who started it, is only for staff."""
    turn = tables.turns.c

    def has(word: str) -> Condition:
        asked, ended = _has(turn.words, word), _has(turn.end_words, word)
        if staff:
            return asked | ended | turn.started_by.icontains(word, autoescape=True)
        return asked | (ended & (turn.status == "completed"))

    return or_(
        and_(*map(has, text.split())),
        turn.id == text,
        turn.conversation_key == text,
        turn.conversation_key.endswith(ids.AFTER_SCOPE + text, autoescape=True),
    )


def _request_matches(text: str, staff: bool) -> Condition:
    request = tables.requests.c
    found = (_has(request.words, word) for word in text.split())
    return or_(and_(*found), request.id == text, request.root_id == text)


def _has(column: ColumnElement[str], word: str) -> Condition:
    return column.contains(search_text.fold(word) or word, autoescape=True)


def _has_a_turn(condition: Condition) -> Condition:
    its_own = tables.turns.c.conversation_key == tables.conversations.c.id
    return exists().where(its_own, condition).correlate(tables.conversations)


@dataclass(frozen=True)
class Listed:
    """One of the lists."""

    selected: Callable[..., Select[*tuple[Any, ...]]]
    page: Callable[..., Page[Any]]
    table: Table
    """The one whose rows have its words."""
    matches: Callable[[str, bool], Condition]
    having: Callable[[Condition], Condition] = lambda condition: condition
    """Turns a condition on `table` into one on the list."""


REQUESTS = Listed(requests.selected, requests.listing, tables.requests, _request_matches)
TURNS = Listed(turns.selected, turns.roots, tables.turns, _turn_matches)
CONVERSATIONS = Listed(
    conversations.selected, conversations.listing, tables.turns, _turn_matches, _has_a_turn
)


def find(
    tx: Transaction,
    listed: Listed,
    wanted: dict[str, Any],
    *,
    text: str,
    staff: bool,
    counted: bool,
    cursor: str | None,
    limit: int,
) -> tuple[Page[Any], dict[str, int]]:
    """A page, and its counts: of all that match, and of those that could not be searched."""

    def count(condition: Condition) -> int:
        rows = listed.selected(tx, **wanted).where(condition)
        query = rows.with_only_columns(func.count(), maintain_column_froms=True)
        return int(tx.execute(query).scalar_one())

    matching = listed.having(listed.matches(text, staff)) if text else ALL
    page, counts = listed.page(tx, cursor, limit, matching, **wanted), {}
    if text or counted:
        counts["total"] = count(matching) if cursor or page.next else len(page.items)
    if text:
        encrypted = listed.having(listed.table.c.encoding != "json")
        counts["encrypted"] = count(encrypted) if tx.has_codec else 0
    if listed is TURNS:
        costs = open_costs.of(tx, [turn.turn_id for turn in page.items if not turn.result])
        page = _with(page, "cost_so_far", lambda turn: costs.get(turn.turn_id))
    if text and listed is not REQUESTS:
        page = _with(page, "match", lambda item: _excerpt(tx, item, text, staff))
    return page, counts


def _with(page: Page[Any], name: str, value_of: Callable[[Any], object]) -> Page[Any]:
    items = [item.model_copy(update={name: value_of(item)}) for item in page.items]
    return page.model_copy(update={"items": items})


def _excerpt(
    tx: Transaction, item: TurnRecord | ConversationRecord, text: str, staff: bool
) -> str | None:
    """A conversation's is from the latest of its turns that matches."""
    if isinstance(item, TurnRecord):
        return excerpts.of_turn(tx, item.turn_id, text, staff)
    turn = tables.turns.c
    its_own = turn.conversation_key == ids.conversation(item.scope, item.conversation_id)
    query = select(turn.id).where(its_own, _turn_matches(text, staff))
    turn_id = tx.execute(query.order_by(turn.key.desc()).limit(1)).scalar()
    return excerpts.of_turn(tx, turn_id, text, staff) if turn_id else None


def scopes(tx: Transaction, prefix: str) -> list[str]:
    """The first few that have turns or stored values, and start with `prefix`."""
    found: set[str] = set()
    for scope in (tables.turns.c.scope, tables.store.c.scope):
        query = select(scope).where(scope != literal_column("''"), scope >= prefix).distinct()
        found.update(tx.execute(query.order_by(scope).limit(_SCOPES)).scalars())
    return sorted(name for name in found if name.startswith(prefix))[:_SCOPES]
