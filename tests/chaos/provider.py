"""The model of a round. A turn's input is its script, and no two replies are alike."""

import asyncio
import itertools
import json
import random
from collections import Counter, defaultdict
from dataclasses import replace

from agentturn.events import TextDelta
from agentturn.models.base import ModelError
from agentturn.testing import call, reply
from tests.chaos.bank_cast import DEPLOYS

RESTORES = ("journal", "claim", "Temporal")


def script(name, rng, more=(), *, child=False):
    """What each of a turn's replies calls. A nested script is a child turn's."""
    tools = ["pay", "pay", "look", "look", "ship", *more] + ([] if child else ["helper"])
    steps = [rng.choices(tools, k=rng.choice([1, 1, 2, 3])) for _ in range(rng.randint(1, 2))]
    for step, calls in enumerate(steps):
        for index, tool in enumerate(calls):
            if tool == "helper":
                calls[index] = script(f"{name}.{step}.{index}", rng, more, child=True)
    return {"name": name, "steps": steps}


TRAPS = {
    "fatal": {"steps": [["fatal pay"]], "cut": True},
    "deadly": {"steps": [["crash"]]},
    "hung": {"steps": [["hang"] * 20, ["look"]]},
    "blocking": {"steps": [["block"]]},
    "late": {"steps": [["pay_late"], ["linger"]], "people": "approve"},
    "edited": {"steps": [["pay"]], "people": "edit"},
    "raced": {"steps": [["pay"], ["pay"]], "people": "race"},
    "dropped": {"steps": [["pay"]], "people": "cancel"},
    "signed": {"steps": [["wire"]], "people": "one", "steers_at": 1, "shop": True},
    "undone": {"steps": [["book", "book"], ["pay"]], "people": "cancel", "shop": True},
    "reminded": {"steps": [["transfer_to_accounts"], ["refund", "fatal remind"]], "resets": True},
    "mailed": {"steps": [["fatal mail"]], "change": None},
    "stale": {"steps": [["wire"]], "change": "stale"},
    **{change: {"steps": [["transfer"]], "change": change} for change in DEPLOYS},
    "behind": {"steps": [["transfer", "transfer"]], "change": "behind"},
    "unattended": {"steps": [["rush"]], "change": "unattended"},
    **{change: {"steps": [["transfer"]], "change": change} for change in RESTORES},
}
"""Scripts that put one fault where chance would seldom put it."""


def label(text):
    """The script and step that a reply's text belongs to."""
    return text.partition("#")[0]


class Provider:
    def __init__(self, seed):
        self._seed = seed
        self._serials = itertools.count()
        self.asked = defaultdict(list)  # by label, when each attempt that asked had begun
        self.shown = defaultdict(set)  # by label, the replies that later requests carried
        self.notes = defaultdict(list)  # by script, the steered messages in its fullest request
        self.scopes = defaultdict(set)  # by script, the scopes of all scripts in its requests
        self.offered = defaultdict(set)  # by label, the tools of each request
        self.follow_ups = defaultdict(list)  # by script, those in its latest request
        self.faults = Counter()
        self.deploys = []

    async def answer(self, request):
        said = {n: m.text for n, m in enumerate(request.messages) if m.role == "user"}
        scripts = {n: json.loads(text) for n, text in said.items() if text.startswith("{")}
        start, wanted = max(scripts.items())
        notes = [text for text in said.values() if text.startswith(f"Note {wanted['name']}-")]
        self.notes[wanted["name"]] = max(self.notes[wanted["name"]], notes, key=len)
        self.scopes[wanted["name"]] |= {other.get("scope", "") for other in scripts.values()}
        earlier = [m.text for m in request.messages[start:] if m.role == "assistant"]
        for text in earlier:
            self.shown[label(text)].add(text)
        name = f"{wanted['name']}/{len(earlier)}"
        self.offered[name].add(tuple(tool.name for tool in request.tools))
        self.follow_ups[wanted["name"]] = [t for t in said.values() if t.startswith("[A follow-up")]
        self.asked[name].append(float(request.instructions))
        rng = random.Random(f"{self._seed} {name} {len(self.asked[name])}")
        fate = "stream cut" if wanted.get("cut") and len(self.asked[name]) == 1 else None
        [fate] = [fate] if fate else rng.choices([None, "model error", "stream cut"], [8, 1, 1])
        if fate:
            self.faults[fate] += 1
        if fate == "model error":
            return ModelError("Overloaded.", retryable=True, retry_after=rng.choice([None, 0.2]))

        ref = f"{name}#{next(self._serials)}"
        words = [ref, *(f" word{n}" for n in range(rng.randint(3, 8)))]
        for word in words:
            if request.on_delta:
                request.on_delta(TextDelta(text=word))
            await asyncio.sleep(0.03)
        if fate:
            return ModelError("The stream broke.", retryable=True)
        [tools] = wanted["steps"][len(earlier) : len(earlier) + 1] or [[]]
        calls = [self._call(request, tool, f"{ref}-{n}") for n, tool in enumerate(tools)]
        whole = reply("".join(words), calls=calls)
        return replace(whole, chunks=[])  # they have been sent

    def _call(self, request, tool, ref):
        ref = ref.replace("/", "_")
        match tool:
            case dict():
                return call("helper", input=json.dumps(tool))
            case "pay" | "fatal pay":
                return call("pay", ref=ref, amount=100, fatal=tool != "pay")
            case "mail" | "fatal mail" | "remind" | "fatal remind":
                return call(tool.removeprefix("fatal "), ref=ref, fatal="fatal" in tool)
            case "transfer_to_accounts" | "transfer_to_staff":
                return call(tool)
            case "pay_late" | "wire" | "rush" | "refund":
                return call(tool, ref=ref, amount=100)
            case "transfer":
                [name] = {offered.name for offered in request.tools} & {"transfer", "remit"}
                return call(name, ref=ref, amount=100, batch=len(self.deploys))
        return call(tool, ref=ref)
