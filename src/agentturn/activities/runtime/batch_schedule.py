"""When a worker's streams write: all at the same moments, so that they share a commit."""

import math
from collections import OrderedDict

# By the most streams that each is for. Every write costs CPU here and in the stream's viewers.
_BATCH_SECONDS = {5: 0.01, 50: 0.05, 75: 0.1, math.inf: 0.2}
_QUIET_SECONDS = 1


class BatchSchedule:
    """The more streams are writing, the longer each gathers its events before it writes.

    A stream that has gone quiet, such as a slow tool's, does not count.
    """

    def __init__(self) -> None:
        self._wrote_at: OrderedDict[object, float] = OrderedDict()  # oldest first

    def note_write(self, stream: object, now: float) -> None:
        self._wrote_at[stream] = now
        self._wrote_at.move_to_end(stream)

    def forget(self, stream: object) -> None:
        self._wrote_at.pop(stream, None)

    def next_batch(self, now: float, not_within: float = 0) -> float:
        while next(iter(self._wrote_at.values()), now) < now - _QUIET_SECONDS:
            self._wrote_at.popitem(last=False)
        seconds = next(each for most, each in _BATCH_SECONDS.items() if len(self._wrote_at) <= most)
        return math.ceil((now + not_within) / seconds) * seconds
