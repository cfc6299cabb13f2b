"""The work that every contender does. Peers import this too, so it needs no other package."""

import base64
import hashlib
from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    title: str
    steps: int
    size: int
    turns: int = 1
    at_once: int = 1


WORKLOADS = {
    "short": Workload("3 steps of 1 KB, 20 turns one by one", 3, 1024, turns=20),
    "burst": Workload("3 steps of 1 KB, 100 turns, 25 at a time", 3, 1024, turns=100, at_once=25),
    "long": Workload("100 steps of 4 KB", 100, 4096),
    "huge": Workload("500 steps of 4 KB", 500, 4096),
}
WARM_UP = Workload("Untimed: imports, connections and caches", 3, 1024, turns=4, at_once=2)

INSTRUCTIONS = "Read the pages that the user asks for, one at a time."
MAX_MODEL_CALLS = 1000


@dataclass(frozen=True)
class Task:
    """One turn: the model asks for `steps` pages of `size` bytes, then answers."""

    steps: int
    size: int
    book: str

    @property
    def prompt(self) -> str:
        return f"{self.steps} {self.size} {self.book}"

    @classmethod
    def from_prompt(cls, prompt: str) -> "Task":
        steps, size, book = prompt.split()
        return cls(int(steps), int(size), book)


@dataclass(frozen=True)
class Pace:
    """How the paced model replies: seconds until its first token, and then the answer's tokens."""

    first_token: float = 1
    tokens: int = 200
    per_second: float = 50

    @property
    def prompt(self) -> str:
        return f"{self.first_token} {self.tokens} {self.per_second}"

    @classmethod
    def from_prompt(cls, prompt: str) -> "Pace":
        first_token, tokens, per_second = prompt.split()
        return cls(float(first_token), int(tokens), float(per_second))


HOLD = "Wait until you are released."


def summary(pages: int, total: int) -> str:
    return f"Read {pages} pages, {total} bytes."


async def read_page(page: str, size: int) -> str:
    """Read a page."""
    # Random base64: no two pages are alike, and compression saves a quarter at most.
    return base64.b64encode(hashlib.shake_128(page.encode()).digest(size)).decode()[:size]
