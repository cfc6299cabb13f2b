"""One root turn as people meet it: they start it, watch it, and answer it more than once."""

import asyncio
import json
import math
import time
from collections import Counter
from contextlib import aclosing, suppress
from dataclasses import dataclass

from temporalio.service import RPCError, RPCStatusCode

from agentturn import AgentTurnError
from agentturn.contract.requests import actions_of
from agentturn.contract.turn import TERMINAL
from tests.chaos.cast import read_ledger

_CHANGED = ("superseded", "denied", "tool_missing")


@dataclass
class Sent:
    """A decision, and what its sender was told each time."""

    request: object
    by: str
    action: str
    fields: dict
    at: float
    told: list
    left_at: float = math.inf

    @property
    def ref(self):
        return (self.request.arguments or {}).get("ref")

    def approves(self, line):
        """Whether it approves, in time, a card that shows the values of this line of the ledger."""
        if (self.request.kind, self.action) != ("approval", "approve"):
            return False
        shown = self.request.arguments | self.fields.get("arguments", {})
        is_same = all(shown.get(name) == line.get(name) for name in ("ref", "amount", "currency"))
        return is_same and self.left_at < line["at"]


async def insist(attempt):
    """Try again through an outage, as a caller would."""
    while True:
        try:
            return await attempt()
        except RPCError:
            pass
        except AgentTurnError as error:
            if error.code not in ("temporal_unavailable", "journal_unavailable", "no_journal"):
                raise
        await asyncio.sleep(0.5)


