"""A stand-in for the part of CuPy that jtree uses, and for nothing else.

tests/cuda/test_sources.py holds its names and signatures to the real package's. Like CuPy's, its
arrays neither turn into NumPy arrays by themselves nor mix with them.
"""

import ctypes
import itertools
import operator
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace
from unittest import mock

import numpy as np

from tests.support.emulator import compiler
from tests.support.emulator.streams import POISON, DeviceFault, Queue

HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2
DLPACK_CUDA = 2
# NumPy's functions that jtree calls on device arrays, and NumPy hands to CuPy's of the same name.
FUNCTIONS = (
    *("argsort", "bincount", "concatenate", "count_nonzero", "flatnonzero"),
    *("ones_like", "searchsorted", "stack", "unique", "where", "zeros_like"),
)


class OutOfMemoryError(MemoryError):
    pass


class CUDARuntimeError(RuntimeError):
    pass


class Device:
    machine = None  # each module has subclasses that know theirs

    def __init__(self, device=None):
        self.id = self.machine.current_device if device is None else device
        self._outer = []

    @property
    def attributes(self):
        return dict(self.machine.attributes)

    def synchronize(self):
        for queue in list(self.machine.queues.values()):
            self.machine.wait(queue)

    def __enter__(self):
        if self.id >= self.machine.n_devices:
            raise CUDARuntimeError("cudaErrorInvalidDevice")
        self._outer.append(self.machine.current_device)
        self.machine.local.device = self.id
        return self

    def __exit__(self, *error):
        self.machine.local.device = self._outer.pop()


class Event:
    def __init__(self, stream):
        self._machine, self._queue = stream.machine, stream._queue
        self._number = self._queue.n_queued

    def synchronize(self):
        self._machine.wait(self._queue, self._number)


class Stream:
    machine = None
    _numbers = itertools.count(16)

    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else next(self._numbers)
        self._queue = self.machine.queues.setdefault(self.ptr, Queue(self.ptr, non_blocking))
        self._device = self.machine.current_device

    def __enter__(self):
        streams = self.machine.entered_streams
        self._outer, streams[self._device] = streams.get(self._device), self
        return self

    def __exit__(self, *error):
        self.machine.entered_streams[self._device] = self._outer

    def synchronize(self):
        self.machine.wait(self._queue)

    def record(self, event=None):
        return Event(self)

    def wait_event(self, event):
        self._queue.awaited[event._queue] = event._number


class MemoryPool:
    """It keeps nothing back, so `machine.in_use` is what is still referred to."""

    machine = None

    def malloc(self, size):
        found = self.machine.allocate(size)
        if found is None:
            raise OutOfMemoryError(size)
        return found[0]

    def free_bytes(self):
        return 0

    def free_all_blocks(self, stream=None):
        pass


class CPointer:
    """Where CuPy is to find an argument's bytes."""

    def __init__(self, p=0):
        self.ptr = p


class RawKernel:
    def __init__(self, module, name):
        self._module, self._name, self._allowed = module, name, 0

    @property
    def max_dynamic_shared_size_bytes(self):
        return self._allowed

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size):
        if size > self._module.machine.attributes["MaxSharedMemoryPerBlockOptin"]:
            raise DeviceFault(f"the device has no {size} bytes of shared memory for a block")
        self._allowed = size

    def __call__(self, grid, block, args, *, shared_mem=0):
        machine, (n_blocks,), (n_threads,) = self._module.machine, grid, block
        if not (
            type(args) is tuple and type(n_blocks) is type(n_threads) is type(shared_mem) is int
        ):
            raise TypeError("a launch takes a tuple of arguments, and sizes that are ints")
        source = self._module.source
        machine.launch(self._name, source, n_blocks, n_threads, args, shared_mem, self._allowed)


class RawModule:
    machine = None

    def __init__(self, code=None, *, options=()):
        if type(options) is not tuple or "--fmad=false" not in options:
            raise DeviceFault("without --fmad=false a GPU would round differently")
        self.source = self.machine.rewrite(code)

    def get_function(self, name):
        assert name in compiler.kernels_of(self.source)
        return RawKernel(self, name)


def _on_device(operation):
    """A method that computes a new device array from device arrays and scalars."""

    def method(self, *arguments, **options):
        return self._computed(operation(*map(self._operand, (self, *arguments)), **options))

    return method


def _in_any_order(operation):
    """A GPU adds floats in an order of its own, which only whole numbers do not feel.

    Sums along an axis serve predictions, whose last bits may differ, so those are only reversed.
    """

    def checked(*operands, **options):
        if operation is np.sum and "axis" in options:
            return operation(np.flip(*operands, options["axis"]), **options)
        for terms in operands:
            are_floats = isinstance(terms, np.ndarray) and terms.dtype.kind == "f"
            if are_floats and ((terms % 1).any() or abs(terms).sum() >= 2**53):
                raise DeviceFault(f"CuPy's {operation.__name__} would not round as NumPy's")
        return operation(*operands, **options)

    return checked


