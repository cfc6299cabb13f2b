"""Reads lines without blocking the loop, so that a question can be withdrawn."""

import asyncio
import os
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress

from agentturn.terminal.screen import say


class _Keyboard:
    def __init__(self) -> None:
        self._unread = bytearray()
        self._reading: Future[bytes] | None = None

    async def line(self, prompt: str) -> str:
        """Raises `EOFError` when there is no more input."""
        say((prompt, "bold"), end="")
        try:
            raw = await self._line()
        except (EOFError, asyncio.CancelledError):
            say()
            raise
        line = raw.decode(errors="replace").removeprefix("\ufeff").strip()
        if not os.isatty(0):
            say(line)
        return line

    async def _line(self) -> bytes:
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            self._reading = self._reading or _read_in_background()
            data = await asyncio.wrap_future(self._reading)
            self._reading = None
            if not data and not self._unread:
                raise EOFError
            self._unread += data or b"\n"
        line = bytes(self._unread[:end])
        del self._unread[: end + 1]
        return line

    def forget(self) -> None:
        """Drop what was typed ahead: a `y` meant for one request must not approve the next."""
        if not os.isatty(0):
            return
        self._unread.clear()
        if self._reading and self._reading.done():
            self._reading = None
        if sys.platform != "win32":
            import termios

            with suppress(termios.error):
                termios.tcflush(0, termios.TCIFLUSH)


def _read_in_background() -> Future[bytes]:
    """Not through `sys.stdin`, whose lock a waiting thread would still hold when Python exits."""
    reading: Future[bytes] = Future()
    reading.set_running_or_notify_cancel()  # the next question takes over from a withdrawn one

    def read() -> None:
        try:
            reading.set_result(os.read(0, 65_536))
        except OSError:
            reading.set_result(b"")

    threading.Thread(target=read, daemon=True).start()
    return reading


keyboard = _Keyboard()
