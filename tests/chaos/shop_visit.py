"""A customer's turn. It is also steered, needs quorums, and is tried by neighbouring scopes."""

import asyncio
import time
from contextlib import suppress

from agentturn import AgentTurnError
from tests.chaos.visit import Sent, Visit, insist

STARTER = "sam"


class ShopVisit(Visit):
    agent = "teller"

    def __init__(self, site, turn_id, script, options, rng, cancel_at=None, trap=None):
        super().__init__(site, turn_id, script, options, rng, cancel_at, trap)
        shop, customer = f"shop{rng.randrange(2)}", f"customer{rng.randrange(2)}"
        self.scope = script["scope"] = f"{shop}/{customer}"
        self._turns = site.turns.scoped(self.scope)
        self._options = options | {"started_by": STARTER}
        self.handle = self._turns.get(turn_id)
        neighbour = rng.choice([shop[:-1], f"{shop}/customer", f"{self.scope}0", shop.upper()])
        self._neighbour = site.turns.scoped(neighbour).get(turn_id)
        self._steers_at = script.get("steers_at") or rng.choice([None, rng.randint(1, 25)])

    def _on_event(self, event):
        super()._on_event(event)
        if event.cursor == self._steers_at:
            self._people.create_task(self._steer())
        if event.type == "request_opened":
            self._people.create_task(self._intrude(event.request))

    async def _steer(self):
        """Each message is sent twice, as by a caller who missed the answer."""
        for number in range(self._rng.randint(1, 3)):
            text, interrupt = f"Note {self.script['name']}-{number}", self._rng.random() < 0.3
            self.is_interrupted |= interrupt
            self.faults["message sent to a running turn"] += 1
            for _ in range(2):
                self.steered.setdefault(text, []).append(await self._send(text, interrupt))

    async def _send(self, text, interrupt):
        options = {"by": STARTER, "interrupt": interrupt, "command_id": text}
        while True:
            outcome = await insist(lambda: self.handle.send(text, **options))
            if outcome.outcome != "queued":
                return outcome.outcome
            await asyncio.sleep(0.5)

    async def _intrude(self, request):
        for name, attempt in {
            "read": self._neighbour.snapshot,
            "reject": lambda: self._neighbour.reject(request, by="neighbour"),
        }.items():
            self.faults["attempt from another scope"] += 1
            with suppress(AgentTurnError):
                outcome = await insist(attempt)
                if getattr(outcome, "outcome", None) != "refused":
                    self.leaks.append(name)

    def _answer(self, request):
        if request.approvals < 2:
            return super()._answer(request)
        rng, is_lone = self._rng, self.script.get("people") == "one"
        for by in (STARTER, "ann", "ANN", "bob", "eva"):
            is_plain = is_lone or (request.kind == "approval" and rng.random() < 0.8)
            action, fields = ("approve", {}) if is_plain else self._choice(request, by)
            sent = Sent(request, by, action, fields, time.time(), [])
            self.sent.append(sent)
            send = self._signal if rng.random() < 0.3 else self._update
            pause = rng.uniform(0, 0.3) + 5 * (is_lone and by in ("bob", "eva"))
            self._people.create_task(self._later(pause, send, sent))
        return None
