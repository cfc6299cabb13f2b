"""`upload`, and the option `--file` of the commands that send a message."""

from collections.abc import Sequence
from pathlib import Path

from agentturn.cli.output import print_json
from agentturn.cli.scope import connect
from agentturn.contract.file_limit import read_path
from agentturn.contract.media_types import media_type_of
from agentturn.contract.messages import Media
from agentturn.contract.start import Input


def with_files(text: str, paths: Sequence[Path] | None) -> Input:
    """The client stores those that are too large to send."""
    if not paths:
        return text
    contents = ((path.name, read_path(path)) for path in paths)
    files = [Media.from_bytes(data, media_type_of(name, data), name) for name, data in contents]
    return [text, *files] if text.strip() else files


async def upload(path: Path, media_type: str | None) -> None:
    async with connect() as turns:
        file = await turns.upload(path, media_type)
    print_json(file.model_dump(exclude_none=True))
