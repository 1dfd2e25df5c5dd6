"""Emulated devices: their memory, their limits, and a count of what they are asked to do."""

import bisect
import ctypes
import threading
import weakref
from collections import Counter

import numpy as np

from jtree_kernels.cuda.runtime import sources
from tests.support.emulator import compiler
from tests.support.emulator.streams import POISON, DeviceFault, Queue, Uses

_GUARD = 256  # bytes on each side of an allocation, which is aligned to as many
_MOST_POISONED = 2**26  # at each end, so that a huge allocation need not take real memory
_MOST_WATCHED = 2**19  # bytes in use up to which races are looked for, which is slow
_UNASKED_SHARED = 48 * 1024


class Allocation:
    def __init__(self, machine, size):
        self.device, self.size = machine.current_device, size
        self.uses = Uses()
        self.bytes = np.zeros(size + 3 * _GUARD, np.uint8)
        self.bytes[:_MOST_POISONED] = self.bytes[-_MOST_POISONED:] = POISON
        self._first = _GUARD + -self.bytes.ctypes.data % _GUARD
        self.ptr = self.bytes.ctypes.data + self._first

    def view(self):
        return self.bytes[self._first : self._first + self.size]


class Pointer:
    """Keeps an allocation, as CuPy's MemoryPointer does."""

    def __init__(self, machine, allocation):
        self.ptr, self.uses, self.allocation = allocation.ptr, allocation.uses, allocation
        weakref.finalize(self, machine.free, allocation).atexit = False


def _struct_size(kernel, position):
    """As the launcher lays it out. CuPy is given only an address, so nothing else would check."""
    c_type = list(sources.kernels()[kernel].parameters.values())[position].c_type
    return c_type in sources.groups() and sources.groups()[c_type][1].itemsize


