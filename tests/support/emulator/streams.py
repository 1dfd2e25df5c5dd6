"""Finding missing waits. Work is done at once, but counts as running until the host has waited."""

import numpy as np

POISON = 0xA5  # as an int32 or int64 a wild index, and as a float no sum


class DeviceFault(Exception):
    """What a GPU would refuse, or get wrong without saying so."""


class Queue:
    """One stream's work, numbered from 1."""

    def __init__(self, ptr, non_blocking=False):
        self.ptr, self.non_blocking = ptr, non_blocking
        self.n_queued = self.n_finished = 0
        self.awaited = {}  # by other queue: the work of its own that this one was told to wait for
        self._on_finishing = []

    def add(self, on_finishing=None):
        self.n_queued += 1
        if on_finishing:
            self._on_finishing.append((self.n_queued, on_finishing))
        return self.n_queued

    def finish(self, until=None):
        self.n_finished = max(self.n_finished, self.n_queued if until is None else until)
        while self._on_finishing and self._on_finishing[0][0] <= self.n_finished:
            self._on_finishing.pop(0)[1]()
        if until is None:
            while self.awaited:
                Queue.finish(*self.awaited.popitem())

    def follows(self, other, number):
        """CUDA orders the default stream with the blocking ones, but not those with each other."""
        is_implied = 0 in (self.ptr, other.ptr) and not (self.non_blocking or other.non_blocking)
        is_awaited = number <= max(other.n_finished, self.awaited.get(other, 0))
        return other is self or is_implied or is_awaited

    def send_from_pinned(self, source):
        sent = source.copy()

        def check():
            if not np.array_equal(source, sent):
                raise DeviceFault("pinned memory was written without a wait for the copy from it")

        self.add(check)

    def receive_in_pinned(self, target):
        """Until the wait, the host finds poison there."""
        received, target[:] = target.copy(), POISON
        self.add(lambda: np.copyto(target, received))


class Uses:
    """Each stream's last read and last write of one allocation."""

    def __init__(self):
        self._reads, self._writes = {}, {}

    def add(self, queue, work, writes):
        for other, number in [*self._writes.items(), *(self._reads.items() if writes else ())]:
            if not queue.follows(other, number):
                raise DeviceFault(f"{work} uses memory without a wait for another stream")
        (self._writes if writes else self._reads)[queue] = queue.add()
