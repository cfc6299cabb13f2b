"""Stored files. Each is a few shared parts, so it goes with the last turn that uses it.

Until a turn uses a file, a row in `uploads` for each of its parts keeps it.
"""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator

from sqlalchemy import delete, func, select
from sqlalchemy.dialects import postgresql, sqlite

from agentturn.contract.base import preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.file_ids import size_of
from agentturn.contract.limits import KB, MAX_MESSAGE_FILE_BYTES, MB
from agentturn.contract.messages import Content, Media
from agentturn.journal.db.tables import parts, uploads
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.turns import shared_parts
from agentturn.journal.turns.turns import StoredTurn

_PART_BYTES = 1536 * KB
"""Stored files depend on it. It is a multiple of 3, so the parts' base64 can simply be joined."""


def part_ids(file_id: str) -> list[str]:
    return [f"{file_id}@{start}" for start in range(0, size_of(file_id) or 1, _PART_BYTES)]


def split(file_id: str, data: bytes) -> Iterator[tuple[str, str]]:
    """Each part's id and base64."""
    for number, part_id in enumerate(part_ids(file_id)):
        yield part_id, b64encode(data[number * _PART_BYTES : (number + 1) * _PART_BYTES]).decode()


def upload_part(tx: Transaction, scope: str, part_id: str, text: str) -> None:
    adding = postgresql.insert(uploads) if tx.postgres else sqlite.insert(uploads)
    row = adding.values(part=part_id, scope=scope, at=tx.now)
    tx.execute(row.on_conflict_do_update(index_elements=["part"], set_={"at": tx.now}))
    shared_parts.store(tx, scope, {part_id: text})


def stored_in(contents: Iterable[Content]) -> list[Media]:
    """The parts of these messages that refer to stored files."""
    found = (part for content in contents if not isinstance(content, str) for part in content)
    return [part for part in found if isinstance(part, Media) and part.file_id]


def use(tx: Transaction, turn: StoredTurn, contents: Iterable[Content]) -> None:
    """Keep the files of these messages for as long as the turn. The caller holds its lock."""
    for file_id in sorted({str(file.file_id) for file in stored_in(contents)}):
        wanted = part_ids(file_id)
        if not turn.setup.refused:  # its start may be sent again, which deletes it
            its_upload = uploads.c.part.in_(wanted), uploads.c.scope == turn.scope
            tx.execute(delete(uploads).where(*its_upload))
        shared_parts.use_stored(tx, turn, wanted)


def check(tx: Transaction, scope: str, contents: Iterable[Content]) -> None:
    """Refuse messages with files that the scope does not have, or with too many bytes of them."""
    for content in contents:
        check_total(content)
        for file in stored_in([content]):
            wanted = part_ids(str(file.file_id))
            query = select(func.count()).where(parts.c.id.in_(wanted), parts.c.scope == scope)
            if tx.execute(query).scalar() != len(wanted):
                raise AgentTurnError(missing(file), code="invalid_input")


def check_total(content: Content) -> None:
    if sum(file.size or 0 for file in stored_in([content])) > MAX_MESSAGE_FILE_BYTES:
        limit = MAX_MESSAGE_FILE_BYTES // MB
        fault = f"A message's files are larger than {limit} MB together. Send fewer at once."
        raise AgentTurnError(fault, code="invalid_input")


def missing(file: Media) -> str:
    """The same whether or not another scope has the file."""
    return (
        f"The file {preview(file.name or str(file.url))} is not stored in this scope. It was "
        "pruned or erased, or belongs to another scope. Upload it in the turn's own scope."
    )


def read(tx: Transaction, scope: str | None, file_id: str) -> str | None:
    """A file's base64. With no `scope`, it may be any file that the transaction sees."""
    wanted = part_ids(file_id)
    query = select(parts).where(parts.c.id.in_(wanted))
    rows = tx.execute(query if scope is None else query.where(parts.c.scope == scope)).all()
    if len(rows) < len(wanted):
        return None
    return "".join(tx.decode(row) for row in sorted(rows, key=lambda row: wanted.index(row.id)))


def content_of(file: Media, stored: str | None) -> bytes:
    """A file's bytes, given what `read` found of it if it is a stored one."""
    if (data := stored if file.file_id else file.data) is not None:
        return b64decode(data)
    if file.file_id:
        raise AgentTurnError(missing(file), code="not_found")
    fault = "This file is given by its url, and AgentTurn fetches none. Fetch it yourself."
    raise AgentTurnError(fault, code="invalid_input")