class Machine:
    """The default limits are those of sm_75, the smallest card that is supported."""

    def __init__(
        self, n_devices=1, memory=2**33, shared_memory=64 * 1024, n_multiprocessors=1, seed=1
    ):
        self.n_devices, self.memory = n_devices, memory
        self.attributes = {
            "MaxSharedMemoryPerBlockOptin": shared_memory,
            "MultiProcessorCount": n_multiprocessors,
        }
        self.in_use, self.peak = Counter(), 0  # bytes; the first by device
        self.counts = Counter()  # "launches", "waits", "copies", "bytes up" and so on
        self.launched = Counter()  # by kernel
        self.streams = set()  # that kernels ran on
        self.rewrite = lambda source: source  # lets a test break a kernel
        self.local = threading.local()
        self.queues = {0: Queue(0)}  # by the stream's `ptr`
        self.pinned = weakref.WeakValueDictionary()  # arrays of bytes, by address
        self._allocations, self._starts, self._is_busy = {}, [], False
        self._lock = threading.RLock()
        compiler.scheduler().seed_scheduler(seed)

    @property
    def current_device(self):
        return getattr(self.local, "device", 0)

    @property
    def current_queue(self):
        return self.queues[getattr(self.entered_streams.get(self.current_device), "ptr", 0)]

    @property
    def entered_streams(self):
        """This thread's, by device: as in CuPy, each has its own current stream."""
        return vars(self.local).setdefault("streams", {})

    def free_bytes(self):
        return self.memory - self.in_use[self.current_device]

    def allocate(self, size):
        """A Pointer and the bytes behind it, or None if they do not fit."""
        with self._lock:
            if size > self.free_bytes():
                return None
            allocation = Allocation(self, size)
            self._allocations[allocation.ptr] = allocation
            bisect.insort(self._starts, allocation.ptr)
            self.in_use[allocation.device] += size
            self.counts["allocations"] += 1
            self.peak = max(self.peak, self.in_use[allocation.device])
            return Pointer(self, allocation), allocation.view()

    def free(self, allocation):
        with self._lock:
            del self._starts[bisect.bisect_left(self._starts, allocation.ptr)]
            del self._allocations[allocation.ptr]
            self.in_use[allocation.device] -= allocation.size

    def require(self, address, size, on_device):
        """The allocation of the current device that holds these bytes, if they should be in one."""
        with self._lock:
            position = bisect.bisect_right(self._starts, address)
            own = self._allocations.get(self._starts[position - 1]) if position else None
        holds = own and own.device == self.current_device and address + size <= own.ptr + own.size
        if bool(holds) != on_device:
            raise DeviceFault(f"expected memory of {'this device' if on_device else 'the host'}")
        return own

    def pinned_bytes(self, address, size):
        """A view of these bytes of the host, or None if they are pageable."""
        for start, block in list(self.pinned.items()):
            if start <= address and address + size <= start + block.size:
                return block[address - start :][:size]
        return None

    def wait(self, queue, until=None):
        """Only a wait for kernels costs anything."""
        self.counts["waits"] += self._is_busy
        self._is_busy = False
        with self._lock:
            queue.finish(until)

    def count_copy(self, direction, size):
        self.counts["copies"] += 1
        self.counts[f"bytes {direction}"] += size
        self.counts[f"largest {direction}"] = max(self.counts[f"largest {direction}"], size)

    def _pack(self, name, kernel, arguments):
        """The bytes that CuPy would pass, checked against what the C++ compiler saw."""
        if len(arguments) != kernel.n_parameters:
            raise DeviceFault(f"{name} takes {kernel.n_parameters} arguments")
        packed = []
        for position, argument in enumerate(arguments):
            kind, size = chr(kernel.kinds[position]), kernel.sizes[position]
            is_address = type(argument).__name__ == "CPointer"
            if isinstance(argument, np.integer):
                fits = (kind, size) == ("p" if argument.dtype == "u8" else "i", argument.nbytes)
            elif isinstance(argument, np.ndarray) and argument.size == 1 and argument.dtype.names:
                fits = (kind, size) == ("s", argument.nbytes)
            elif is_address:
                is_a_tests = name not in sources.kernels()
                fits = kind == "s" and (is_a_tests or size == _struct_size(name, position))
            else:
                raise DeviceFault(f"argument {position} of {name} is a {type(argument).__name__}")
            if not fits:
                raise DeviceFault(f"argument {position} of {name} has the wrong type")
            if kind == "p" and argument:
                self.require(int(argument), 0, on_device=True)
            packed.append(
                ctypes.string_at(argument.ptr, size) if is_address else argument.tobytes()
            )
        return b"".join(packed)

    def launch(self, name, source, grid, block, arguments, shared, allowed_shared):
        kernel, most_threads = compiler.kernels_of(source)[name]
        if not (1 <= grid < 2**31 and 1 <= block <= min(1024, most_threads) and block % 32 == 0):
            raise DeviceFault(f"{name} cannot run {grid} blocks of {block} threads")
        if shared > (allowed_shared or _UNASKED_SHARED):
            raise DeviceFault(f"{name} cannot have {shared} bytes of shared memory")
        packed = np.frombuffer(self._pack(name, kernel, arguments), np.uint64).copy()
        with _SCHEDULER:
            with self._lock:
                held = list(filter(None, map(self._allocations.get, list(self._starts))))
            held = [own for own in held if own.device == self.current_device]
            extents = np.array([(own.ptr, own.ptr + own.size, 0, 0) for own in held], np.uint64)
            fault = compiler.scheduler().launch(
                *(ctypes.byref(kernel), packed.ctypes, grid, block, shared),
                *(extents.ctypes, len(held), self.in_use.total() <= _MOST_WATCHED),
            )
        if fault:
            raise DeviceFault(f"in {name}, {fault.decode()}")
        queue = self.current_queue
        for position in np.flatnonzero(extents.reshape(-1, 4)[:, 2:].any(axis=1)):
            held[position].uses.add(queue, name, writes=extents[position, 3])
        self.streams.add(queue.ptr)
        self._is_busy = True
        self.counts["launches"] += 1
        self.launched[name] += 1


_SCHEDULER = threading.Lock()  # there is one set of fibers
