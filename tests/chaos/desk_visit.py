"""A conversation of three turns: it is handed on, gets its follow-ups, and a person replies."""

import asyncio
import json
from contextlib import suppress

from agentturn import AgentTurnError
from agentturn.workflow_status import find_status
from tests.chaos.visit import Visit, insist

REPLY = "A person has looked at it."


class DeskVisit(Visit):
    agent = "reception"

    def __init__(self, operator, *arguments, **options):
        super().__init__(*arguments, **options)
        self._operator, self.is_polled = operator, True
        self._conversation = f"desk-{self.turn_id}"
        self._options = self._options | {"conversation_id": self._conversation, "on_busy": "queue"}
        self._resets = self.script.get("resets")
        self._answering = asyncio.Lock()  # held from an answer until its reset
        self._was_reset = None
        self.later = []  # the results of its second and third turn
        self.is_over = False

    async def _poll(self):
        self.is_over = False
        async with asyncio.TaskGroup() as group:
            answering = group.create_task(self._answer_all())
            await super()._poll()
            if not self.rewound:
                self._following = group.create_task(self._go_on())
                await asyncio.wait([self._following])
            async with self._operator.cluster.busy:  # a recovery may open its turns again
                pass
            await self._until_at_rest()
            answering.cancel()
        self.is_over = True

    async def _go_on(self):
        for turn_id in self.result.background:
            if follow_up := (await insist(self._turns.get(turn_id).result)).follow_up:
                await insist(self._turns.get(follow_up).result)
        await self._until_at_rest()  # or a follow-up would join the turn that a person answers
        for number, steps in ((2, [["transfer_to_staff"]]), (3, [])):
            name = f"{self.script['name']}.{number}"
            turn_id = f"{self.turn_id}.{number}"
            script = json.dumps({"name": name, "steps": steps})
            await insist(lambda turn_id=turn_id, script=script: self._start(turn_id, script))
            self.later.append(await insist(self._turns.get(turn_id).result))

    async def _until_at_rest(self):
        while True:
            self.trouble = "Its people were busy with an answer or a reset."
            async with self._answering:
                if not (still_open := await insist(self._open)):
                    return
            self.trouble = f"They waited for {still_open}."
            await asyncio.sleep(0.5)

    async def _open(self):
        """The ids of the conversation's open turns, and of those in the background."""
        turns = (await self._turns.turns(conversation_id=self._conversation)).items
        pending = await self._turns.follow_ups(self._conversation)
        found = [each.turn_id for each in [*(t for t in turns if not t.ended_at), *pending]]
        if self._was_reset:  # the journal has it as ended until a worker takes it up again
            status = await find_status(self._site.temporal, self._was_reset)
            found += [self._was_reset] if status and status.is_open else []
        return found

    async def _answer_all(self):
        """The requests of all but the first turn, which is polled as any other."""
        while True:
            for turn_id in set(await insist(self._open)) - {self.turn_id}:
                with suppress(AgentTurnError):
                    for card in (await self._turns.inbox(root_id=turn_id)).items:
                        async with self._answering:
                            await self._answer_once(card)
                            await self._reset_once(card)
            await asyncio.sleep(1)

    async def _reset_once(self, card):
        if self._resets and card.tool == "refund":
            self._resets = False
            await asyncio.sleep(self._rng.uniform(0, 1))
            history, reapply = await self._operator.history(card.turn_id), self._rng.random() < 0.5
            await self._operator.reset(card.turn_id, history, self._rng.choice, reapply=reapply)
            self._was_reset = card.turn_id

    def _handle_for(self, card):
        return self._turns.get(card.turn_id)

    def _choice(self, request, by):
        if request.kind == "reply":
            return "submit", {"values": {"text": REPLY, "hand_back": True}}
        return super()._choice(request, by)
