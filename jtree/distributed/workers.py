"""Dask as the `Workers` of the contract: a client's cluster, or else this machine's threads."""

from __future__ import annotations

import pickle
import tempfile
import threading
import uuid
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial, reduce
from itertools import count, groupby
from operator import call
from typing import Any

import dask
import dask.threaded
import distributed
from dask.base import get_scheduler
from dask.sizeof import sizeof
from distributed.spill import SpillBuffer

from jtree.resources import count_threads
from jtree.table.cross_fitting import Targets
from jtree_kernels.contract import Held, Sample, Table
from jtree_kernels.runtime.memory import available_memory
from jtree_kernels.runtime.team import STOP

Done = Callable[[int], None] | None

# A thread's memory, in the rows of one task. That needs three times as much, and Dask leaves a
# quarter of the memory between where it spills and where it ends the worker.
_TASKS_IN_MEMORY = 20
_MOST_TASK_BYTES = 2**29
_MOST_REPEATED = 2**22  # bytes of work that the scheduler copies, to save a dependency
_FAN_IN = 4  # terms that one task adds up, and the most that reach the driver


@sizeof.register((Table, Sample, Targets))
def _size_of_fields(record: Any) -> int:
    """By which Dask decides what to spill, and where to run a task."""
    fields = [each if isinstance(each, tuple) else (each,) for each in vars(record).values()]
    return sum(sizeof(each) for field in fields for each in field)


def same(value: Any) -> Any:
    return value


def _name_of(work: Callable[..., Any]) -> str:
    """For Dask's dashboard, and its estimates of how long such a task takes."""
    return "jtree_" + getattr(work, "func", work).__name__.strip("_")


