"""Confines a transaction to a scope. No query names the scope, so none can forget it.

Each statement begins with a WITH clause that gives every table's name to its rows within the scope.
So joins, aliases and subqueries are confined too. Updates and deletes also get a condition on the
table that they change. Behind a WITH clause SQLite gives no `rowcount`, so count with RETURNING.
"""

from functools import lru_cache
from typing import Any

from sqlalchemy import (
    CTE,
    ColumnElement,
    Delete,
    Executable,
    HasCTE,
    Table,
    Update,
    and_,
    column,
    exists,
    func,
    literal_column,
    or_,
    select,
    table,
    true,
)

from agentturn.journal.db.tables import KEPT, OF_SCOPES, OWNED, Text, parts, pruned, turns, uploads

_CONFINED = (*OWNED, parts, uploads, *OF_SCOPES)


def confined(statement: Executable, scope: str, postgres: bool) -> Executable:
    if not isinstance(statement, HasCTE):
        raise TypeError("SQL text cannot be confined to a scope. Build it from the tables.")
    if isinstance(statement, Update | Delete):
        statement = statement.where(_may_change(statement.table, scope, postgres))
    return statement.add_cte(*_visible_rows(scope, postgres))


def _may_change(changed: Any, scope: str, postgres: bool) -> ColumnElement[bool]:
    return _is_visible(changed, changed, scope, postgres) if changed in _CONFINED else true()


@lru_cache(256)
def _visible_rows(scope: str, postgres: bool) -> list[CTE]:
    found = []
    for owned in _CONFINED:
        # Without the schema, SQLite would take the name for that of the WITH clause itself.
        columns: list[Any] = [column("scope", Text)]
        columns += [column(OWNED[owned].name)] if owned in OWNED else []
        rows = table(owned.name, *columns, schema=None if postgres else "main").alias("owned")
        visible = _is_visible(owned, rows, scope, postgres)
        query: Any = select(literal_column("*")).select_from(rows).where(visible)
        found.append(query.cte(owned.name).prefix_with("NOT MATERIALIZED"))
    return found


def _is_visible(owned: Table, rows: Any, scope: str, postgres: bool) -> ColumnElement[bool]:
    """A row is visible by its own scope if it has one, and else if its turn is."""
    if "scope" in owned.c:
        return _within(rows.c.scope, scope, postgres)
    key = rows.c[OWNED[owned].name]
    owners = [each.alias("owner") for each in ((turns, pruned) if owned in KEPT else (turns,))]
    return or_(*(exists().where(owner.c.key == key).correlate_except(owner) for owner in owners))


def _within(value: ColumnElement[str], scope: str, postgres: bool) -> ColumnElement[bool]:
    if "/" not in scope and not postgres:
        # Given a range, SQLite would pass over the tenant's index and sort all of its rows.
        return _first_segment(value, postgres) == scope
    # Scopes sort by their bytes, and `0` is the byte after `/`.
    return and_(value >= scope, value < f"{scope}0", or_(value == scope, value >= f"{scope}/"))


def by_index(listed: Table, scope: str, postgres: bool) -> ColumnElement[bool]:
    """Lets a list of a whole scope use the table's scope indexes. It adds speed, and no safety.

    Those leave out the empty scope. The one by first segment has all of a tenant's rows in order,
    however many scopes lie below it.
    """
    if not scope:
        return true()
    value = listed.c.scope
    indexed = value != literal_column("''")
    return indexed if "/" in scope else and_(indexed, _first_segment(value, postgres) == scope)


def _first_segment(value: ColumnElement[str], postgres: bool) -> ColumnElement[str]:
    slash, one = literal_column("'/'", Text), literal_column("1", Text)
    if postgres:
        return func.split_part(value, slash, one)
    return func.substr(value, one, func.instr(value.concat(slash), slash) - one)
