"""The emulator does what CUDA does within a warp, and notices what a GPU would get wrong."""

import numpy as np
import pytest

from jtree_kernels.cuda.runtime import sources
from jtree_kernels.cuda.runtime.gpu import load_cupy
from tests.support.emulator import DeviceFault, emulated_gpus
from tests.support.emulator.fixtures import EMULATED

pytestmark = EMULATED

SOURCE = (
    sources.whole_source("runtime/team.cuh")
    + """
KERNEL count_odd(int* numbers) {
  u32 odd = __ballot_sync(ALL_LANES, numbers[threadIdx.x] & 1);
  numbers[threadIdx.x] = __popc(odd & ((2u << threadIdx.x % WARP) - 1));
}
KERNEL swap_lanes(int* numbers, i64 other, i64 waits) {
  shared_memory[threadIdx.x] = numbers[threadIdx.x];
  if (waits) __syncwarp();
  else __ballot_sync(ALL_LANES, true);
  numbers[threadIdx.x] = (int)shared_memory[threadIdx.x ^ other];
}
KERNEL load_four(int* numbers, i64 first) {
  if (threadIdx.x == 0) numbers[0] = __ldg((const uint4*)(numbers + first)).w;
}
"""
)
NUMBERS = np.random.default_rng(0).integers(0, 99, 64, np.int32)


@pytest.fixture
def cupy():
    with emulated_gpus():
        yield load_cupy()


def run(cupy, name, numbers, *options, shared=512):
    kernel = cupy.RawModule(code=SOURCE, options=sources.OPTIONS).get_function(name)
    kernel((1,), (64,), (np.uint64(numbers.data.ptr), *map(np.int64, options)), shared_mem=shared)
    return numbers


def test_ballots_count_within_a_warp(cupy):
    found = run(cupy, "count_odd", cupy.asarray(NUMBERS)).get()
    np.testing.assert_array_equal(found, (NUMBERS % 2).reshape(2, 32).cumsum(axis=1).ravel())


def test_syncwarp_orders_a_warp_and_no_more(cupy):
    found = run(cupy, "swap_lanes", cupy.asarray(NUMBERS), 1, True).get()
    np.testing.assert_array_equal(found, NUMBERS[np.arange(64) ^ 1])
    for other, waits in [(1, False), (32, True)]:
        with pytest.raises(DeviceFault, match=r"race|before it was written"):
            run(cupy, "swap_lanes", cupy.asarray(NUMBERS), other, waits)


def test_shared_memory_ends(cupy):
    with pytest.raises(DeviceFault, match="past its shared memory"):
        run(cupy, "swap_lanes", cupy.asarray(NUMBERS), 1, True, shared=504)


def test_vector_loads_are_aligned_and_in_bounds(cupy):
    assert run(cupy, "load_four", cupy.asarray(NUMBERS), 8).get()[0] == NUMBERS[11]
    for first, message in [(2, "misaligned"), (64, "outside an allocation")]:
        with pytest.raises(DeviceFault, match=message):
            run(cupy, "load_four", cupy.asarray(NUMBERS), first)


def test_a_missing_wait_for_another_stream_is_noticed(cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        numbers = cupy.asarray(NUMBERS)
    for use in (numbers.get, lambda: run(cupy, "count_odd", numbers)):
        with pytest.raises(DeviceFault, match="without a wait for another stream"):
            use()
    stream.synchronize()
    run(cupy, "count_odd", numbers).get()


def test_a_missing_wait_for_pinned_memory_is_noticed(cupy):
    runtime, stream = cupy.cuda.runtime, cupy.cuda.get_current_stream()
    numbers, pinned = cupy.asarray(NUMBERS), np.frombuffer(cupy.cuda.alloc_pinned_memory(256), "i4")
    runtime.memcpyAsync(pinned.ctypes.data, numbers.data.ptr, 256, runtime.memcpyDeviceToHost, 0)
    assert (pinned != NUMBERS).all()
    stream.record().synchronize()
    np.testing.assert_array_equal(pinned, NUMBERS)
    runtime.memcpyAsync(numbers.data.ptr, pinned.ctypes.data, 256, runtime.memcpyHostToDevice, 0)
    pinned[0] += 1
    with pytest.raises(DeviceFault, match="without a wait for the copy"):
        stream.synchronize()
