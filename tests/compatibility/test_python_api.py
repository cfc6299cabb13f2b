"""Griffe compares the public names with the last release's. A break must be in the changelog."""

import re
from importlib import import_module

import griffe

from tests.compatibility.releases import RELEASES, extract
from tests.support.site import ROOT

MODULES = (
    "a2a connection console events mcp models notify otel replay teams terminal testing toolsets "
    "worker"
)
MADE_BY_THE_RUNTIME = {
    "DeliveryContext",
    "SyncTurnHandle",
    "TeamRun",
    "ToolContext",
    "TurnContext",
    "TurnHandle",
}


def public_api(source):
    """The package, with only what the public modules export marked as public, and those objects."""
    package = griffe.load("agentturn", search_paths=[source], allow_inspection=False)
    # The top level has no `__all__`. It exports what its stub imports from the package.
    package.exports = [k for k, path in package.imports.items() if path.startswith("agentturn.")]
    modules = [package[name] for name in MODULES.split() if name in package.members]
    exported = {}
    for module in (package, *modules):
        for name, member in module.members.items():
            member.public = name in module.exports or any(member is each for each in modules)
        exported |= {module[name].path: module[name] for name in module.exports}
    for member in exported.values():
        if member.name in MADE_BY_THE_RUNTIME and "__init__" in member.members:
            member.final_target["__init__"].public = False
    return package, exported


def is_harmless(breakage, public_names):
    """Griffe compares values and bases as text, which changes with a private name or a move."""
    if breakage.kind is griffe.BreakageKind.CLASS_REMOVED_BASE:
        [base] = breakage.old_value
        name = base.canonical_name
        is_private = base.canonical_path.startswith("agentturn.") and name not in public_names
        return is_private or name in (kept.name for kept in breakage.obj.mro())
    return breakage.kind is griffe.BreakageKind.ATTRIBUTE_CHANGED_VALUE


def breaks(before, after):
    """The kind of each break, under the name that the changelog must have in backquotes."""
    (old, exported), (new, _) = public_api(before), public_api(after)
    public_names, found = {member.name for member in exported.values()}, {}
    for each in griffe.find_breaking_changes(old, new):
        if is_harmless(each, public_names):
            continue
        owner = each.obj.parent if each.obj.name == "__init__" else each.obj
        name = owner.name if owner.parent.is_module else f"{owner.parent.name}.{owner.name}"
        values = (each.old_value, each.new_value)
        if parameter := next((v for v in values if isinstance(v, griffe.Parameter)), None):
            name += f"({parameter.name}=)"
        found[name] = each.kind.value
    return found


def unannounced(found, changelog):
    newest = changelog.split("\n## ")[1]
    named = re.findall(r"`([^`]+)`", newest.partition("\n### What to change")[2])
    return {name: kind for name, kind in found.items() if name not in named}


def test_the_changelog_names_each_break_since_the_last_release(tmp_path):
    extract(RELEASES[-1], tmp_path, "src")

    found = breaks(tmp_path / "src", ROOT / "src")

    assert unannounced(found, (ROOT / "CHANGELOG.md").read_text()) == {}, (
        "Undo these, or name each in backquotes under 'What to change' in CHANGELOG.md."
    )


def test_griffe_sees_every_name_that_a_program_can_import():
    modules = ["agentturn", *(f"agentturn.{name}" for name in MODULES.split())]
    names = {f"{module}.{name}" for module in modules for name in import_module(module).__all__}

    _, exported = public_api(ROOT / "src")

    unknown = griffe.Kind.ALIAS  # the kind of a name whose definition was not found
    assert {path for path, member in exported.items() if member.kind is not unknown} == names


def test_a_break_is_noticed_and_a_move_is_not(tmp_path):
    def package(name, module, code):
        (folder := tmp_path / name / "agentturn").mkdir(parents=True)
        (folder / "__init__.py").write_text(f"from agentturn.{module} import Turn")
        (folder / f"{module}.py").write_text(code)
        return folder.parent

    method = "\n    def {}(self, {}): ...".format
    before = "def helper(): ...\nclass Turn:" + method("wait", "a, b") + method("stop", "")
    found = breaks(
        package("before", "old", before),
        package("after", "new", "class Turn:" + method("wait", "a")),
    )
    changelog = (
        "\n## 2.0.0\n`Turn.stop`\n### What to change\n`Turn.wait(b=)`\n## Older\n`Turn.stop`"
    )

    assert set(found) == {"Turn.wait(b=)", "Turn.stop"}
    assert set(unannounced(found, changelog)) == {"Turn.stop"}
