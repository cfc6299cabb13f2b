"""Ranks tools for `ToolSearch`, with the BM25 of SQLite's full-text search."""

import sqlite3
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import closing

import regex

from agentturn.models import ToolSpec

_MAX_CHARS = 2000  # of a query, and of what describes a tool
_NAME_WEIGHT = 3
_ACCENTS = regex.compile("[\u0300-\u036f]")
_CAMEL_CASE = regex.compile(r"(?<=[\p{Ll}\d])(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})")
# These scripts put no space between words, or as Korean does, none before a word's particles.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = regex.compile(rf"(?V1)({_UNSPACED}+)|[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]+")


def ranked(tools: Sequence[ToolSpec], query: str, limit: int) -> list[str]:
    """The names of the best matches. A tool that the query names comes first."""
    words = list(dict.fromkeys(_words(query)))
    # Part of a word finds its other endings and its compounds, in any language.
    parts = [word[: max(4, len(word) - 2)] for word in words if len(word) >= 4]
    rows = [(n, " ".join(_words(t.name)), " ".join(_words(_about(t)))) for n, t in enumerate(tools)]
    scores = _scores(rows, "porter ascii", words)
    scores.update({n: score / 2 for n, score in _scores(rows, "trigram", parts).items()})
    asked = set(regex.findall(r"[\w-]+", query[:_MAX_CHARS]))
    named = {
        n for n, each in enumerate(tools) if each.name in asked and _is_clear(each.name, asked)
    }
    order = sorted(named | scores.keys(), key=lambda n: (n not in named, -scores[n], n))
    return [tools[n].name for n in order[:limit]]


def _is_clear(name: str, asked: set[str]) -> bool:
    """Among other words, a name such as `get` is only a word."""
    return len(asked) == 1 or len(_words(name)) > 1


def _about(tool: ToolSpec) -> str:
    return " ".join([tool.description, *tool.parameters.get("properties", ())])


def _words(text: str) -> list[str]:
    """Without case and accents. Text that has no spaces gives its characters, and each pair."""
    spaced = _CAMEL_CASE.sub(" ", text[:_MAX_CHARS])
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", spaced)).casefold()
    words: list[str] = []
    for found in _WORD.finditer(unicodedata.normalize("NFC", plain)):
        run = found[0]
        words += [*run, *(run[n : n + 2] for n in range(len(run) - 1))] if found[1] else [run]
    return words


def _scores(rows: list[tuple[int, str, str]], tokenizer: str, terms: list[str]) -> Counter[int]:
    if not terms:
        return Counter()
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE VIRTUAL TABLE tools USING fts5(name, about, tokenize='{tokenizer}')")
        db.executemany("INSERT INTO tools (rowid, name, about) VALUES (?, ?, ?)", rows)
        query = f"SELECT rowid, -bm25(tools, {_NAME_WEIGHT}, 1) FROM tools WHERE tools MATCH ?"
        return Counter(dict(db.execute(query, [" OR ".join(f'"{term}"' for term in terms)])))
