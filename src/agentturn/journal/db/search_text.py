"""The text that a search reads, which is kept in the row that it describes."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice

from agentturn.contract.turn import TurnResult

MAX_CHARS = 4000
_MAX_VALUES = 1000
_ACCENTS = re.compile("[\u0300-\u036f]")


def fold(text: str) -> str:
    """Without case and accents, in the same way for every database and locale."""
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()


def of(*data: object) -> str:
    """The texts and numbers in JSON data. Short ones come first, so that a long one hides none."""
    values = sorted(values_in(data), key=len)
    return fold("\n".join(values)[:MAX_CHARS])


def of_ending(result: TurnResult | None) -> str | None:
    return of(result.output, result.reason, result.code) if result else None


def values_in(data: object) -> list[str]:
    return list(dict.fromkeys(islice(_values(data), _MAX_VALUES)))


def _values(data: object) -> Iterator[str]:
    if isinstance(data, dict | list | tuple):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _values(item)
    elif data is not None and not isinstance(data, bool):
        yield str(data)[:MAX_CHARS]
