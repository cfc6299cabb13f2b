"""Keeps credentials out of the error text that reaches history, the journal and logs."""

import json
import os
import re
import traceback
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from urllib.parse import quote, unquote

# These three are searched for in a name that has been put in the form WORD_WORD.
_SECRET_NAME = re.compile(
    r"""
    ( PASSWORDS? | PASSWD | PASSPHRASE | SECRETS? | TOKEN | AUTHORIZATION | _PWD
    | (^|_|SSH|DB|PG)PASS | (^|_)PAT
    | (API|ACCESS|ADMIN|APP|AUTH|ENCRYPTION|HMAC|JWT|LICENSE|MASTER|PRIVATE|SIGNING)_?KEYS?
    ) \d* (_|$)
    """,
    re.VERBOSE,
)
_MAYBE_SECRET_NAME = re.compile(r"(KEYS?|PASS|AUTH|COOKIE|CREDENTIALS?|DSN|WEBHOOK)\d*(_|$)")
_ABOUT_A_SECRET = re.compile(
    r"_(DIR|DOMAIN|ENDPOINT|FILE|HOST|METHOD|MODE|NAME|PATH|SOCK|TYPE|(?<!WEBHOOK_)UR[IL]|USER)$"
)
_ORDINARY_WORD = re.compile(r"[A-Z]{1,14}\d?|[A-Za-z][a-z]{0,13}(_[a-z]{1,13})?")
_PUBLIC_HEADERS = ("accept", "content-type", "user-agent")
_LOOKS_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{16,}")
_URL_PASSWORD = re.compile(r"(?<=://)([^\s/:@]*):([^\s/]+)@")
_OUR_MODULES = re.compile(r"(agentturn|asyncio|concurrent)\.")
_LONG = 8  # a shorter secret may be a part of any word, or a placeholder such as "x" or "EMPTY"
_SHORTEST = 5
_MOST_IN_GROUP = 10
_known: set[str] = set()
_in_use: dict[object, Collection[str]] = {}


@lru_cache(maxsize=4096)
def secrets_in(name: str, value: str) -> tuple[str, ...]:
    """The credentials in an environment variable, a header, an option or a URL's parameter."""
    passwords = tuple(unquote(found[2]) for found in _URL_PASSWORD.finditer(value))
    name = re.sub(r"[^A-Za-z0-9]+|(?<=[a-z])(?=[A-Z])", "_", name).strip("_").upper()
    if _ABOUT_A_SECRET.search(name):
        return passwords
    is_secret = _SECRET_NAME.search(name) or (
        _MAYBE_SECRET_NAME.search(name)
        and not _ORDINARY_WORD.fullmatch(value)
        and not (os.path.isabs(value) and os.path.exists(value))
    )
    return (value, *passwords) if is_secret else passwords


def secrets_in_headers(headers: Mapping[str, str]) -> list[str]:
    secrets: list[str] = []
    for name, value in headers.items():
        if name.lower().endswith("authorization"):
            secrets += secrets_in(name, value.strip().split(" ")[-1])  # less "Bearer"
        elif name.lower() not in _PUBLIC_HEADERS:  # a server may give its key's header any name
            secrets += [value] if looks_random(value) else secrets_in(name, value)
    return secrets


def looks_random(value: str) -> bool:
    return bool(_LOOKS_RANDOM.fullmatch(value))


def keep_secret(value: str | None) -> None:
    """Have `redact` remove `value`, a credential that did not come from the environment."""
    if value:
        _known.add(value)


@contextmanager
def keeping_secrets(secrets: Collection[str]) -> Iterator[None]:
    """As `keep_secret`, but only within a block, since a worker may see very many tenants'."""
    _in_use[key := object()] = secrets
    try:
        yield
    finally:
        del _in_use[key]


def redact(text: str) -> str:
    """`text` without the environment's credentials, those of `keep_secret` and those in URLs."""
    secrets = _known.union(*(secrets_in(name, value) for name, value in os.environ.items()))
    secrets.update(*_in_use.values())
    text = _URL_PASSWORD.sub(r"\1:[redacted]@", without(secrets, text))
    return text.encode(errors="replace").decode()


def without(secrets: Iterable[str], text: str) -> str:
    for secret in _spellings(frozenset(secrets)):
        if len(secret) >= _LONG:
            text = text.replace(secret, "[redacted]")
        elif secret in text:
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "[redacted]", text)
    return text


@lru_cache(maxsize=64)
def _spellings(secrets: frozenset[str]) -> list[str]:
    """Each way to write the secrets: unquoted, in a URL, in JSON or in a `repr`. Longest first."""
    secrets |= {secret.strip().strip("\"'") for secret in secrets}
    found = {
        spelling
        for s in secrets
        if len(s) >= _LONG or (len(s) >= _SHORTEST and not s.isalpha())
        for spelling in (s, quote(s, safe="", errors="replace"), json.dumps(s)[1:-1], repr(s)[1:-1])
    }
    return sorted(found, key=len, reverse=True)


def describe(error: BaseException) -> str:
    """An exception as one message that is safe to store."""
    if isinstance(error, BaseExceptionGroup):
        more = len(error.exceptions) - _MOST_IN_GROUP
        said = "; ".join(dict.fromkeys(map(describe, error.exceptions[:_MOST_IN_GROUP])))
        return f"{said}; and {more} more" if more > 0 else said
    try:
        return redact(f"{type(error).__name__}: {error}".removesuffix(": "))
    except Exception:  # a broken __str__ must not turn a recorded failure into endless retries
        return type(error).__name__


def traceback_of(error: BaseException) -> str:
    """From the first frame of the user's code, or its last 16,000 characters. Safe to store."""
    frames = error.__traceback__
    while (
        frames
        and frames.tb_next
        and _OUR_MODULES.match(frames.tb_frame.f_globals.get("__name__", ""))
    ):
        frames = frames.tb_next
    return redact("".join(traceback.format_exception(type(error), error, frames)))[-16_000:]
