"""Pages by key, so that a page costs the same wherever it is."""

import re
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Column, Select, true, tuple_

from agentturn.contract.errors import AgentTurnError
from agentturn.journal.transaction import AnyRow, Transaction

MAX_PAGE = 500
ALL = true()


def page(
    tx: Transaction,
    query: Select[*tuple[Any, ...]],
    keys: Sequence[Column[Any]],
    cursor: str | None,
    limit: int,
    *,
    newest_first: bool,
) -> tuple[Sequence[AnyRow], str | None]:
    """Up to `limit` rows past `cursor`, and the cursor of the page after them."""
    if not 1 <= limit <= MAX_PAGE:
        raise AgentTurnError(f"limit must be from 1 to {MAX_PAGE}.", code="invalid_input")
    if cursor:
        if not re.fullmatch("-".join([r"[0-9]{1,18}"] * len(keys)), cursor):
            raise AgentTurnError("cursor must be a page's `next` value.", code="invalid_input")
        position, past = tuple_(*keys), tuple_(*map(int, cursor.split("-")))
        query = query.where(position < past if newest_first else position > past)
    order = [key.desc() if newest_first else key for key in keys]
    rows = tx.execute(query.order_by(*order).limit(limit + 1)).all()
    if len(rows) <= limit:
        return rows, None
    return rows[:limit], "-".join(str(rows[limit - 1]._mapping[key]) for key in keys)
