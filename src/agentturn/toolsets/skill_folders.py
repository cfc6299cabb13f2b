"""Reads the folders of `Skills`, as https://agentskills.io/specification describes them."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

from agentturn import Media, ToolError

_MAX_BYTES = 1024 * 1024
_MAX_CHARS = {"name": 64, "description": 1024}
_SHOWN_AS_MEDIA = {".pdf": "application/pdf", ".jpg": "image/jpeg"} | {
    f".{kind}": f"image/{kind}" for kind in ("gif", "jpeg", "png", "webp")
}
_FRONT_MATTER = re.compile(r"(\s*---[ \t]*\n.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    file: Path
    """Its SKILL.md, in a folder whose path has no links."""

    def body(self) -> str:
        return _parts(self.file)[1].strip() or self.description

    def files(self) -> list[str]:
        """Its other files that the model may read, the least deep first."""
        found, folder = [], self.file.parent
        for parent, folders, names in os.walk(folder):
            folders[:] = [name for name in folders if not name.startswith(".")]
            for path in ((Path(parent) / name).relative_to(folder).as_posix() for name in names):
                with suppress(ToolError):
                    _inside(folder, path)
                    found += [path] if path != self.file.name and _is_text(path) else []
        return sorted(found, key=lambda path: (path.count("/"), path))

    def read(self, path: str) -> str | Media:
        data = _bytes(self.file.parent, path.replace("\\", "/"))
        if kind := _SHOWN_AS_MEDIA.get(Path(path).suffix.lower()):
            return Media.from_bytes(data, kind, Path(path).name)
        return _text(data, path)


def read_skills(root: Path) -> tuple[dict[str, Skill], list[str]]:
    """The skills by name, and what is wrong with each that is left out."""
    skills: dict[str, Skill] = {}
    problems = []
    folders = [path for path in sorted(root.iterdir()) if not path.name.startswith(".")]
    for folder in [root] if _skill_file(root) else folders:
        try:
            if folder.is_dir():
                skill = _skill(folder.resolve())
                if (first := skills.setdefault(skill.name, skill)) is not skill:
                    raise ToolError(f"{first.file.parent} has the name {skill.name!r} already.")
        except (ToolError, OSError) as error:
            problems.append(f"{folder}: {error}")
    return skills, problems


def _skill_file(folder: Path) -> Path | None:
    """Windows does not tell `skill.md` from `SKILL.md`."""
    return next((p for p in sorted(folder.iterdir()) if p.name.upper() == "SKILL.MD"), None)


def _skill(folder: Path) -> Skill:
    if (file := _skill_file(folder)) is None:
        raise ToolError("It has no file named SKILL.md.")
    top = _parts(file)[0]
    try:
        fields = yaml.load(top, yaml.BaseLoader)  # this loader makes only text, lists and dicts
    except (yaml.YAMLError, RecursionError) as error:
        raise ToolError(f"{file.name} is not valid YAML. {_remedy(top, error)}") from None
    for field, most in _MAX_CHARS.items():
        value = fields.get(field) if isinstance(fields, dict) else None
        if not (isinstance(value, str) and 0 < len(value.strip()) <= most and _is_text(value)):
            raise ToolError(f"{file.name} needs a `{field}:` with 1 to {most} characters of text.")
    return Skill(fields["name"].strip(), " ".join(fields["description"].split()), file)


def _remedy(top: str, error: Exception) -> str:
    if unseen := re.search("[\0-\x08\x0b-\x1f\x7f-\xa0]", top):
        line = top.count("\n", 0, unseen.start()) + 1
        return f"Line {line} has the invisible character U+{ord(unseen[0]):04X}. Replace it."
    mark = getattr(error, "problem_mark", None)
    where = f"Line {mark.line + 1}: indent" if mark else "Indent"
    return f"{where} with spaces, and put a value that has a colon in quotes."


def _parts(file: Path) -> tuple[str, str]:
    """The YAML at the top of a SKILL.md, and the rest."""
    if parts := _FRONT_MATTER.match(_text(_bytes(file.parent, file.name), file.name)):
        return parts[1], parts[2]
    raise ToolError(f"{file.name} must begin with a name and a description between two --- lines.")


def _inside(folder: Path, path: str) -> Path:
    """The file, if it lies in the folder once all links are followed, and is not hidden."""
    with suppress(OSError, RuntimeError, ValueError):
        asked = Path(os.path.normpath(folder / path)).relative_to(folder)
        file = (folder / asked).resolve(strict=True)
        parts = (*asked.parts, *file.relative_to(folder).parts)
        if file.is_file() and not any(part.startswith(".") for part in parts):
            return file
    raise ToolError(f"There is no file {path!r} inside the skill's folder.")


def _bytes(folder: Path, path: str) -> bytes:
    try:
        with _inside(folder, path).open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise ToolError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > _MAX_BYTES:
        raise ToolError(f"{path} is larger than 1 MB. Split it into several files.")
    return data


def _text(data: bytes, path: str) -> str:
    with suppress(UnicodeError):
        text = data.decode(json.detect_encoding(data))  # any of the encodings of Unicode
        if _is_text(text):
            return re.sub("\r\n?", "\n", text)
    raise ToolError(f"{path} is not text in UTF-8 or UTF-16. Save it as UTF-8.")


def _is_text(text: str) -> bool:
    return not re.search("[\0\ud800-\udfff]", text)