def _in_place(operation):
    def method(self, other):
        operation(self._cells, self._operand(other))
        self._use(writes=True)
        return self

    return method


class ndarray:
    machine = _Device = _allocator = None

    def __init__(self, shape, dtype, memptr):
        own = memptr.allocation
        self._become(np.ndarray(shape, dtype, own.view()), memptr, own.device)

    def _become(self, cells, pointer, device):
        self._cells, self._pointer, self.device = cells, pointer, self._Device(device)
        self.data = SimpleNamespace(ptr=cells.ctypes.data)
        return self

    @classmethod
    def _of(cls, cells, pointer, device):
        return cls.__new__(cls)._become(cells, pointer, device)

    @classmethod
    def _empty(cls, shape, dtype, order="C"):
        if np.dtype(dtype).kind not in "biufc":
            raise ValueError(f"Unsupported dtype {np.dtype(dtype)}")
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        pointer = cls._allocator()(size)
        cells = pointer.allocation.view().view(dtype).reshape(shape, order=order)
        return cls._of(cells, pointer, cls.machine.current_device)

    @classmethod
    def _computed(cls, cells):
        cells = np.asarray(cells)  # CuPy has no scalars
        array = cls._empty(cells.shape, cells.dtype, "F" if np.isfortran(cells) else "C")
        array._cells[...] = cells
        array._use(writes=True)
        return array

    def _use(self, writes=False):
        self._pointer.uses.add(self.machine.current_queue, "CuPy", writes)

    def _operand(self, value):
        if self.device.id != self.machine.current_device:
            raise ValueError("The device where the array resides is different from the current.")
        if isinstance(value, np.ndarray):
            raise TypeError("Unsupported type <class 'numpy.ndarray'>")
        self._use()
        if not isinstance(value, ndarray):
            return value
        value._use()
        return value._cells

    def _viewed(self, cells):
        if not np.may_share_memory(cells, self._cells) and cells.size:
            return self._computed(cells)
        return self._of(cells, self._pointer, self.device.id)

    shape, strides, ndim, size, nbytes, dtype, flags = (
        property(operator.attrgetter(f"_cells.{name}"))
        for name in ("shape", "strides", "ndim", "size", "nbytes", "dtype", "flags")
    )
    all, any, argmax, argsort, max, min = map(
        _on_device, (np.all, np.any, np.argmax, np.argsort, np.max, np.min)
    )
    sum, cumsum = map(_on_device, map(_in_any_order, (np.sum, np.cumsum)))
    __add__, __sub__, __mul__, __truediv__ = map(
        _on_device, (operator.add, operator.sub, operator.mul, operator.truediv)
    )
    __eq__, __gt__, __le__, __lt__ = map(
        _on_device, (operator.eq, operator.gt, operator.le, operator.lt)
    )
    __invert__, __neg__, __radd__ = map(_on_device, (operator.invert, operator.neg, operator.add))
    __rtruediv__ = _on_device(lambda cells, other: other / cells)
    astype, copy, repeat = map(_on_device, (np.ndarray.astype, np.ndarray.copy, np.repeat))
    __iadd__, __iand__, __itruediv__ = map(
        _in_place, (operator.iadd, operator.iand, operator.itruediv)
    )

    def take(self, indices, axis=None):
        if isinstance(indices, np.ndarray):  # CuPy uploads these
            self.machine.count_copy("up", indices.nbytes)
            indices = self._computed(indices)
        return _on_device(np.take)(self, indices, axis=axis)

    @property
    def T(self):
        return self._viewed(self._cells.T)

    def view(self, dtype):
        return self._viewed(self._cells.view(dtype))

    def reshape(self, *shape):
        return self._viewed(self._cells.reshape(*shape))

    def __len__(self):
        return len(self._cells)

    def __getitem__(self, index):
        return self._viewed(
            self._cells[self._operand(index) if isinstance(index, ndarray) else index]
        )

    def __iter__(self):
        return (self[position] for position in range(len(self)))

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __setitem__(self, index, value):
        index = self._operand(index) if isinstance(index, ndarray) else index
        self._cells[index] = self._operand(value)
        self._use(writes=True)

    def get(self, out=None):
        if self.device.id != self.machine.current_device and self.machine.current_queue.ptr:
            raise DeviceFault("CuPy would copy on the current stream, which is another device's")
        layout = "F" if out is not None and np.isfortran(out) else "C"
        if not self.flags[layout]:  # CuPy then packs the cells on the device first
            with self.device:
                self._empty(self.shape, self.dtype)
        if out is not None and not out.flags[layout]:
            raise RuntimeError("`out` cannot be specified when copying to non-contiguous ndarray")
        self._use()
        self.machine.wait(self.machine.current_queue)
        self.machine.count_copy("down", self.nbytes)
        out = np.empty(self.shape, self.dtype) if out is None else out
        if (type(out), out.shape, out.dtype) != (np.ndarray, self.shape, self.dtype):
            raise TypeError("out must be a NumPy array of the same shape and dtype")
        out[...] = self._cells
        return out

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *inputs):
        return self._computed(getattr(ufunc, method)(*map(self._operand, inputs)))

    def __array_function__(self, function, types, args, kwargs):
        def unwrapped(value):
            return list(map(unwrapped, value)) if isinstance(value, list) else self._operand(value)

        if function.__name__ not in FUNCTIONS:
            return NotImplemented
        function = _in_any_order(function) if function is np.bincount else function
        return self._computed(function(*map(unwrapped, args), **kwargs))

    def __dlpack_device__(self):
        return DLPACK_CUDA, self.device.id

    def __dlpack__(self, *, stream=None):
        """The consumer's stream waits for the producer's current one."""
        own = self.machine.current_queue
        self.machine.queues[0 if stream in (None, 1) else stream].awaited[own] = own.n_queued
        return self


