"""The id under which a front end knows a request.

It carries the cursor that the next run goes on from, so the server keeps nothing between runs.
"""

import re
from typing import NamedTuple, Self


class Place(NamedTuple):
    request_id: str
    cursor: int

    def __str__(self) -> str:
        return f"{self.request_id}@{self.cursor}"

    @classmethod
    def parse(cls, text: str) -> Self | None:
        found = re.fullmatch(r"([!-~]{1,255})@([0-9]{1,18})", text)
        return cls(found[1], int(found[2])) if found else None
