"""What the trees that grow on one table share, and when its memory goes back."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from jtree_kernels.contract import Table
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.runtime.gpu import Gpu
from jtree_kernels.cuda.runtime.memory import Memory, Pool, SlabMemory
from jtree_kernels.cuda.storage import binning
from jtree_kernels.cuda.storage.columns import Columns, as_located, bytes_to_upload, locate_columns
from jtree_kernels.cuda.storage.inspection import find_missing


class DeviceTable:
    """Each part goes to the device when it is first needed, and leaves with this object."""

    def __init__(self, gpu: Gpu, table: Table) -> None:
        self.gpu, self.on_host = gpu, table
        self._memory = Memory(gpu, Pool(gpu, private=True))
        self._lock = threading.Lock()  # a forest's trees start at the same time
        self._users: weakref.WeakSet[Memory] = weakref.WeakSet()
        self._columns: Columns | None = None
        self._codes: Group | None = None
        self._has_missing: bool | None = None
        weakref.finalize(self, self._memory.release).atexit = False

    def new_memory(self) -> SlabMemory:
        memory = SlabMemory(self.gpu, self._memory.pool)
        with self._lock:
            self._users.add(memory)
        return memory

    @contextmanager
    def working(self, memory: Memory) -> Iterator[None]:
        """On failure, memory goes back at once: a traceback would hold on to it."""
        try:
            with self.gpu.current():
                yield
        except BaseException:
            memory.release()
            with self._lock:
                self._users.discard(memory)
                if not self._users:
                    self._columns = self._codes = None
                    self._memory.release()
            raise

    def bytes_to_upload(self) -> int:
        return 0 if self._columns else bytes_to_upload(self.on_host, self.gpu.index)

    def upload(self, work: str, more_bytes: int, n_threads: int) -> None:
        """Unless it is there already. Refuses if it would not leave room for so many bytes more."""
        table = self.on_host
        with self._lock:
            if self._columns is None:
                work += f" {table.n_rows:,} x {table.n_features:,} cells"
                self._memory.pool.require(work, self.bytes_to_upload() + more_bytes)
                self._columns = locate_columns(self._memory, table, n_threads)
                self.gpu.synchronize()  # other threads may be on other streams

    @property
    def pool(self) -> Pool:
        return self._memory.pool

    @property
    def columns(self) -> Columns:
        assert self._columns is not None
        return self._columns

    def resident(self) -> Table | None:
        """The table on the device, if it has gone there."""
        return self._columns and as_located(self.on_host, self._columns)

    def has_missing(self) -> bool:
        with self._lock:
            if self._has_missing is None:
                self._has_missing = bool(find_missing(self._memory, self.columns).any())
            return self._has_missing

    def codes(self) -> Group:
        with self._lock:
            if self._codes is None:
                self._codes = binning.bin_table(self._memory, self.columns)
                self.gpu.synchronize()
            return self._codes
