"""What the previous release's docs describe still works, after no more than the changelog's steps.

`make upgrades` runs these tests. They take too long for `make test`.
"""

import asyncio
import json
import os
import re
import subprocess
import sys

import pytest

from agentturn.testing import ScriptedModel, serve
from tests.compatibility.releases import RELEASES, commit_of, extract
from tests.support.processes import start_process
from tests.support.site import ROOT
from tests.test_docs import BLOCK, RUNNER

PREVIOUS = RELEASES[-1]
# For each file: words of a step in the changelog, and the edit that the step asks for.
STEPS = {
    "docs/serving-customers.md": [
        ("Erasing needs the role `admin`", 'roles=["manager"]', 'roles=["manager", "admin"]')
    ],
    "demo.py": [
        ("`tethered` with `child_process`", "tethered", "child_process"),
        ("`last_words` with `output`", "last_words", "output"),
    ],
}
# What is gone, and words of its step in the changelog.
REMOVED = {"agentturn release-journal": "`agentturn release-journal` is now `agentturn pair`"}
INTERFACES = """
import json
from typer.main import get_command
from agentturn import TurnClient
from agentturn.cli.commands import app
from agentturn.console import create_app

found = []
for name, command in get_command(app).commands.items():
    flags = [flag for each in command.params for flag in (*each.opts, *each.secondary_opts)]
    found += [f"agentturn {name}", *(f"agentturn {name} {f}" for f in flags if f[0] == "-")]
paths = create_app(TurnClient(None, database_url="sqlite:///never-opened.db")).openapi()["paths"]
for path, methods in paths.items():
    for method, operation in methods.items():
        if not any("internal" in tag.lower() for tag in operation.get("tags", ())):
            named = [each for each in operation.get("parameters", ()) if each["in"] != "path"]
            found += [f"{method} {path}", *(f"{method} {path} {each['name']}" for each in named)]
print(json.dumps(found))
"""


def pages_with_programs():
    search = ["git", "grep", "--name-only", "^```python", commit_of(PREVIOUS), "--", "*.md"]
    found = subprocess.check_output(search, cwd=ROOT, text=True).split()
    return [line.partition(":")[2] for line in found]


def is_in_the_changelog(words):
    return words in (ROOT / "CHANGELOG.md").read_text()


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The release's files after the steps. From here its deployment is imported, but not `src`."""
    extract(PREVIOUS, directory := tmp_path_factory.mktemp("released"))
    for name, steps in STEPS.items():
        for words, old, new in steps:
            text = (directory / name).read_text()
            assert is_in_the_changelog(words) and old in text, words
            (directory / name).write_text(text.replace(old, new))
    return directory


async def run(program, site, path):
    with serve(ScriptedModel.answering(lambda request: "Done.")) as provider:
        process = await start_process(
            *(sys.executable, "-c", program),
            cwd=site.directory,
            env=site.env | provider.env | {"PYTHONPATH": str(path)},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        output, errors = await process.communicate()
    assert process.returncode == 0, errors.decode()
    return output.decode()


@pytest.mark.parametrize("page", pages_with_programs())
async def test_its_programs_run(page, released, site):
    program = "\n".join(BLOCK.findall((released / page).read_text()))
    (site.directory / "example.py").write_text(program)

    await run(RUNNER, site, released)


async def test_its_example_deployment_can_be_imported(released, site):
    files = [*released.glob("*.py")]
    files += [f for top in ("activities", "agents", "workflows") for f in released.glob(f"{top}/*")]
    modules = [".".join(file.relative_to(released).with_suffix("").parts) for file in files]
    modules = [name for name in modules if "__" not in name]

    where = await run(
        f"import agentturn, {', '.join(modules)}; print(agentturn.__file__)", site, released
    )

    assert "agents.support" in modules
    assert where.startswith(str(ROOT))


def interfaces_of(root):
    env = os.environ | {"PYTHONPATH": str(root / "src")}
    return set(json.loads(subprocess.check_output([sys.executable, "-c", INTERFACES], env=env)))


def test_its_commands_options_and_routes_exist(released):
    then, now = interfaces_of(released), interfaces_of(ROOT)

    gone = {name for name in then - now if not name.startswith(tuple(REMOVED))}
    assert gone == set()
    assert set(REMOVED) <= then - now
    assert all(map(is_in_the_changelog, REMOVED.values()))


def test_its_variables_exist(released):
    manual = "".join(page.read_text() for page in released.glob("docs/*.md"))
    named = set(re.findall(r"\bAGENTTURN_[A-Z_]+[A-Z]\b", manual))
    today = (ROOT / "tests/compatibility/snapshots/command_line.txt").read_text()
    today += (ROOT / "docker/compose.yaml").read_text()

    assert named and named - set(re.findall(r"AGENTTURN_\w+", today)) == set()
