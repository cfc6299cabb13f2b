import sys

import pytest

from agentturn import AgentTurnError
from agentturn.worker.discovery import agents_in

HEAD = "from agentturn import Agent\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(name, text=""):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text(text)

    yield write
    for name in [name for name in sys.modules if name.startswith("shop")]:
        del sys.modules[name]


def found(*targets):
    return [f"{agent.name}@{agent.version}" for agent in agents_in(targets)]


def test_versions_keep_the_order_of_their_definition(write):
    lines = ["desk = Agent(name='desk', version='b')", "old = desk"]
    write("shop.py", HEAD + "\n".join([*lines, "desk = Agent(name='desk', version='a')"]))
    assert found("shop.py") == ["desk@b", "desk@a"]


@pytest.mark.parametrize("targets", [["shop"], ["shop/"], ["shop/a.py", "shop.b", "./shop/deep"]])
def test_a_package_gives_each_agent_once_however_it_is_named(write, targets):
    write("shop/__init__.py")
    write("shop/__main__.py", "raise SystemExit")
    write("shop/a.py", HEAD + "a = Agent(name='a')")
    write("shop/b.py", HEAD + "from .a import a as first\nALL = [first, Agent(name='b')]")
    write("shop/deep/__init__.py")
    write("shop/deep/c.py", HEAD + "from shop.a import a\nc = Agent(name='c')")
    assert found(*targets) == ["a@1", "b@1", "c@1"]


@pytest.mark.parametrize("name", ["email.py", "shop v1.2.py", "sub folder/shop-agent.py"])
def test_a_file_may_have_any_name(write, name):
    write(name, "\ufeff" + HEAD + "desk = Agent(name='desk')\r\n")
    assert found(name) == ["desk@1"]


@pytest.mark.parametrize(
    ("text", "target", "said"),
    [
        ("", "shops.py", "There is no file or directory shops.py"),
        ("", "shops", "There is no module shops"),
        ("", "shop.py", "shop.py defines no agent"),
        ("def", "shop.py", r"SyntaxError: .*shop.py, line 1"),
        ("\nimport absent", "shop", "shop.py, line 2: ModuleNotFoundError"),
        (HEAD + "Agent(name='a b')", "shop.py", "line 2: DefinitionError: 'a b' cannot name"),
    ],
)
def test_a_fault_in_the_file_is_named_with_its_line(write, text, target, said):
    write("shop.py", text)
    with pytest.raises(AgentTurnError, match=said):
        found(target)
