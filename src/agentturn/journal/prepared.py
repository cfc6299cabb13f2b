"""The statements that every step runs, which go straight to the driver.

SQLAlchemy's work for each execution costs several times what the database does for these.
"""

from typing import Any

from sqlalchemy import Insert, Select, Table, Update, bindparam, insert
from sqlalchemy.dialects import postgresql, sqlite

_DIALECTS = sqlite.dialect(paramstyle="named"), postgresql.psycopg.dialect()  # type: ignore[no-untyped-call]


class Prepared:
    """Its parameters are all named, and its rows hold the driver's own types."""

    def __init__(self, statement: Select[*tuple[Any, ...]] | Insert | Update) -> None:
        self.statement = statement
        self.sql = {dialect.name: str(statement.compile(dialect=dialect)) for dialect in _DIALECTS}
        self.columns = [str(column.key) for column in statement.exported_columns]


def inserting(table: Table, *names: str) -> Prepared:
    return Prepared(insert(table).values({name: bindparam(name) for name in names}).inline())
