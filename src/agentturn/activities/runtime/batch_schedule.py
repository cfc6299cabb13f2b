"""When a worker's streams write: all at the same moments, so that they share a commit."""

import math
from collections import OrderedDict

_BATCH_SECONDS = (0.01, 0.05, 0.1, 0.2)
_WRITES_PER_SECOND = 500  # of all of a worker's streams. Each costs CPU here and in its viewers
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
        needed = len(self._wrote_at) / _WRITES_PER_SECOND
        seconds = next((each for each in _BATCH_SECONDS if each >= needed), _BATCH_SECONDS[-1])
        return math.ceil((now + not_within) / seconds) * seconds
