"""Refuses a file that is too large to store, before all of it has been read."""

from pathlib import Path

from agentturn.contract.base import preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.limits import MAX_FILE_BYTES, MB


def read_path(path: Path) -> bytes:
    try:
        check_file_size(path.stat().st_size, path.name)
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)  # a pipe has no size
    except OSError as error:
        fault = f"The file {path} cannot be read: {error.strerror}."
        raise AgentTurnError(fault, code="invalid_input") from None
    check_file_size(len(data), path.name)
    return data


def check_file_size(size: int, name: str | None) -> None:
    if size > MAX_FILE_BYTES:
        raise AgentTurnError(
            f"The file {preview(name or '(unnamed)')} is larger than {MAX_FILE_BYTES // MB} MB. "
            "Make it smaller, or give it by URL.",
            code="invalid_input",
        )
