"""Keeps credentials out of the error text that reaches history, the journal and logs."""

import os
import re
import traceback

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")
_URL_PASSWORD = re.compile(r"(?<=://)([^\s/:@]*):[^\s/]+@")
_RUNTIME = re.compile(r"(agentturn|asyncio|concurrent)\.")
_SHORTEST = 8  # replacing a placeholder key such as "x" would garble every message
_known: set[str] = set()


def keep_secret(value: str | None) -> None:
    """Have `redact` remove `value`, a credential that did not come from the environment."""
    if value:
        _known.add(value)


def redact(text: str) -> str:
    secrets = _known | {os.environ[name] for name in os.environ if _SECRET_NAME.search(name)}
    secrets |= {secret.strip().strip("\"'") for secret in secrets}  # as an env file may leave it
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, "[redacted]")
    return _URL_PASSWORD.sub(r"\1:[redacted]@", text).encode(errors="replace").decode()


def describe(error: BaseException) -> str:
    """An exception as one message that is safe to store."""
    try:
        return redact(f"{type(error).__name__}: {error}".removesuffix(": "))
    except Exception:  # a broken __str__ must not turn a recorded failure into endless retries
        return type(error).__name__


def traceback_of(error: BaseException) -> str:
    """From the first frame of the user's code, or its last 16,000 characters. Safe to store."""
    frames = error.__traceback__
    while (
        frames and frames.tb_next and _RUNTIME.match(frames.tb_frame.f_globals.get("__name__", ""))
    ):
        frames = frames.tb_next
    return redact("".join(traceback.format_exception(type(error), error, frames)))[-16_000:]
