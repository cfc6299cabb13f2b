"""Imports the slow libraries once, and forks a Python program for each request.

`tests.support.processes` starts it and talks to it. A test of what a program imports, or of
another copy of AgentTurn, needs a new interpreter instead.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import socket
import sys
import types
from contextlib import suppress

# None of these may start a thread, or look at the terminal, as it is imported.
LIBRARIES = """
    agentturn.connection agentturn.console agentturn.plugin agentturn.testing alembic.command
    alembic.config docstring_parser filelock httpx2 jinja2.sandbox jsonschema mcp openai psycopg
    rich.console rich.traceback sqlalchemy.dialects.postgresql sqlalchemy.dialects.sqlite uvicorn
    agentturn.models.providers.openai_chat genai_prices.data
"""


def serve(requests):
    """Returns only in a new process: what that process is to run."""
    while True:
        asked, descriptors, *_ = socket.recv_fds(requests, 1, 4)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        if not asked:  # the tests have ended
            os._exit(0)
        if os.fork() == 0:
            requests.close()
            return supervise(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def supervise(channel, *streams):
    """Forks the program, and reports its process id and then its exit code."""
    with open(channel, closefd=False) as lines:
        request = json.loads(lines.readline())
    pid = os.fork()
    for number, stream in enumerate(streams):
        if pid == 0:
            os.dup2(stream, number)
        os.close(stream)
    if pid == 0:
        os.setsid()
        os.write(channel, b"%d\n" % os.getpid())
        os.close(channel)
        return request
    try:
        os.write(channel, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)


def run(words, cwd, env):
    """Does what `python WORDS` does, where the words begin with -m, -c or a script."""
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.stdout.reconfigure(line_buffering=os.isatty(1))
    sys.path[:0] = [os.path.abspath(p) for p in env.get("PYTHONPATH", "").split(os.pathsep) if p]
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    match words:
        case ["-m", module, *arguments]:
            sys.argv = ["-m", *arguments]
            sys.path.insert(0, os.getcwd())
            runpy._run_module_as_main(module)  # as the interpreter itself does
        case ["-c", code, *arguments]:
            sys.argv = ["-c", *arguments]
            sys.path.insert(0, "")
            exec(code, vars(main))
        case [script, *_]:
            sys.argv, main.__file__ = words, os.path.abspath(script)
            sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
            with open(script, "rb") as source:
                code = compile(source.read(), main.__file__, "exec")
            exec(code, vars(main))


def load_libraries():
    loaded = set()
    # As it exits, Python takes apart each module that is still listed, which is slow for so many.
    # What is registered first runs last.
    atexit.register(lambda: [sys.modules.pop(name, None) for name in loaded])
    for library in LIBRARIES.split():
        importlib.import_module(library)
    loaded.update(name for name in sys.modules if name.split(".")[0] not in sys.stdlib_module_names)
    loaded.remove("__main__")
    # The first worker of a process hashes every module that is loaded, unless this is done already.
    sys.modules["temporalio.worker._worker"].load_default_build_id()


if __name__ == "__main__":
    gc.disable()
    load_libraries()
    gc.freeze()
    gc.enable()
    run(**serve(socket.socket(fileno=int(sys.argv[1]))))
