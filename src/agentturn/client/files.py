"""Stores files in the journal, so that messages carry only references through Temporal."""

import asyncio
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic_core import to_json
from temporalio.client import Client
from temporalio.service import RPCError

from agentturn.client.errors import bad_input, explained
from agentturn.client.scoped_journal import ScopedJournal
from agentturn.contract import file_ids
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.file_limit import check_file_size, read_path
from agentturn.contract.media_types import is_media_type, is_text_type, kind_of, media_type_of
from agentturn.contract.messages import Content, Media, UserMessage
from agentturn.contract.text_files import check_text_files
from agentturn.journal import pairing
from agentturn.journal.turns import files

_CHECK_SECONDS = 2
_MAX_NAME_CHARS = 255


async def upload(
    temporal: Client,
    journal: ScopedJournal,
    file: bytes | PathLike[str],
    media_type: str | None,
    name: str | None,
) -> Media:
    media, data = await asyncio.to_thread(_checked, journal.scope, file, media_type, name)
    await _store(temporal, journal, journal.scope, {str(media.file_id): data})
    return media


def _checked(
    scope: str, file: object, media_type: str | None, name: str | None
) -> tuple[Media, bytes]:
    """The reference to a file, and its content."""
    if not (name is None or (isinstance(name, str) and len(name) <= _MAX_NAME_CHARS)):
        raise bad_input(f"A file's name is text of up to {_MAX_NAME_CHARS} characters.")
    if isinstance(file, PathLike):
        data, name = read_path(Path(file)), name or Path(file).name
    elif isinstance(file, bytes | bytearray | memoryview):
        data = bytes(file)
    else:
        raise bad_input(f"A file is bytes or a pathlib.Path, not a {type(file).__name__}.")
    check_file_size(len(data), name)
    if not (media_type or name):
        raise bad_input("Give the file's media_type, such as application/pdf, or its name.")
    media_type = media_type or media_type_of(name or "", data)
    if not is_media_type(media_type):
        raise bad_input(f"{preview(repr(media_type))} is no media type, such as application/pdf.")
    name = name and name.encode(errors="replace").decode()  # a path may be in another encoding
    if is_text_type(media_type):
        check_text_files([Media.from_bytes(data, media_type, name)])
    url = file_ids.SCHEME + file_ids.id_of(scope, data)
    return Media(type=kind_of(media_type), media_type=media_type, url=url, name=name), data


async def _store(
    temporal: Client, journal: ScopedJournal, scope: str, contents: dict[str, bytes]
) -> None:
    """Each part has its own transaction, so that a large file does not hold up other writers."""
    whole = await journal.whole()  # a confined transaction could not lock the parts
    with explained():
        await pairing.check_paired(whole, temporal)
    for file_id, data in contents.items():
        for part_id, text in files.split(file_id, data):
            await whole.write(files.upload_part, scope, part_id, text)


async def read(journal: ScopedJournal, file: Media) -> bytes:
    return files.content_of(
        file, await journal.read(files.read, None, file.file_id) if file.file_id else None
    )


def is_too_large(body: JsonObject, limit: int) -> bool:
    """Whether the files in a start or a message have to be stored for it to be sent."""
    return any(map(_inline, _contents(body))) and len(to_json(body)) > limit


@dataclass
class Attachments:
    """The files of a start or of a message for a running turn."""

    scope: str
    _to_store: dict[str, bytes] = field(default_factory=dict)

    def move_out(self, body: JsonObject) -> None:
        """Put references in place of the files in `body`. They hold once `store` has returned."""
        for content in _contents(body):
            for part in _inline(content):
                data = b64decode(part.pop("data"))
                check_file_size(len(data), part.get("name"))
                self._to_store[file_id := file_ids.id_of(self.scope, data)] = data
                part["url"] = file_ids.SCHEME + file_id
            files.check_total(UserMessage(content=content).content)

    async def store(self, temporal: Client, journal: ScopedJournal) -> None:
        if self._to_store:
            await _store(temporal, journal, self.scope, self._to_store)

    async def check(self, temporal: Client, journal: ScopedJournal, body: JsonObject) -> None:
        """Refuse a wrong reference at once. A client with no journal leaves that to the worker."""
        parts = (part for content in _contents(body) for part in content)
        if not any((part.get("url") or "").startswith(file_ids.SCHEME) for part in parts):
            return
        contents: list[Content] = [UserMessage(content=each).content for each in _contents(body)]
        try:
            with suppress(RPCError, TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):
                    if await pairing.is_paired(await journal.whole(), temporal):
                        await journal.read(files.check, self.scope, contents)
        except AgentTurnError as error:
            if error.code == "invalid_input":
                raise


def _contents(body: JsonObject) -> list[list[Any]]:
    """The messages of a valid body that are lists of parts."""
    found = [body.get("input"), *(message.get("content") for message in body.get("history") or ())]
    return [content for content in found if isinstance(content, list)]


def _inline(content: list[JsonObject]) -> list[JsonObject]:
    return [part for part in content if part.get("data") is not None]