class Visit:
    agent, scope = "clerk", ""

    def __init__(self, site, turn_id, script, options, rng, cancel_at=None, trap=None):
        self.turn_id, self.script, self.cancel_at = turn_id, script, cancel_at
        self.trap, self.is_cancelled, self.is_interrupted = trap, False, False
        self._site, self._options, self._rng = site, options, rng
        self._turns, self.handle = site.turns, site.turns.get(turn_id)
        self.seen = []  # (when, event)
        self.sent = []
        self.steered = {}  # by message, what its sender was told
        self.leaks = []  # what another scope could do
        self.faults = Counter()
        self.result = None
        self.trouble = None
        self.is_polled = False  # its people look at its snapshot, and not at its events
        self.rewound = set()  # by a reset, or a restore of a store
        self.is_lost = False  # the restored Temporal never had it
        self.approved_in_time = []  # the calls that were approved just before they expired
        self.has_begun, self.ended_at = False, math.inf
        self._is_started, self._following, self._shown = False, None, []

    async def run(self):
        self.has_begun, self.ended_at, self.result = True, math.inf, None
        try:
            if not self._is_started:
                await self._begin()
            if not self.is_polled:
                await self._follow_until_rewound()
            if self.is_polled:
                await self._prelude()
                await self._poll()
        except Exception as error:
            self.trouble = repr(error)
        finally:
            self.ended_at = time.time()

    async def _begin(self):
        await insist(lambda: self._start(self.turn_id, json.dumps(self.script)))
        self._is_started = True

    def rewind(self, how):
        """Some of what its people saw and did may be about to be undone."""
        self.rewound.add(how)
        self.is_polled = True
        if self._following:
            self._following.cancel()

    async def _follow_until_rewound(self):
        async def follow():
            async with asyncio.TaskGroup() as self._people:
                while not await insist(self._watch):
                    self.faults["viewer reconnected"] += 1
            self.result = await insist(self.handle.result)

        async with asyncio.TaskGroup() as group:
            self._following = group.create_task(follow())

    async def _prelude(self):
        pass

    async def _poll(self):
        while self.result is None and not self.is_lost:
            if (cards := await self._cards()) is None:
                with suppress(TimeoutError, AgentTurnError):  # a restore may open it again
                    self.result = await asyncio.wait_for(self.handle.result(), 10)
            for card in cards or ():
                await self._answer_once(card)
            await asyncio.sleep(1)

    async def _cards(self):
        """The open requests, or None if the turn is over."""
        try:
            now = await self.handle.snapshot()
        except (AgentTurnError, RPCError) as error:
            self.trouble = repr(error)
            self.is_lost = "Temporal" in self.rewound and getattr(error, "code", "") == "not_found"
            return None if self.is_lost else []
        self.trouble = f"it was {now.status}. {now.reason}"
        return None if now.status in TERMINAL else now.pending

    async def _answer_once(self, card):
        """Now and then someone first approves an older card, from a page that is out of date."""
        rng, given = self._rng, [name.lower() for name in card.approved_by + card.approved_earlier]
        by = rng.choice([name for name in ("ann", "bob", "eva") if name not in given])
        if self._shown and rng.random() < 0.3:
            await self._decide(rng.choice(self._shown), by, "approve")
        self._shown += [card] if card.kind == "approval" else []
        action, fields = self._choice(card, by)
        if await self._decide(card, by, action, **fields) == "tool_missing":
            await self._decide(card, by, "reject")

    async def _decide(self, card, by, action, **fields):
        """Returns the code of a refusal."""
        sent = Sent(card, by, action, fields, time.time(), [], time.time())
        self.sent.append(sent)
        try:
            outcome = await getattr(self._handle_for(card), action)(card, by=by, **fields)
        except (AgentTurnError, RPCError):  # it may have counted
            return None
        sent.told.append("counted" if outcome.remaining else outcome.outcome)
        self.faults[f"approval refused as {outcome.code}"] += outcome.code in _CHANGED
        return outcome.code

    def _handle_for(self, card):
        return self.handle

    async def _start(self, turn_id, text):
        try:
            await self._turns.start(self.agent, text, turn_id=turn_id, **self._options)
        except AgentTurnError as error:
            if error.code != "turn_exists":  # an earlier try had got through
                raise

    async def _watch(self):
        """Whether it saw the end. Now and then it drops its connection first."""
        after = self.seen[-1][1].cursor if self.seen else 0
        async with aclosing(self.handle.events(after)) as events:
            async for event in events:
                self.seen.append((time.time(), event))
                self._on_event(event)
                if event.type != "turn_ended" and self._rng.random() < 0.03:
                    return False
        return True

    def _on_event(self, event):
        is_asked = event.type == "request_opened"
        gives_up = is_asked and self.script.get("people") == "cancel"
        if is_asked and not gives_up:
            self._answer(event.request)
        if gives_up or event.cursor == self.cancel_at:
            self.is_cancelled = True
            self.faults["turn cancelled"] += 1
            self._people.create_task(insist(self.handle.cancel))

    def _answer(self, request):
        rng, is_race = self._rng, self.script.get("people") == "race"
        for by in rng.sample(["ann", "bob"], 2 if is_race else rng.randint(1, 2)):
            action, fields = self._choice(request, by)
            sent = Sent(request, by, action, fields, time.time(), [])
            self.sent.append(sent)
            for repeat in range(rng.randint(1, 2)):
                send = self._signal if rng.random() < 0.3 and not is_race else self._update
                self.faults["decision repeated or raced"] += bool(repeat or self._is_second(sent))
                self._people.create_task(self._later(rng.uniform(0, 0.3), send, sent))

    def _is_second(self, sent):
        return any(other.request == sent.request and other is not sent for other in self.sent)

    def _choice(self, request, by):
        if request.kind == "form":
            return "submit", {"values": {"city": f"{by}ville"}}
        if request.kind == "unknown_outcome":
            paid = {line["ref"] for line in read_ledger(self._site.directory)}
            ref = (request.arguments or {}).get("ref")
            is_due = ref and ref not in paid and request.tool != "book"
            is_due = is_due and "approve" in actions_of(request)
            return ("approve", {}) if is_due else ("submit", {"values": {"result": "Done."}})
        edit = {"arguments": {"amount": self._rng.randrange(1, 100)}}
        choices = [("approve", {}), ("approve", edit), ("reject", {})]
        wanted = "approve" if request.arguments.get("fatal") else self.script.get("people")
        return {"approve": choices[0], "edit": choices[1]}.get(wanted) or self._rng.choice(choices)

    async def _later(self, seconds, send, sent):
        await asyncio.sleep(seconds)
        sent.left_at = min(sent.left_at, time.time())
        await insist(lambda: send(sent, f"{sent.by}-{sent.request.request_id}"))

    async def _update(self, sent, command_id):
        decide = getattr(self.handle, sent.action)
        outcome = await decide(sent.request, by=sent.by, command_id=command_id, **sent.fields)
        sent.told.append("counted" if outcome.remaining else outcome.outcome)

    async def _signal(self, sent, command_id):
        """To the root, as any Temporal client could."""
        body = {"request_id": sent.request.request_id, "by": sent.by, "command_id": command_id}
        workflow = self._site.temporal.get_workflow_handle(self.turn_id)
        try:
            await workflow.signal(sent.action, body | sent.fields)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:  # the turn has ended
                raise
