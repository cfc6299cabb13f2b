"""MkDocs hooks. They add the repository's top pages and the reference, and make the menu."""

import posixpath
import re
from importlib import import_module
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from typer import Context
from typer.cli import get_docs_for_click
from typer.main import get_command

from agentturn.cli.commands import app

ROOT = Path(__file__).parent.parent
TOP_PAGES = {"README.md": "index.md"} | {name: name for name in ("CHANGELOG.md", "CONTRIBUTING.md")}
COMMANDS = "reference/commands.md"
_LINK = re.compile(r"\[((?:[^][]|\[[^]]*\])+)\]\((?!\w+:|#)([^)#]+)(#[^)]*)?\)")


def public_modules() -> list[str]:
    """Those in the table of docs/reference.md."""
    return re.findall(r"^\| `(agentturn[\w.]*)`", (ROOT / "docs/reference.md").read_text(), re.M)


def on_config(config: MkDocsConfig) -> None:
    """The menu is the README's table of the manual."""
    manual = (ROOT / "README.md").read_text().partition("## Manual")[2]
    sections = [
        {title: [{text: _site_path(path)} for text, path, _ in links]}
        for title, row in re.findall(r"^\| (.+?) \|(.*)", manual, re.M)
        if (links := _LINK.findall(row))
    ]
    reference = [{name: f"reference/{name}.md"} for name in public_modules()]
    config.nav = [{"Home": "index.md"}, *sections, {"API": [*reference, {"Commands": COMMANDS}]}]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = {page: (ROOT / name).read_text() for name, page in TOP_PAGES.items()}
    pages |= {f"reference/{name}.md": _reference_of(name) for name in public_modules()}
    command = get_command(app)
    pages[COMMANDS] = get_docs_for_click(obj=command, ctx=Context(command), name="agentturn")
    for path, content in pages.items():
        files.append(File.generated(config, path, content=content))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Links are written for the repository. One to a source file becomes plain text in the site."""
    source = page.file.src_uri
    if source.startswith("reference/"):
        return markdown
    folder = "" if source in TOP_PAGES.values() else "docs"

    def for_the_site(link: re.Match[str]) -> str:
        path = posixpath.normpath(posixpath.join(folder, link[2]))
        if not (ROOT / path).exists():
            raise PluginError(f"{source} links to {link[2]}, which does not exist.")
        is_page = path in TOP_PAGES or path.startswith("docs/")
        return f"[{link[1]}]({_site_path(path)}{link[3] or ''})" if is_page else link[1]

    parts = re.split(r"(?ms)(^```.*?^```)", markdown)
    parts[::2] = [_LINK.sub(for_the_site, prose) for prose in parts[::2]]
    return "".join(parts)


def _site_path(path: str) -> str:
    return TOP_PAGES.get(path) or path.removeprefix("docs/")


def _reference_of(name: str) -> str:
    module = import_module(name)
    entries = [f"::: {name}.{member}" for member in sorted(module.__all__, key=str.lower)]
    summary = (module.__doc__ or "").partition("\n")[0]
    return "\n\n".join([f"# {name}", summary, *entries])
