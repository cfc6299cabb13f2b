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

    async def unasked_line(self) -> str | None:
        """The next line typed at a terminal, or `None` if there will be none.

        It starts no read before there is input, so once cancelled it takes no later line.
        """
        if not _is_ours():
            return None
        if not (self._unread or self._reading):
            loop, is_ready = asyncio.get_running_loop(), asyncio.Event()
            loop.add_reader(0, is_ready.set)
            try:
                await is_ready.wait()
            finally:
                loop.remove_reader(0)
        try:
            return (await self._line()).decode(errors="replace").strip()
        except EOFError:  # the next question is to see it too
            self._reading = Future()
            self._reading.set_result(b"")
            return None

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


def _is_ours() -> bool:
    """A job in the background would be stopped if it read from its terminal."""
    if sys.platform == "win32" or not os.isatty(0):
        return False
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # it is not the controlling terminal, so it stops no job
        return True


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
