"""Running totals of what a tenant has spent today or this month, so that a check reads one row.

A total exists only once something has asked for it. It starts from the usage rows of its period,
and from then on `add` keeps it up to date, whichever agent spends.
"""

import calendar
from functools import cache

from sqlalchemy import ColumnElement, bindparam, delete, func, insert, select, true, update

from agentturn.contract.money import Period
from agentturn.journal.db.prepared import Prepared
from agentturn.journal.db.tables import spending, usage
from agentturn.journal.db.transaction import Transaction, moment
from agentturn.journal.turns import turns
from agentturn.journal.turns.turns import StoredTurn

DAY_SECONDS = 86_400
_SPLIT = 10**6
_MOST = 2**62 - 1  # a total stops here, past four million dollars, so that no sum overflows


def _tenant(scope: str, level: int) -> str:
    return "/".join(scope.split("/")[:level])


def _days(period: Period, now: float) -> range:
    today, date = int(now // DAY_SECONDS), moment(now)
    if period == "day":
        return range(today, today + 1)
    first = today - date.day + 1
    return range(first, first + calendar.monthrange(date.year, date.month)[1])


def _total(tenant: str, level: int, period: str) -> ColumnElement[bool]:
    return (
        (spending.c.scope == tenant) & (spending.c.level == level) & (spending.c.period == period)
    )


def total(tx: Transaction, turn: StoredTurn, level: int, period: Period) -> int | None:
    """In picodollars. `None` until `begin` has run for the present period."""
    this = _total(_tenant(turn.scope, level), level, period)
    is_current = spending.c.first_day == _days(period, tx.now).start
    return tx.execute(select(spending.c.picos).where(this, is_current)).scalar()


def begin(tx: Transaction, turn: StoredTurn, level: int, period: Period) -> int:
    """Add up the period so far, and keep that in place of an earlier period's total."""
    tenant, days = _tenant(turn.scope, level), _days(period, tx.now)
    turn.lock(tx)
    tx.lock(f"spending {tenant}")
    if (known := total(tx, turn, level, period)) is not None:
        return known
    sums = select(func.sum(usage.c.picos // _SPLIT), func.sum(usage.c.picos % _SPLIT))
    high, low = tx.execute(sums.where(usage.c.day.in_(days), _counted(tenant, level))).one()
    picos = min(int(high or 0) * _SPLIT + int(low or 0), _MOST)
    if turns.run_state(tx, turn).status != turns.DELETED:  # an erased scope leaves no row
        tx.execute(delete(spending).where(_total(tenant, level, period)))
        row = {"scope": tenant, "level": level, "period": period, "first_day": days.start}
        tx.execute(insert(spending).values(**row, picos=picos))
    return picos


def _counted(tenant: str, level: int) -> ColumnElement[bool]:
    """The usage of the scopes whose first `level` segments are `tenant`."""
    scope = usage.c.scope
    if level == 0:
        return true()
    if not tenant or tenant.count("/") + 1 < level:
        return scope == tenant
    # Scopes sort by their bytes, and `0` is the byte after `/`.
    return (scope >= tenant) & (scope < f"{tenant}0") & ((scope == tenant) | (scope > f"{tenant}/"))


@cache
def _totals_of(count: int) -> Prepared:
    tenants = [bindparam(f"tenant_{n}", type_=spending.c.scope.type) for n in range(count)]
    key = spending.c["scope", "level", "period"]
    # Every writer changes them in this order, so no two can deadlock.
    query = select(*key, spending.c.first_day).where(spending.c.scope.in_(tenants))
    return Prepared(query.order_by(*key))


def add(tx: Transaction, scope: str, picos: int, at: float) -> None:
    """Add a cost to each total that counts the scope. Where none is kept, it writes nothing."""
    tenants = {f"tenant_{n}": _tenant(scope, n) for n in range(scope.count("/") + 2)}
    for row in tx.all(_totals_of(len(tenants)), **tenants):
        if row.scope == _tenant(scope, row.level) and row.first_day == _days(row.period, at).start:
            least = func.least if tx.postgres else func.min
            more = least(spending.c.picos + min(picos, _MOST), _MOST)
            this = _total(row.scope, row.level, row.period)
            tx.execute(update(spending).where(this).values(picos=more))
