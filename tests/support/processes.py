"""Starts processes. A Python program is forked from one that has the libraries imported already.

Importing them takes two seconds, which is more than most programs under test need for their work.
"""

import asyncio
import atexit
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT


async def start_process(*command, cwd=".", env=os.environ, stdin=DEVNULL, stdout=1, stderr=2):
    """Like `asyncio.create_subprocess_exec`. The process is in a session of its own."""
    words = [str(word) for word in command]
    if not _can_fork(words, env):
        streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
        return await asyncio.create_subprocess_exec(
            *words, cwd=cwd, env=env, start_new_session=True, **streams
        )
    process = Forked()
    request = {"words": words[1:], "cwd": os.path.abspath(cwd), "env": dict(env)}
    await process.start(json.dumps(request, default=os.fspath), [stdin, stdout, stderr])
    return process


def _can_fork(words, env):
    """Options and variables that the interpreter reads as it starts need a new interpreter."""
    return (
        sys.platform == "linux"
        and words[0] == sys.executable
        and (words[1] in ("-m", "-c") or words[1].endswith(".py"))
        and _interpreter_variables(env) == _interpreter_variables(_ENV)
    )


def _interpreter_variables(env):
    names = [name for name in env if name.startswith(("PYTHON", "LANG", "LC_", "TZ"))]
    return {name: env[name] for name in names if name != "PYTHONPATH"}


_ENV = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


@cache
def _fork_server():
    ours, theirs = socket.socketpair()
    with theirs:
        script = Path(__file__).with_name("forkserver.py")
        server = subprocess.Popen(
            [sys.executable, "-P", script, str(theirs.fileno())],
            env=_ENV,
            stdin=PIPE,  # so that its streams, like a terminal's, do not expect to seek
            stdout=PIPE,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    atexit.register(lambda: (ours.close(), server.wait()))
    return ours


class Forked:
    """Has the interface of `asyncio.subprocess.Process`."""

    pid = returncode = stdin = stdout = stderr = None

    async def start(self, request, streams):
        ours, theirs = socket.socketpair()
        with ExitStack() as given:
            given.enter_context(theirs)
            descriptors = []
            for name, stream in zip(("stdin", "stdout", "stderr"), streams, strict=True):
                if stream == PIPE:
                    stream = given.enter_context(await self._pipe(name))
                elif stream == DEVNULL:
                    stream = given.enter_context(open(os.devnull, "r+b"))
                elif stream == STDOUT:
                    stream = descriptors[1]
                descriptors.append(stream if isinstance(stream, int) else stream.fileno())
            socket.send_fds(_fork_server(), [b"."], [theirs.fileno(), *descriptors])
        reader, writer = await asyncio.open_connection(sock=ours)
        writer.write(f"{request}\n".encode())
        self.pid = int(await reader.readline())
        self._ended = asyncio.create_task(self._watch(reader, writer))

    async def _pipe(self, name):
        """Keeps one end of a new pipe as a stream, and returns the other."""
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(reader)
        read, write = os.pipe()
        read, write = os.fdopen(read, "rb", 0), os.fdopen(write, "wb", 0)
        if name == "stdin":
            transport, _ = await loop.connect_write_pipe(lambda: protocol, write)
            self.stdin = asyncio.StreamWriter(transport, protocol, None, loop)
            return read
        await loop.connect_read_pipe(lambda: protocol, read)
        setattr(self, name, reader)
        return write

    async def _watch(self, reader, writer):
        self.returncode = int(await reader.readline())
        writer.close()
        if self.stdin:
            self.stdin.close()

    async def wait(self):
        await asyncio.shield(self._ended)
        return self.returncode

    async def communicate(self, input=None):
        async def read(stream):
            return await stream.read() if stream else None

        if self.stdin:
            self.stdin.write(input or b"")
            self.stdin.close()
        out, err, _ = await asyncio.gather(read(self.stdout), read(self.stderr), self.wait())
        return out, err

    def send_signal(self, number):
        if self.returncode is not None:
            raise ProcessLookupError
        with suppress(ProcessLookupError):  # it has only just ended
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
