"""The coding assistant's tools. The file tools stay inside a root folder. `bash` does not."""

import asyncio
import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from agentturn import Ask, Depends, ToolContext, ToolError, tool

MAX_OUTPUT = 30_000
MAX_FILE_BYTES = 5_000_000
INHERITED = ("PATH", "HOME", "LANG", "TMPDIR", "USER")  # the worker's keys are not among them


def root_folder(ctx: ToolContext) -> Path:
    """`CODING_ROOT`, or the folder inside it that the turn's metadata names as `root`."""
    base = Path(os.environ.get("CODING_ROOT") or "workspace").expanduser().resolve()
    root = inside(base, str(ctx.metadata.get("root", ".")))
    root.mkdir(parents=True, exist_ok=True)
    return root


Root = Annotated[Path, Depends(root_folder)]


def inside(root: Path, path: str) -> Path:
    found = (root / path).resolve()
    # At a symlink loop `resolve` gives up, and leaves the links after it unresolved.
    if not found.is_relative_to(root) or found.resolve() != found:
        raise ToolError(f"{path} is outside the root folder.")
    return found


def text_of(root: Path, path: str) -> str:
    if not (file := inside(root, path)).is_file():
        raise ToolError(f"{path} is not a file. Use glob to see what there is.")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise ToolError(f"{path} is larger than {MAX_FILE_BYTES:,} bytes. Use grep or bash.")
    try:
        return file.read_bytes().decode()
    except UnicodeDecodeError:
        raise ToolError(f"{path} is not UTF-8 text. Use bash.") from None


def bounded(text: str) -> str:
    """The start and the end, where a command's errors tend to be."""
    half = MAX_OUTPUT // 2
    return text if len(text) <= MAX_OUTPUT else f"{text[:half]}\n[output cut]\n{text[-half:]}"


async def execute(ctx: ToolContext, root: Path, seconds: float, *command: str) -> tuple[str, str]:
    """A program's output, and how it ended. Its process group does not outlive it."""
    process = await asyncio.create_subprocess_exec(
        *command,
        cwd=root,
        env={name: os.environ[name] for name in INHERITED if name in os.environ},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,
    )
    output, clock = bytearray(), asyncio.get_running_loop().time

    async def collect() -> None:
        while process.stdout and (chunk := await process.stdout.read(65536)):
            output.extend(chunk)
            del output[2 * MAX_OUTPUT : -2 * MAX_OUTPUT - 1]

    reading, deadline = asyncio.create_task(collect()), clock() + seconds
    try:
        while process.returncode is None and clock() < deadline and not ctx.cancelled:
            await asyncio.sleep(0.02)
        stopped = "cancelled" if ctx.cancelled else f"killed after {seconds:g} seconds"
        ending = stopped if process.returncode is None else f"exit code {process.returncode}"
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(TimeoutError):  # a daemon that left the group may hold the pipe open
            await asyncio.wait_for(reading, 2)
    return bounded(output.decode(errors="replace")), ending


@tool(approval=Ask("Run this command? It is not confined to the root folder.", role="developer"))
async def bash(
    ctx: ToolContext, root: Root, command: str, seconds: Annotated[float, Field(gt=0, le=540)] = 120
) -> str:
    """Run a command in the root folder, in a new shell, for `seconds` at most."""
    output, ending = await execute(ctx, root, seconds, "bash", "-c", command)
    return f"{output}\n[{ending}]".lstrip("\n")


@tool(read_only=True)
def read(root: Root, path: str, first_line: Annotated[int, Field(ge=1)] = 1) -> str:
    """Read a text file, with line numbers. A long one comes a part at a time."""
    lines, shown = text_of(root, path).removesuffix("\n").split("\n"), ""
    for number, line in enumerate(lines[first_line - 1 :], first_line):
        if shown and len(shown) + len(line) > MAX_OUTPUT:
            return f"{shown}[go on with first_line={number}]"
        shown += f"{number}\t{bounded(line)}\n"
    return shown or f"{path} ends at line {len(lines)}."


@tool(idempotent=True)
def write(root: Root, path: str, content: str) -> str:
    """Create or replace a file, and any folders above it."""
    if (file := inside(root, path)).exists() and not file.is_file():
        raise ToolError(f"{path} exists, and is not a file.")
    if ".git" in map(str.lower, file.relative_to(root).parts):  # its hooks would run unapproved
        raise ToolError(f"{path} belongs to git. Use bash to change it.")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode())
    return f"Wrote {path}."


@tool
def edit(root: Root, path: str, old: Annotated[str, Field(min_length=1)], new: str) -> str:
    """Replace `old`, which must occur exactly once in the file, with `new`."""
    text = text_of(root, path)
    if text.count("\r\n") == text.count("\n") > 0:
        old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
    if (count := text.count(old)) != 1:
        raise ToolError(f"`old` occurs {count} times in {path}. Quote a passage that occurs once.")
    write(root, path, text.replace(old, new))
    return f"Edited {path}."


@tool(read_only=True)
def glob(root: Root, pattern: Annotated[str, Field(min_length=1)]) -> str:
    """List the paths that match a pattern, such as **/*.py."""
    if pattern.startswith("/") or ".." in Path(pattern).parts:
        raise ToolError(f"{pattern} is outside the root folder. Give a relative pattern.")
    found = (p for p in root.glob(pattern) if Path(os.path.realpath(p)).is_relative_to(root))
    return bounded("\n".join(sorted(str(p.relative_to(root)) for p in found))) or "No matches."


@tool(read_only=True)
async def grep(ctx: ToolContext, root: Root, pattern: str, path: str = ".") -> str:
    """Find the lines that match an extended regular expression, in a file or under a folder."""
    # A process, because a slow pattern in `re` would stall the worker. -r follows no symlinks.
    options = ("-rnHIE", "--devices=skip", "--exclude-dir=.git", "-e", pattern)
    where = f"./{inside(root, path).relative_to(root)}".removesuffix("/.")
    output, ending = await execute(ctx, root, 30, "grep", *options, "--", where)
    if ending not in ("exit code 0", "exit code 1"):
        raise ToolError(f"{output}[{ending}]")
    return output or "No matches."


class Item(BaseModel):
    task: str
    status: Literal["pending", "doing", "done"] = "pending"


@tool(idempotent=True, ephemeral=1)
def todo(ctx: ToolContext, items: list[Item] | None = None) -> str:
    """Replace your to-do list with `items`. Without them, read it."""
    if items is not None:
        ctx.state["todo"] = [f"[{item.status}] {item.task}" for item in items]
    return "\n".join(ctx.state.get("todo", ())) or "The list is empty."