def _runtime(machine):
    def getDeviceCount():
        if machine.n_devices == 0:
            raise CUDARuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
        return machine.n_devices

    def memcpyAsync(dst, src, size, kind, stream):
        goes_up, queue = kind == HOST_TO_DEVICE, machine.queues[stream]
        target = machine.require(dst, size, on_device=goes_up)
        source = machine.require(src, size, on_device=kind == DEVICE_TO_HOST)
        (target if goes_up else source).uses.add(queue, "a copy", writes=goes_up)
        machine.count_copy("up" if goes_up else "down", size)
        ctypes.memmove(int(dst), int(src), int(size))
        pinned = machine.pinned_bytes(src if goes_up else dst, size)
        if pinned is not None:  # pageable memory is done with when the call returns
            (queue.send_from_pinned if goes_up else queue.receive_in_pinned)(pinned)

    def memsetAsync(ptr, value, size, stream):
        target = machine.require(ptr, size, on_device=True)
        target.uses.add(machine.queues[stream], "a memset", writes=True)
        machine.counts["memsets"] += 1
        ctypes.memset(int(ptr), value, int(size))

    return SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        getDevice=lambda: machine.current_device,
        getDeviceCount=getDeviceCount,
        memGetInfo=lambda: (machine.free_bytes(), machine.memory),
        memcpyAsync=memcpyAsync,
        memsetAsync=memsetAsync,
        memcpyHostToDevice=HOST_TO_DEVICE,
        memcpyDeviceToHost=DEVICE_TO_HOST,
    )


def module_for(machine):
    def bound(kind, **members):
        return type(kind.__name__, (kind,), {"machine": machine, **members})

    device, stream, pool = bound(Device), bound(Stream), bound(MemoryPool)
    null_stream = stream(null=True)

    def get_current_stream():
        return machine.entered_streams.get(machine.current_device) or null_stream

    default_pool = pool()
    chosen = SimpleNamespace(allocator=default_pool.malloc)

    def get_allocator():
        return getattr(machine.local, "allocator", None) or chosen.allocator

    array = bound(ndarray, _Device=device, _allocator=staticmethod(get_allocator))

    def set_allocator(allocator):
        chosen.allocator = allocator

    @contextmanager
    def using_allocator(allocator):
        with mock.patch.object(machine.local, "allocator", allocator, create=True):
            yield

    def alloc_pinned_memory(size):
        machine.counts["pinned"] += 1
        block = np.full(size, POISON, np.uint8)
        machine.pinned[block.ctypes.data] = block
        return block.data

    def asarray(a):
        if isinstance(a, array) and a.device.id == machine.current_device:
            return a
        if hasattr(a, "__cuda_array_interface__"):
            interface = a.__cuda_array_interface__
            if interface.get("mask") is not None:
                raise ValueError("CuPy currently does not support masked arrays.")
            own = machine.require(interface["data"][0], 0, on_device=True)
            offset, (shape, strides) = (
                interface["data"][0] - own.ptr,
                map(interface.get, ("shape", "strides")),
            )
            cells = np.ndarray(shape, interface["typestr"], own.view(), offset, strides)
            return array._of(cells, SimpleNamespace(uses=own.uses, owner=a), own.device)
        machine.count_copy("up", np.asarray(a).nbytes)
        return array._computed(np.asarray(a))

    def from_dlpack(array):
        if array.__dlpack_device__() != (DLPACK_CUDA, machine.current_device):
            raise DeviceFault("a stream of one device was offered for an array of another")
        return array.__dlpack__(stream=get_current_stream().ptr or 1)

    cupy = ModuleType("cupy")
    vars(cupy).update(
        RawModule=bound(RawModule),
        asarray=asarray,
        empty=lambda shape, dtype: array._empty(shape, dtype),
        from_dlpack=from_dlpack,
        get_default_memory_pool=lambda: default_pool,
        ndarray=array,
        cuda=SimpleNamespace(
            Device=device,
            MemoryPool=pool,
            Stream=stream,
            alloc_pinned_memory=alloc_pinned_memory,
            function=SimpleNamespace(CPointer=CPointer),
            get_allocator=get_allocator,
            get_current_stream=get_current_stream,
            runtime=_runtime(machine),
            set_allocator=set_allocator,
            using_allocator=using_allocator,
        ),
    )
    return cupy
