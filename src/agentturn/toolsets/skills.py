"""Folders of instructions that the model reads when it needs them, in the Agent Skills format."""

import asyncio
import json
import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from agentturn import (
    DefinitionError,
    Media,
    Tool,
    ToolContext,
    ToolError,
    ToolSource,
    TurnContext,
    tool,
    tools_of,
)
from agentturn.toolsets.skill_folders import Skill, read_skills

_INSTRUCTIONS = (
    "You have skills, which are instructions for certain tasks. If a task fits one's description, "
    "call `load_skill` before you begin. The skills, by name:"
)
_LISTED_FILES = 100


@dataclass(eq=False)
class Skills(ToolSource):
    """Tells the model of the skills in a folder, and lets it read them. It runs no script."""

    path: str | os.PathLike[str]
    """A folder with a folder for each skill, or one skill's own folder."""

    def __post_init__(self) -> None:
        self._root = Path(self.path).expanduser().absolute()
        self._tools = tools_of(self)
        self._reported: set[str] = set()
        self._of_turn = lru_cache(256)(lambda turn_id: self._read())

    def problems(self) -> list[str]:
        """Why each broken skill is left out. A test can assert that there are none."""
        return self._listing()[1]

    async def tools(self, ctx: TurnContext) -> Iterable[Tool]:
        return self._tools if await self._skills(ctx) else []

    async def instructions(self, ctx: TurnContext) -> str:
        about = {name: skill.description for name, skill in (await self._skills(ctx)).items()}
        return (
            f"{_INSTRUCTIONS}\n{json.dumps(about, ensure_ascii=False, indent=0)}" if about else ""
        )

    @tool(read_only=True)
    async def load_skill(self, ctx: ToolContext, name: str) -> str:
        """Read a skill's instructions.

        Args:
            name: The skill's name.
        """
        skill = await self._skill(ctx, name)
        return await asyncio.to_thread(_with_its_files, skill)

    @tool(read_only=True)
    async def read_skill_file(self, ctx: ToolContext, name: str, path: str) -> str | Media:
        """Read a file that a skill's instructions refer to. A script is shown, and not run.

        Args:
            name: The skill's name.
            path: The file's path within the skill, such as references/prices.md.
        """
        skill = await self._skill(ctx, name)
        return await asyncio.to_thread(skill.read, path)

    async def _skill(self, ctx: TurnContext, name: str) -> Skill:
        skills = await self._skills(ctx)
        if name not in skills:
            raise ToolError(f"There is no skill {name!r}. The skills: {', '.join(skills)}.")
        return skills[name]

    async def _skills(self, ctx: TurnContext) -> dict[str, Skill]:
        """A worker reads the folder once for each turn."""
        return await asyncio.to_thread(self._of_turn, ctx.turn_id)

    def _read(self) -> dict[str, Skill]:
        skills, problems = self._listing()
        for problem in set(problems) - self._reported:
            logging.getLogger("agentturn").warning("A skill is left out. %s", problem)
        self._reported = set(problems)
        return skills

    def _listing(self) -> tuple[dict[str, Skill], list[str]]:
        try:
            return read_skills(self._root)
        except OSError as error:
            raise DefinitionError(
                f"The folder of skills {self._root} cannot be read: {error.strerror}. "
                "Give Skills a path that exists on every worker."
            ) from None


def _with_its_files(skill: Skill) -> str:
    text, files = skill.body(), skill.files()
    if files:
        more = f"\n...and {len(files) - _LISTED_FILES} more" if files[_LISTED_FILES:] else ""
        listed = "\n".join(files[:_LISTED_FILES])
        text += f"\n\n[This skill's files, which `read_skill_file` reads:]\n{listed}{more}"
    return text
