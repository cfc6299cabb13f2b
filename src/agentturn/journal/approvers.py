"""Whose decision counts: who is the same person, who started a turn, and who is remembered."""

import unicodedata
from collections.abc import Iterable

import regex
from sqlalchemy import Select, select, update

from agentturn.contract.internal import ids
from agentturn.contract.records import RequestRecord
from agentturn.contract.requests import Decision, DecisionOutcome, Request, refused
from agentturn.journal import mailboxes, requests, tables, turns
from agentturn.journal.transaction import Transaction
from agentturn.journal.turns import StoredTurn

_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Cf}]")


def starters(tx: Transaction, turn: StoredTurn) -> list[str]:
    """The names that `allow_starter=False` refuses."""
    names = [turn.started_by, *mailboxes.senders(tx, turn), *turn.setup.earlier_starters]
    return list(dict.fromkeys(filter(None, names)))


def is_among(name: str, names: Iterable[str]) -> bool:
    """Case, Unicode's forms of a letter, spacing and invisible characters make no new name."""
    return _folded(name) in map(_folded, names)


def _folded(name: str) -> str:
    plain = unicodedata.normalize("NFKD", _INVISIBLE.sub("", name))
    return " ".join(unicodedata.normalize("NFKC", plain.casefold()).split())


def refusal_of(
    tx: Transaction, turn: StoredTurn, request: Request, decision: Decision
) -> DecisionOutcome | None:
    """Why the request's terms do not allow this decision, if they do not."""
    by = decision.by
    if not request.allow_starter and is_among(by, starters(tx, turn)):
        return refused(
            "own_request",
            f"{by} started, steered or forked this turn. Someone else must decide.",
        )
    if request.only_for and by != request.only_for:
        return refused("not_starter", "Only whoever started the turn may answer for its tools.")
    so_far = [*request.approved_earlier, *request.approved_by]
    if decision.action == "approve" and is_among(by, so_far):
        return refused("already_approved", f"{by} has approved this call. Someone else must too.")
    if decision.remember and not request.remember_as:
        reason = "remember needs a request with remember_as, which a quorum never has."
        return refused("invalid_command", reason)
    return None


def remembered(tx: Transaction, turn: StoredTurn, request: Request) -> list[RequestRecord]:
    """The approvals that were remembered for this request's tool, key and role, latest first."""
    root, rows = turns.at(tx, turn.root_key) or turn, tables.requests.c
    roots = _roots_in(root.conversation_key) if root.conversation_key else [root.id]
    query = select(rows.id).where(
        rows.root_id.in_(roots), rows.remembered_as == ids.remembered(request.remember_as or "")
    )
    found = [
        known.record for known in requests.many(tx, tx.execute(query).scalars().all()).values()
    ]
    wanted = (request.tool, request.role, "approved")
    same = [record for record in found if (record.tool, record.role, record.status) == wanted]
    return sorted(same, key=lambda record: record.opened_at, reverse=True)


def forget(tx: Transaction, conversation: ids.ConversationKey, key: str) -> int:
    rows = tables.requests.c
    change = update(tables.requests).where(
        rows.root_id.in_(_roots_in(conversation)), rows.remembered_as == ids.remembered(key)
    )
    return len(tx.execute(change.values(remembered_as=None).returning(rows.id)).all())


def _roots_in(conversation: ids.ConversationKey) -> Select[str]:
    return select(tables.turns.c.id).where(tables.turns.c.conversation_key == conversation)
