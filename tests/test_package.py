"""The package, installed into an environment of its own. With INSTALL_FROM=wheel, from a wheel."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from agentturn.testing import ScriptedModel, serve
from tests.cli.running import Shell
from tests.support.ports import reserved_port
from tests.support.site import ROOT
from tests.support.tutorial import Reader

pytestmark = pytest.mark.timeout(600)  # many processes, each of which is slow to start

UV = (Path(sys.executable).with_name("uv"), "--quiet", "--system-certs")


def readme_agent():
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.S | re.M)
    return next(block for block in blocks if "Agent(" in block)


def git_url(directory):
    """A new repository with the checkout's files as they are now, committed or not."""
    subprocess.run(["git", "init", "--quiet", directory], check=True)
    git = ["git", "--git-dir", directory / ".git", "--work-tree", ROOT]
    git += ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "add", "--all"], cwd=ROOT, check=True)
    subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "-m", "Test"], cwd=ROOT, check=True)
    return f"git+{directory.as_uri()}"


def wheel_url(directory):
    subprocess.run([*UV, "build", "--wheel", "--out-dir", directory, ROOT], check=True)
    return next(directory.glob("*.whl")).as_uri()


def files_in(package):
    files = (path for path in package.rglob("*") if path.is_file())
    return {p.relative_to(package).as_posix() for p in files if "__pycache__" not in p.parts}


async def test_an_install_runs_the_readmes_agent_and_the_tutorial(
    tmp_path, plain_temporal, browser
):
    (home := tmp_path / "desk").mkdir()
    (home / "app.py").write_text(readme_agent())
    ours = ("PYTHON", "PYTEST", "AGENTTURN", "TEMPORAL")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    env["TEMPORAL_ADDRESS"] = f"127.0.0.1:{reserved_port()}"  # until the tutorial starts a server
    async with Shell(home, env) as shell:

        async def uv(*words):
            done = await shell.run(*words, program=UV)
            assert done.code == 0, done.err

        await uv("venv", "--python", sys.executable, ".venv")
        pinned = ("--constraints", os.path.relpath(ROOT / "constraints.txt", home))
        url_of = wheel_url if os.environ.get("INSTALL_FROM") == "wheel" else git_url
        wanted = f"agentturn[local,console] @ {url_of(tmp_path / 'source')}"
        await uv("pip", "install", "--python", ".venv", *pinned, wanted, "pytest")

        [installed] = home.glob(".venv/lib/*/site-packages/agentturn")
        shipped = files_in(installed)
        assert shipped == files_in(ROOT / "src" / "agentturn")
        assert {"py.typed", "__init__.pyi"} <= shipped

        programs = home / ".venv" / "bin"
        with serve(ScriptedModel("Done.")) as provider:
            program = (programs / "agentturn",)
            ran = await shell.run("run", "app.py", "Hello", program=program, **provider.env)
        assert (ran.code, ran.out) == (0, "Done.\n"), ran.err

        async with await browser.new_page() as page:
            await Reader(shell, programs, page).follow()
