"""What model calls have used: a row for each turn, UTC day, model and agent, and their report."""

from collections.abc import Collection, Mapping
from datetime import date, timedelta

from sqlalchemy import bindparam, func, literal_column, select, update

from agentturn.contract.money import in_dollars, in_picos
from agentturn.contract.records import GroupBy, UsageRecord
from agentturn.contract.turn import Usage
from agentturn.journal.db.prepared import Prepared, inserting
from agentturn.journal.db.tables import usage
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.reports import spending
from agentturn.journal.reports.spending import DAY_SECONDS as DAY_SECONDS
from agentturn.journal.turns.turns import StoredTurn

EPOCH = date(1970, 1, 1)
_COUNTS = (
    "model_calls",
    "unpriced_calls",
    "estimated_calls",
    "input_tokens",
    "output_tokens",
    "cached_tokens",
)
_TOTALS = (*_COUNTS, "picos")
# A provider that reports absurd counts must not overflow a row, or the sums of everyone's report.
_MOST = dict.fromkeys(_COUNTS, 10**12) | {"picos": 2**63 - 1}
_SPLIT = 10**6

_THIS = [usage.c[name] == bindparam(f"its_{name}") for name in ("turn", "day", "model", "agent")]
_FIND = Prepared(select(usage).where(*_THIS))
_UPDATE = Prepared(update(usage).where(*_THIS).values({n: bindparam(f"new_{n}") for n in _TOTALS}))
_INSERT = inserting(usage, "turn", "day", "model", "scope", "agent", *_TOTALS)


def add(tx: Transaction, turn: StoredTurn, by_model: Mapping[str, Usage], at: float) -> None:
    """Call it in the transaction that records the calls, so that each counts once."""
    for model, used in by_model.items():
        key = {"turn": turn.key, "day": int(at // DAY_SECONDS), "model": model, "agent": turn.agent}
        this = {f"its_{name}": value for name, value in key.items()}
        row = tx.first(_FIND, **this)
        more = {name: getattr(used, name) for name in _COUNTS} | {"picos": in_picos(used.cost)}
        totals = {n: min(getattr(row, n, 0) + max(more[n], 0), _MOST[n]) for n in _TOTALS}
        if row:
            tx.apply(_UPDATE, this | {f"new_{name}": value for name, value in totals.items()})
        else:
            tx.apply(_INSERT, key | totals | {"scope": turn.scope})
    if picos := sum(max(in_picos(used.cost), 0) for used in by_model.values()):
        spending.add(tx, turn.scope, picos, at)


def report(
    tx: Transaction, group_by: GroupBy, days: range, agents: Collection[str] | None
) -> list[UsageRecord]:
    group, split = usage.c[group_by], literal_column(str(_SPLIT), usage.c.picos.type)
    # The cost is added in two parts, since its whole could overflow SQLite's integers.
    summed = [*(usage.c[name] for name in _COUNTS), usage.c.picos // split, usage.c.picos % split]
    query = select(group, *map(func.sum, summed)).group_by(group)
    query = query.where(usage.c.day >= days.start, usage.c.day < days.stop)
    if agents is not None:
        query = query.where(usage.c.agent.in_(list(agents)))
    return [
        UsageRecord(
            group=str(EPOCH + timedelta(days=name)) if group_by == "day" else name,
            cost=in_dollars(int(high) * _SPLIT + int(low)),
            **dict(zip(_COUNTS, map(int, counts), strict=True)),
        )
        for name, *counts, high, low in sorted(tx.execute(query).all())
    ]
