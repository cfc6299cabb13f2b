"""Follows docs/tutorial.md as a reader would: its files, its commands and its clicks."""

import re
import shlex
import signal

from playwright.async_api import expect

from tests.support.pages import card_of, press
from tests.support.site import ROOT

_STEP = re.compile(
    r'^```(?P<kind>\w+)(?: title="(?P<file>.+?)")?\n(?P<body>.*?)^```|^<!-- (?P<act>[^\n]+) -->',
    re.DOTALL | re.MULTILINE,
)
# For each service: the options that keep it off the default ports, and what it says when it is up.
_SERVICES = {
    "server": (("--port", "0", "--ui-port", "0"), r"export TEMPORAL_ADDRESS=(\S+)\n"),
    "worker": ((), "(worker ready)"),
    "console": (("--port", "0"), r"Console +(\S+)\n"),
}


class Reader:
    def __init__(self, shell, programs, page):
        self._shell, self._programs, self._page = shell, programs, page
        self._services, self._request_id, self._asked = {}, None, None

    async def follow(self):
        for step in _STEP.finditer((ROOT / "docs" / "tutorial.md").read_text()):
            if step["act"]:
                await self._act(step["act"])
            elif step["kind"] == "python":
                (self._shell.directory / step["file"]).write_text(step["body"])
            elif step["kind"] == "diff":
                self._edit(self._shell.directory / step["file"], *step["body"].splitlines())
            elif step["kind"] == "console":
                for command in re.split(r"(?m)^\$ ", step["body"])[1:]:
                    await self._type(*command.splitlines())
        for service in reversed(self._services.values()):
            service.process.terminate()
            assert await service.ended() == 0

    def _edit(self, file, removed, added):
        assert removed[1:] in file.read_text()
        file.write_text(file.read_text().replace(removed[1:], added[1:]))

    async def _type(self, command, *shown):
        name, *words = shlex.split(command.replace("REQUEST", str(self._request_id)))
        if name == "cat":
            assert (self._shell.directory / words[0]).read_text().splitlines() == list(shown)
        elif words[0] in _SERVICES:
            await self._start(*words)
        else:
            done = await self._shell.run(*words, program=(self._programs / name,))
            said = done.out + done.err
            assert [line for line in shown if line not in said] == [], f"{command}\n{said}"
            failing = {"replay": 1, "check": 1}.get(words[0], 3 * ("--no-ask" in words))
            assert done.code == failing, f"{command}\n{said}"
            if words[0] == "inbox":
                self._request_id = done.out.split()[0]
            if asked := re.search("Approval: (.*)", said):
                self._asked = asked[1]

    async def _start(self, service, *words):
        if running := self._services.pop(service, None):
            running.process.send_signal(signal.SIGINT)
            assert await running.ended() == 0
        options, ready = _SERVICES[service]
        program = (self._programs / "agentturn",)
        started = await self._shell.start(service, *words, *options, program=program)
        self._services[service], said = started, (await started.expect(ready))[1]
        if service == "server":
            self._shell.env["TEMPORAL_ADDRESS"] = said
        elif service == "console":
            await self._page.goto(said)

    async def _act(self, what):
        if what == "kill the worker":
            worker = self._services.pop("worker")
            worker.process.send_signal(signal.SIGQUIT)
            assert await worker.ended() == -signal.SIGQUIT
            return
        card = card_of(self._page, self._asked).first
        button = what.removeprefix("press ")
        await press(card, button)
        if button == "Reject":  # the first press opens a form for the reason
            await press(card, button)
        outcome = {"Approve": "Approved|Replaced|worker", "Reject": "Rejected"}[button]
        await expect(card).to_contain_text(re.compile(outcome))
