"""A turn whose calls wait through deploys, resets and restores. Its trap brings one about."""

import asyncio
import time

from tests.chaos.bank_cast import DEPLOYS
from tests.chaos.cast import read_ledger
from tests.chaos.provider import RESTORES
from tests.chaos.shop_visit import STARTER
from tests.chaos.visit import Sent, Visit
from tests.support.site import until


class BankVisit(Visit):
    agent = "banker"

    def __init__(self, operator, *arguments, **options):
        super().__init__(*arguments, **options)
        self._operator, self.is_polled = operator, True
        self._change = self.script.get("change")
        self._options = self._options | {"started_by": STARTER}

    async def _begin(self):
        if self._change not in RESTORES:
            await super()._begin()
            return
        change, self._change = self._change, None
        async with self._operator.cluster.busy:  # a deploy would supersede its card
            await super()._begin()
            if card := await self._card():
                await self._restore_during_the_call(card, change)

    async def _prelude(self):
        change, self._change = self._change, None
        if not (change and (card := await self._card())):
            return
        if change in DEPLOYS:
            await self._operator.deploy(change)
            await self._decide(card, "ann", "approve")
        elif change == "wait":  # others' deploys come meanwhile
            await asyncio.sleep(self._rng.uniform(0, 20))
        elif change == "reset":
            await self._reset_anywhere(card)
        elif change == "behind":
            await self._deny_a_call_that_waits_behind(card)
        elif change == "unattended":
            await self._approve_while_no_worker_runs(card)
        elif change == "stale":
            await self._approve_a_card_from_before_a_reset(card)

    async def _card(self, other_than=None):
        """The next request, unless the turn ends first, or a fault has kept the other one open."""
        give_up_at = time.monotonic() + 120
        while (cards := await self._cards()) is not None and time.monotonic() < give_up_at:
            if new := [card for card in cards if card != other_than]:
                return new[0]
            await asyncio.sleep(0.6)
        return None

    async def _deny_a_call_that_waits_behind(self, first):
        if second := await self._card(other_than=first):
            await self._decide(second, "ann", "approve")
            await self._operator.deploy("deny")
            await self._decide(first, "ann", "reject")

    async def _approve_while_no_worker_runs(self, card):
        expiry, cluster = card.expires_at.timestamp(), self._operator.cluster
        sent = Sent(card, "ann", "approve", {}, time.time(), [], time.time())
        async with cluster.busy, cluster.without_workers():
            self.sent.append(sent)
            await self._signal(sent, "in time")
            self.approved_in_time = [sent.ref] if time.time() < expiry else []
            await asyncio.sleep(expiry + 1 - time.time())

    async def _reset_anywhere(self, card):
        await self._answer_once(card)
        await asyncio.sleep(self._rng.uniform(0, 1))
        self.rewind("reset")
        history, reapply = await self._operator.history(self.turn_id), self._rng.random() < 0.5
        await self._operator.reset(self.turn_id, history, self._rng.choice, reapply=reapply)

    async def _approve_a_card_from_before_a_reset(self, card):
        history = await self._operator.history(self.turn_id)
        await self._decide(card, "ann", "approve", arguments={"amount": 40})
        small = await self._card(other_than=card)
        self.rewind("reset")
        is_reset = await self._operator.reset(self.turn_id, history, max, reapply=False)
        if is_reset and small and (again := await self._card(other_than=small)):
            await self._decide(again, "ann", "approve", arguments={"amount": 9000})
            await self._decide(small, "bob", "approve")
            await asyncio.sleep(2)

    async def _restore_during_the_call(self, card, change):
        """The backup is from before the approval, or for `claim` from just before the claim."""
        store, operator = "Temporal" if change == "Temporal" else "journal", self._operator
        ref, directory = card.arguments["ref"], self._site.directory
        before, after = (directory / f"{gate}-{ref}" for gate in ("before-claim", "after-paying"))

        async def reaches(gate):
            try:
                await until(lambda: ref in [at["ref"] for at in read_ledger(directory, gate)], 60)
            except TimeoutError:  # another turn's tool may have killed its worker
                self.faults["restore that missed its payment"] += 1

        after.touch()
        if change == "claim":
            before.touch()
            await self._decide(card, "ann", "approve")
            await reaches("before-claim")
            await operator.back_up(store)
            before.unlink()
        else:
            await operator.back_up(store)
            await self._decide(card, "ann", "approve", arguments={"amount": 40})
        await reaches("after-paying")
        await asyncio.sleep(self._rng.uniform(0, 2))
        stop_workers = change != "journal" or self._rng.random() < 0.5
        await operator.restore(store, stop_workers=stop_workers)
        after.unlink()
        await operator.recover()
