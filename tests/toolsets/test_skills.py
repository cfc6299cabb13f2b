import os
import shutil

import pytest

from agentturn import DefinitionError, ToolError
from agentturn.testing import call, context
from agentturn.toolsets import Skills

RETURNS = """---
name: returns
description: >
  Rücksendungen: when a customer
  sends goods back.
license: Apache-2.0
metadata:
  version: "1.0"
allowed-tools: Bash(git:*) Read
---

# Returns {{ as written }}

---
See references/terms.md.
"""
BODY = "# Returns {{ as written }}\n\n---\nSee references/terms.md."


def write(root, files):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())


async def test_the_model_reads_a_skill_in_steps_and_a_later_turn_has_a_new_one(desk, tmp_path):
    files = {"SKILL.md": RETURNS, "references/terms.md": "30 days.", "label.png": b"\x89PNG"}
    write(tmp_path / "returns", files)

    def add_one(request):
        write(tmp_path, {"2048/SKILL.md": "---\nname: 2048\ndescription: no\n---"})
        return call("load_skill", name="returns")

    reads = [
        call("read_skill_file", name="returns", path=path)
        for path in ("references\\terms.md", "label.png")
    ]
    agent = desk.agent(add_one, reads, "30 days.", "Hi.", tools=[Skills(tmp_path)])
    for _ in range(2):
        assert (await desk.run(agent)).status == "completed"
    first, second, third, later = agent.model.requests
    assert '"returns": "Rücksendungen: when a customer sends goods back."' in first.instructions
    assert "See references" not in first.instructions
    assert second.messages[-1].text.startswith(BODY)
    assert second.messages[-1].text.endswith("]\nlabel.png\nreferences/terms.md")
    assert third.messages[-2].text == "30 days."
    assert third.messages[-1].media[0].media_type == "image/png"
    assert third.instructions == first.instructions
    assert '"2048": "no"' in later.instructions


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_skill_works_as_windows_saves_it(tmp_path, encoding):
    write(tmp_path, {"Returns/skill.md": RETURNS.replace("\n", "\r\n").encode(encoding)})
    for skills in (Skills(tmp_path), Skills(tmp_path / "Returns")):
        assert "Rücksendungen: when a customer sends" in await skills.instructions(context())
        assert await skills.load_skill(context(), "returns") == BODY


async def test_a_broken_skill_is_named_and_the_others_work(tmp_path, caplog):
    broken = {
        "ansi": (RETURNS.encode("cp1252"), "Save it as UTF-8"),
        "bare": ("# No front matter", "must begin with"),
        "colon": ("---\nname: colon\ndescription: Use when: asked\n---", "Line 3"),
        "large": (RETURNS + "x" * 2**20, "larger than 1 MB"),
        "list": ("---\n- a\n---", "`name:`"),
        "mute": ("---\nname: mute\n---", "`description:`"),
        "pasted": (RETURNS.replace("license: ", "license:\xa0"), "Line 6 has the invisible"),
        "twin": (RETURNS, "has the name 'returns' already"),
    }
    write(tmp_path, {f"{name}/SKILL.md": text for name, (text, _) in broken.items()})
    write(tmp_path, {"returns/SKILL.md": RETURNS, "README.md": "", ".git/HEAD": ""})
    skills = Skills(tmp_path)
    for problem, (name, (_, said)) in zip(skills.problems(), broken.items(), strict=True):
        assert problem.startswith(f"{tmp_path / name}: ")
        assert said in problem
    for turn in "ab":
        assert await skills.load_skill(context(turn_id=turn), "returns") == BODY
    assert len(caplog.records) == len(broken)

    shutil.rmtree(tmp_path)
    with pytest.raises(DefinitionError, match="cannot be read"):
        await skills.tools(context())


async def test_no_path_or_link_leads_outside_a_skill(tmp_path):
    root, folder = tmp_path / "skills", tmp_path / "skills/returns"
    write(tmp_path, {"outside/SKILL.md": RETURNS.replace("returns", "outside"), "key": "SECRET"})
    write(root, {"returns/SKILL.md": RETURNS, "returns/.env": "SECRET", "returns/a.md": "Fine."})
    write(root, {"returns-2/key": "SECRET"})
    (root / "returns-2/SKILL.md").symlink_to(tmp_path / "outside/SKILL.md")
    links = {
        "file": tmp_path / "key",
        "up": tmp_path,
        "loop": "loop",
        "env": ".env",
        "b.md": "a.md",
    }
    for name, target in links.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe")
    skills, ctx = Skills(root), context()

    paths = ["../../key", "..\\..\\key", "../returns-2/key", str(tmp_path / "key"), "up/key"]
    for path in [*paths, "file", "loop", "env", ".env", "pipe", "", "a\0", "a" * 5000]:
        with pytest.raises(ToolError, match="no file"):
            await skills.read_skill_file(ctx, "returns", path)
    for name in ("outside", "../outside"):
        with pytest.raises(ToolError, match="no skill"):
            await skills.load_skill(ctx, name)
    assert await skills.read_skill_file(ctx, "returns", "./b.md") == "Fine."
    assert (await skills.load_skill(ctx, "returns")).endswith("]\na.md\nb.md")
