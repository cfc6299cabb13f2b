"""The wheel, in an environment of its own outside the checkout."""

import os
import re
import sys
import zipfile
from pathlib import Path

import httpx2
import pytest

from agentturn.testing import ScriptedModel, serve
from tests.cli.running import Shell
from tests.support.site import ROOT

pytestmark = pytest.mark.timeout(600)  # many processes, each of which is slow to start

UV = (Path(sys.executable).with_name("uv"), "--quiet", "--system-certs")


def readme_agent():
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.S | re.M)
    return next(block for block in blocks if "Agent(" in block)


@pytest.mark.long
async def test_the_wheel_runs_the_readmes_agent_and_serves_the_console(site, plain_temporal):
    home = site.directory
    (home / "app.py").write_text(readme_agent())
    env = {name: value for name, value in site.env.items() if not name.startswith("PYTHON")}
    async with Shell(home, env) as shell:

        async def uv(*words):
            done = await shell.run(*words, program=UV)
            assert done.code == 0, done.err

        await uv("build", "--wheel", "--out-dir", home, ROOT)
        [wheel] = home.glob("*.whl")
        await uv("venv", "--python", sys.executable, "env")
        pinned = ("--constraints", os.path.relpath(ROOT / "constraints.txt", home))
        await uv("pip", "install", "--python", "env", *pinned, f"{wheel}[local,console]")

        source = ROOT / "src"
        files = [p for p in source.rglob("*") if p.is_file() and "__pycache__" not in p.parts]
        with zipfile.ZipFile(wheel) as packed:
            shipped = {name for name in packed.namelist() if ".dist-info/" not in name}
        assert shipped == {path.relative_to(source).as_posix() for path in files}
        assert {"agentturn/py.typed", "agentturn/__init__.pyi"} <= shipped

        program = (home / "env/bin/agentturn",)
        with serve(ScriptedModel("Done.")) as provider:
            words = ("run", "app.py", "Hello", "--directory", home)
            ran = await shell.run(*words, program=program, **provider.env)
        assert (ran.code, ran.out) == (0, "Done.\n"), ran.err

        console = await shell.start("console", "--port", "0", program=program)
        url = (await console.expect(r"Console +(\S+)\n"))[1]
        async with httpx2.AsyncClient(base_url=url, trust_env=False, timeout=30) as http:
            assets = re.findall(r'(?:src|href)="([^"#:]+\.(?:js|css))"', (await http.get("/")).text)
            assert {(await http.get(asset)).status_code for asset in assets} == {200}
            [turn] = (await http.get("/api/turns")).json()["items"]
        assert turn["status"] == "completed"
        console.process.terminate()
        assert await console.ended() == 0
