"""Every Python block of a page runs, in order, in one namespace that allows `await`."""

import asyncio
import re
import sys

import pytest

from agentturn.testing import ScriptedModel, serve
from tests.support.processes import start_process
from tests.support.site import ROOT

MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *MANUAL]
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
RUNNER = """
import ast, asyncio, sys
code = compile(open("example.py").read(), "example.py", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if running := eval(code, sys.modules["__main__"].__dict__):
    asyncio.run(running)
"""


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
async def test_the_examples_run(page, site):
    (site.directory / "example.py").write_text("\n".join(BLOCK.findall(page.read_text())))
    with serve(ScriptedModel.answering(lambda request: "Done.")) as provider:
        process = await start_process(
            *(sys.executable, "-c", RUNNER),
            cwd=site.directory,
            env=site.env | provider.env | {"PYTHONPATH": str(ROOT)},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output, _ = await process.communicate()
    assert process.returncode == 0, output.decode()


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), path


def test_the_readme_lists_every_page():
    index = PAGES[0].read_text().partition("## Manual")[2]
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in index] == []


def test_the_guarantees_name_tests_that_exist():
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs" / "guarantees.md").read_text())
    code = "".join(file.read_text() for file in (ROOT / "tests").rglob("test_*.py"))
    assert named
    assert [name for name in named if f"def {name}(" not in code] == []
