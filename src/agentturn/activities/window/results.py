"""Reads a part of a tool's result that the window has clipped. Places count characters from 0."""

import zlib

from agentturn.contract.errors import AgentTurnError
from agentturn.contract.messages import Media, Message, Text
from agentturn.contract.text_files import is_text_file, read_text_file

_AROUND = 300  # the most characters of a long line that are shown on each side of a match
_FRAME_BYTES = 200  # of a page, for what it says about itself


def result_id(data: bytes) -> str:
    """It follows from the text alone, so it holds in a fork and in a replay too."""
    return f"{zlib.crc32(data):08x}"


def with_files_as_text(result: Message) -> Message:
    """A text file reaches the model as text, so it is clipped and searched as text too."""
    if not any(map(is_text_file, result.media)):
        return result
    return result.model_copy(update={"content": list(map(_as_text, result.parts))})


def _as_text(part: Text | Media) -> Text | Media:
    if isinstance(part, Text) or not is_text_file(part):
        return part
    try:
        return Text(text=f"File {part.name or '(unnamed)'}:\n{read_text_file(part)}")
    except AgentTurnError:  # the model's adapter says so
        return part


def page(text: str, offset: int, most_bytes: int) -> str:
    if offset >= len(text):
        return f"[The result has only {len(text)} characters.]"
    shown = _start_of(text[offset : offset + most_bytes], most_bytes - _FRAME_BYTES)
    end = offset + len(shown)
    more = f"Go on with offset={end}." if end < len(text) else "That is its end."
    return f"[Characters {offset} to {end} of {len(text)}. {more}]\n{shown}"


def matches(text: str, wanted: str, offset: int, most_bytes: int) -> str:
    """The lines that have `wanted`, in any case. It is no pattern, so the time is linear."""
    folded, wanted, room = _folded(text), _folded(wanted), most_bytes - _FRAME_BYTES
    count, at = folded.count(wanted, offset), folded.find(wanted, offset)
    lines: list[str] = []
    while at >= 0:
        start, end = _around(text, at, at + len(wanted), min(_AROUND, room // 8))
        line = _start_of(f"[offset {start}] {text[start:end]}", room if not lines else most_bytes)
        room -= len(line.encode()) + 1
        if room < 0 and lines:
            break
        lines.append(line)
        # A match that lies whole within this line needs no line of its own.
        at = folded.find(wanted, max(at + 1, end - len(wanted) + 1))
    more = f" For the rest, search again with offset={at}." if at >= 0 else ""
    return "\n".join([f"[Matches from offset {offset} on: {count}.{more}]", *lines])


def _around(text: str, start: int, end: int, most: int) -> tuple[int, int]:
    first, last = max(start - most, 0), min(end + most, len(text))
    line_end = text.find("\n", end, last)
    return text.rfind("\n", first, start) + 1 or first, last if line_end < 0 else line_end


def _folded(text: str) -> str:
    """In lower case, with each character in its place. Only the dotted I would grow."""
    sigma, final_sigma = "\u03c3", "\u03c2"
    return text.replace("\u0130", "i").lower().replace(final_sigma, sigma)


def _start_of(text: str, most_bytes: int) -> str:
    return text.encode()[:most_bytes].decode(errors="ignore")
