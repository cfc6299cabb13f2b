"""Brings a database to this release's schema, or says why it cannot be used."""

import threading
from pathlib import Path

from sqlalchemy import inspect, select, text

from agentturn.contract.errors import AgentTurnError
from agentturn.journal import tables
from agentturn.journal.transaction import Transaction

_ALEMBIC = threading.Lock()  # it keeps the running migration in global variables
REVISIONS = ("0001", "0002")


def prepare(tx: Transaction, where: str, migrate: bool) -> str:
    """Returns the journal's id. Workers that start together take turns here."""
    if migrate:
        tx.lock("schema")
    found = None
    if inspect(tx.connection).has_table("agentturn_version"):
        found = tx.execute(text("SELECT version_num FROM agentturn_version")).scalar()
    if found is not None and found not in REVISIONS:
        raise AgentTurnError(
            f"The journal at {where} has schema {found}, which is newer than this release of "
            f"AgentTurn knows ({REVISIONS[-1]}). Upgrade AgentTurn here.",
            code="journal_too_new",
        )
    if found != REVISIONS[-1]:
        if not migrate:
            raise no_journal(where)
        _upgrade(tx)
    return str(tx.execute(select(tables.identity.c.id)).scalar_one())


def no_journal(where: str) -> AgentTurnError:
    return AgentTurnError(
        f"There is no journal of this release at {where}. A worker creates and migrates it: start "
        "one, or set AGENTTURN_DATABASE_URL to the one that your workers use.",
        code="no_journal",
    )


def _upgrade(tx: Transaction) -> None:
    from alembic import command, config  # slow to import, and rarely needed

    settings = config.Config(attributes={"connection": tx.connection})
    scripts = str(Path(__file__).with_name("migrations"))
    settings.set_main_option("script_location", scripts.replace("%", "%%"))
    with _ALEMBIC:
        command.upgrade(settings, "head")
