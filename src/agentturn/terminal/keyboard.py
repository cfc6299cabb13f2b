"""Reads standard input without blocking the loop. Cancelling a read withdraws its question."""

import asyncio
import os
import select
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

from agentturn.terminal.screen import err, printable, say


class _Keyboard:
    def __init__(self) -> None:
        self._unread = bytearray()
        self._ended_early = False
        """Ctrl-D was pressed while nothing was asked, so it ends the next question."""
        self.is_typing = False
        """The line editor holds text, which withdrawing its question would lose."""

    async def ask(self, prompt: str) -> str:
        """The line that answers `prompt`. Raises `EOFError` when there is no more input."""
        if self._ended_early:
            self._ended_early = False
            raise EOFError
        if os.isatty(0) and err.file.isatty() and not err.is_dumb_terminal:
            try:
                return (await _edit_line(prompt, self._note_text)).strip()
            finally:
                self.is_typing = False
        say((prompt, "bold"), end="")
        try:
            line = await self._read_line()
        except (EOFError, asyncio.CancelledError):
            say()
            raise
        if not os.isatty(0):
            say(line)
        return line

    async def unasked_line(self) -> str | None:
        """The next line typed at a terminal while a turn runs, or `None` if there will be none.

        It has no line editor, whose redrawing would overwrite the reply that is streaming.
        """
        if not _is_in_foreground():
            return None
        try:
            return await self._read_line()
        except EOFError:
            self._ended_early = True
            return None

    def discard_typeahead(self) -> None:
        """Drop what was typed ahead: a `y` meant for one request must not approve the next."""
        if not os.isatty(0):
            return
        from prompt_toolkit.input import create_input, typeahead

        self._unread.clear()
        self._ended_early = False
        typeahead.clear_typeahead(create_input())
        if sys.platform != "win32":
            import termios

            with suppress(termios.error):
                termios.tcflush(0, termios.TCIFLUSH)

    def _note_text(self, text: str) -> None:
        self.is_typing = bool(text)

    async def _read_line(self) -> str:
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            data = await _read()
            if not data and not self._unread:
                raise EOFError
            self._unread += data or b"\n"
        line = self._unread[:end].decode(errors="replace")
        del self._unread[: end + 1]
        return line.removeprefix("\ufeff").strip()


async def _edit_line(prompt: str, on_change: Callable[[str], None]) -> str:
    # Imported here, because every command and worker loads this module, and few ask anything.
    from prompt_toolkit import PromptSession
    from prompt_toolkit.key_binding import KeyBindings
    from prompt_toolkit.output import create_output
    from prompt_toolkit.output.vt100 import Vt100_Output

    keys, output = KeyBindings(), create_output(sys.stderr)
    # The editor gets Ctrl-C as a key. The program expects a signal, as at any other time.
    keys.add("c-c")(lambda _: signal.raise_signal(signal.SIGINT))
    if isinstance(output, Vt100_Output):
        output.enable_cpr = False  # only menus need the cursor's row, and asking for it can stall
    session = PromptSession[str](output=output, key_bindings=keys, enable_suspend=True)
    session.default_buffer.on_text_changed += lambda buffer: on_change(buffer.text)
    return await session.prompt_async(
        [("bold", printable(prompt))], handle_sigint=False, set_exception_handler=False
    )


async def _read() -> bytes:
    """Waits for input before it reads any, so that a cancelled read takes none."""
    with suppress(OSError):  # Windows cannot wait for a pipe, so there the read itself waits
        while not select.select([0], [], [], 0)[0]:
            loop, is_ready = asyncio.get_running_loop(), asyncio.Event()
            loop.add_reader(0, is_ready.set)
            try:
                await is_ready.wait()
            finally:
                loop.remove_reader(0)
    try:
        return os.read(0, 65_536)
    except OSError:
        return b""


def _is_in_foreground() -> bool:
    """Whether input is a terminal that may be read. A background job that reads it is stopped."""
    if sys.platform == "win32" or not os.isatty(0):
        return False
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # it is not the controlling terminal, so it stops no job
        return True


keyboard = _Keyboard()