class DaskWorkers(ABC):
    n_threads: int
    task_bytes: int
    memory_bytes: int
    n_driver_threads: int  # for the decisions between rounds

    def _set_sizes(self, threads: Sequence[int], memories: Sequence[int]) -> None:
        self.n_threads, self.memory_bytes = sum(threads), sum(memories)
        per_thread = min(memory // n for memory, n in zip(memories, threads, strict=True))
        self.task_bytes = min(per_thread // _TASKS_IN_MEMORY, _MOST_TASK_BYTES)

    @abstractmethod
    def load(self, graph: Mapping[Any, Any], keys: Sequence[Hashable], done: Done) -> list[Held]:
        """Compute some keys of a user's graph."""

    @abstractmethod
    def map(
        self, work: Callable[..., Any], *arguments: Sequence[Any], done: Done = None
    ) -> list[Held]: ...

    @abstractmethod
    def fetch(self, held: Sequence[Held]) -> list[Any]: ...

    @abstractmethod
    def homes(self, held: Sequence[Held]) -> list[str]:
        """Where each result lies, once it is there."""

    @abstractmethod
    def close(self) -> None:
        """Stop all work, and drop all results."""

    def gather(self, work: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        return self.fetch(self.map(work, *arguments))

    def total(
        self, work: Callable[..., Any], plus: Callable[[Any, Any], Any], *arguments: Sequence[Any]
    ) -> Any:
        """Neighbours are added first, so list the arguments worker after worker."""
        terms = self.map(work, *arguments)
        while len(terms) > _FAN_IN:
            groups = [terms[first : first + _FAN_IN] for first in range(0, len(terms), _FAN_IN)]
            terms = self.map(partial(reduce, plus), groups)
        return reduce(plus, self.fetch(terms))

    def in_turn(self, step: Callable[..., Any], start: Any, *arguments: Sequence[Held]) -> Any:
        """`step(state, *own)` for one partition after the other; the last state."""
        (state,) = self.hold([start])
        for own in zip(*arguments, strict=True):
            (state,) = self.map(step, [state], *([each] for each in own))
        return self.fetch([state])[0]

    def hold(self, values: Sequence[Any]) -> list[Held]:
        """As tasks, which Dask can run again. What it has scattered is lost with its worker."""
        return self.map(call, [partial(same, value) for value in values])

    def by_home(self, held: Sequence[Held]) -> list[list[int]]:
        """The positions of the results that lie together."""
        homes = self.homes(held)
        order = sorted(range(len(held)), key=homes.__getitem__)
        return [list(positions) for _, positions in groupby(order, homes.__getitem__)]


class _Cancellation(threading.Event):
    """Dask cannot end a task that is running. Kernels ask this every 0.1 s."""

    def __init__(self) -> None:
        super().__init__()
        worker = distributed.get_worker()
        self._task = worker.state.tasks[worker.get_current_task()]

    def is_set(self) -> bool:
        return self._task.state == "cancelled"


def _run_on_worker(pickled_work: bytes, *arguments: Any) -> Any:
    token = STOP.set(_Cancellation())
    try:
        return pickle.loads(pickled_work)(*arguments)
    finally:
        STOP.reset(token)


class Cluster(DaskWorkers):
    """A Held is a future. Each is the result of a task, so that Dask can recompute any of them."""

    def __init__(self, client: distributed.Client, n_jobs: int | None) -> None:
        # Not by OMP_NUM_THREADS, which a LocalCluster sets to 1 in this process too.
        self.n_driver_threads = count_threads(-1 if n_jobs is None else n_jobs)
        self._client, self._is_closed = client, False
        self._futures: weakref.WeakSet[distributed.Future] = weakref.WeakSet()
        self._fetched: list[Held] = []
        self._rounds = count(1)
        self._is_local = isinstance(client.cluster, distributed.LocalCluster)  # so within reach
        self._lock = threading.Lock()  # a forest's trees have a thread each
        if not (workers := client.scheduler_info(-1)["workers"]):
            client.submit(same, None, pure=False).result()  # an adaptive cluster waits for a task
            workers = client.scheduler_info(-1)["workers"]
        memories = [each["memory_limit"] or available_memory() for each in workers.values()]
        self._set_sizes([each["nthreads"] for each in workers.values()], memories)

    def load(self, graph: Mapping[Any, Any], keys: Sequence[Hashable], done: Done) -> list[Held]:
        with self._lock:
            if self._is_closed:
                raise distributed.CancelledError
            # Later tasks first, so that a result is used before it is spilled.
            options = {"sync": False, "priority": -1 / next(self._rounds)}
            futures = self._client.get(graph, list(keys), **options) if keys else []
            self._futures.update(futures)
            self._fetched = []
        for number, future in enumerate(futures):
            if done:
                future.add_done_callback(partial(_tell, done, number))
        return futures

    def map(
        self, work: Callable[..., Any], *arguments: Sequence[Any], done: Done = None
    ) -> list[Held]:
        pickled = pickle.dumps(work, 5)  # once, and the scheduler need not look into it
        name, calls = f"{_name_of(work)}-{uuid.uuid4().hex}", list(zip(*arguments, strict=True))
        is_shared = len(pickled) * (len(calls) - 1) > _MOST_REPEATED
        common = (f"{name}-work", 0) if is_shared else pickled
        graph = {(name, n): (_run_on_worker, common, *own) for n, own in enumerate(calls)}
        return self.load({common: pickled, **graph} if is_shared else graph, list(graph), done)

    def fetch(self, held: Sequence[Held]) -> list[Any]:
        # A client sends every 10 ms at most, so the next tasks must go before these are released.
        self._fetched = list(held)
        return self._client.gather(list(held), direct=self._is_local or None)

    def homes(self, held: Sequence[Held]) -> list[str]:
        distributed.wait(held)
        holders = self._client.who_has(held)
        return [min(holders.get(future.key) or [""]) for future in held]

    def close(self) -> None:
        with self._lock:
            self._is_closed, futures = True, list(self._futures)
        # Dask stops what nobody wants. `Client.cancel` fails on chains whose links were released.
        for future in futures:
            future.release()


def _tell(done: Callable[[int], None], number: int, future: distributed.Future) -> None:
    if future.status == "finished":
        done(number)


class _Key:
    """A Held of one machine."""

    __slots__ = ("__weakref__", "name")

    def __init__(self, name: str) -> None:
        self.name = name


class Threads(DaskWorkers):
    """Dask's local scheduler keeps every result in memory, so these go to a worker's buffer."""

    def __init__(self, n_threads: int) -> None:
        self.n_driver_threads = n_threads
        self._set_sizes([n_threads], [available_memory()])
        self._pool = ThreadPoolExecutor(n_threads, "jtree")  # for all the trees of a forest
        self._folder = tempfile.TemporaryDirectory(
            prefix="jtree-", dir=dask.config.get("temporary-directory", None)
        )
        part = dask.config.get("distributed.worker.memory.target", 0.6) or 1
        self._buffer = SpillBuffer(self._folder.name, int(part * self.memory_bytes))
        self._lock, self._numbers, self._stop = threading.Lock(), count(), threading.Event()
        self._dropped: deque[str] = deque()  # a finalizer may run while the lock is held

    def _keep(self, done: Done, number: int, value: Any) -> _Key:
        key = _Key(str(next(self._numbers)))
        with self._lock:
            while self._dropped:
                del self._buffer[self._dropped.pop()]
            if not self._stop.is_set():
                self._buffer[key.name] = value
                weakref.finalize(key, self._dropped.append, key.name).atexit = False
        if done:
            done(number)
        return key

    def _value(self, argument: Any) -> Any:
        if isinstance(argument, list):
            return list(map(self._value, argument))
        if not isinstance(argument, _Key):
            return argument
        with self._lock:
            return self._buffer[argument.name]

    def _compute(self, graph: Mapping[Any, Any], tasks: list[tuple]) -> list[Held]:
        own = {("jtree-keep", number): task for number, task in enumerate(tasks)}
        if self.n_threads == 1 or len(tasks) + len(graph) == 1:
            return list(dask.get({**graph, **own}, list(own)))
        return list(dask.threaded.get({**graph, **own}, list(own), pool=self._pool))

    def load(self, graph: Mapping[Any, Any], keys: Sequence[Hashable], done: Done) -> list[Held]:
        keep = partial(self._keep, done)
        return self._compute(graph, [(keep, number, key) for number, key in enumerate(keys)])

    def map(
        self, work: Callable[..., Any], *arguments: Sequence[Any], done: Done = None
    ) -> list[Held]:
        calls = list(zip(*arguments, strict=True))

        def run(number: int) -> _Key:
            token = STOP.set(self._stop)
            try:
                return self._keep(done, number, work(*map(self._value, calls[number])))
            finally:
                STOP.reset(token)

        return self._compute({}, [(run, number) for number in range(len(calls))])

    def fetch(self, held: Sequence[Held]) -> list[Any]:
        return self._value(list(held))

    def homes(self, held: Sequence[Held]) -> list[str]:
        return [""] * len(held)

    def close(self) -> None:
        with self._lock:
            self._stop.set()
            self._buffer.clear()
            self._dropped.clear()
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._folder.cleanup()


@contextmanager
def current_workers(n_jobs: int | None) -> Iterator[DaskWorkers]:
    """Where `.compute()` would run. They are freed at the end, also after an error or Ctrl-C."""
    scheduler = get_scheduler()
    client = getattr(scheduler, "__self__", None)
    if isinstance(client, distributed.Client):
        workers: DaskWorkers = Cluster(client, n_jobs)
    else:
        workers = Threads(1 if scheduler is dask.get else count_threads(n_jobs))
    try:
        yield workers
    finally:
        workers.close()
