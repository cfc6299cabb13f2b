"""Installs an earlier release from this repository's history, and runs code with it."""

import asyncio
import os
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from tests.support.site import ROOT, kill

# Those that this checkout upgrades from. `saved/` may also have a set of the version being made.
FIRST, SECOND = RELEASES = "a12db1e", "1300ae7"


def commit_of(release):
    command = ["git", "rev-parse", "--verify", "--quiet", f"{release}^{{commit}}"]
    found = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if found.returncode:
        raise LookupError(
            f"This repository has no commit {release}. In a shallow clone, run "
            "`git fetch --unshallow`."
        )
    return found.stdout.strip()


def extract(release, directory, *paths):
    """Writes the release's files, or only those under `paths`, into a directory."""
    archive = subprocess.check_output(["git", "archive", commit_of(release), *paths], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=directory, check=True)


def python_of(release):
    """An interpreter that has the release and its own pinned dependencies. Installed once."""
    commit = commit_of(release)
    cache = user_cache_path("agentturn", ensure_exists=True)
    home = cache / f"release-{commit[:12]}-{sys.implementation.cache_tag}"
    python, done = home / "bin" / "python", home / "installed"
    with FileLock(f"{home}.lock"):
        if not (done.exists() and python.exists()):
            _install(commit, home, python)
            done.touch()
    return python


def _install(commit, home, python):
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, home], check=True)
    with tempfile.TemporaryDirectory() as source:
        extract(commit, source)
        install = [uv, "pip", "install", "--quiet", "--system-certs", "--python", python]
        install += ["--constraints", "constraints.txt", ".[postgres]"]
        subprocess.run(install, cwd=source, check=True)


@asynccontextmanager
async def running(release, module, *arguments, env=os.environ, **options):
    """A process that runs a module of these tests with the release. Killed after the block.

    The module may import only what the release has. `options` go to the subprocess.
    """
    python = await asyncio.to_thread(python_of, release)
    # PYTHONPATH could put this checkout first. Without bytecode, each start would compile anew.
    env = {k: v for k, v in env.items() if k not in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")}
    process = await asyncio.create_subprocess_exec(
        python, "-m", module, *arguments, cwd=ROOT, env=env, stdin=subprocess.PIPE, **options
    )
    try:
        yield process
    finally:
        await kill(process)


def old_worker(module, env, release=FIRST, **options):
    """For `async with`: a worker of the release that hosts the `AGENTS` of a module.

    `env` names the deployment, as `Site.env` does. In histories, its identity is the release.
    """
    return running(release, "tests.compatibility.worker", module, release, env=env, **options)
