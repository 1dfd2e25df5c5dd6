"""Where data, work and results lie, and what happens when a GPU cannot be used."""

import gc
import pickle
import subprocess
import sys
import threading
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from jtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestRegressor,
    explain,
    histogram,
    prune_reduced_error,
)
from jtree.devices import on_host
from jtree_kernels.contract import Sample, SplitRule, Table
from jtree_kernels.cuda.backend import CudaBackend
from jtree_kernels.cuda.runtime import memory
from jtree_kernels.cuda.runtime.gpu import Gpu, load_cupy
from jtree_kernels.cuda.storage import arrays
from tests.cuda.test_parity import assert_same_bits, normal_table
from tests.support.emulator import emulated_gpus, in_place_of_cupy
from tests.support.emulator.fixtures import cupy, emulated, steered  # noqa: F401

_, X, SCORE = normal_table(300, 4)
Y = (SCORE > 0).astype(np.int64)


def fit(X=X, y=Y, weights=None, **options):
    return DecisionTreeClassifier(max_depth=4, **options).fit(X, y, weights)


class Tensor:
    """Another library's array, known only through DLPack."""

    def __init__(self, array):
        self._array, self.streams = array, []

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self, *, stream=None, **options):
        self.streams.append(stream)
        return self._array.__dlpack__(stream=stream, **options)


def test_auto_follows_the_data(cupy):  # noqa: F811
    weights = 1 + np.arange(len(Y)) % 3
    on_cpu, on_gpu = fit(X, Y, weights), fit(*map(cupy.asarray, (X, Y, weights)))
    assert (on_cpu.device_, on_gpu.device_) == ("cpu", "cuda:0")
    assert_same_bits(on_gpu, on_cpu)
    for model in (on_cpu, on_gpu):
        for method in (model.predict, model.predict_proba, model.apply):
            there, here = method(cupy.asarray(X)), method(X)
            assert isinstance(there, cupy.ndarray) and isinstance(here, np.ndarray)
            np.testing.assert_array_equal(there.get(), here, strict=True)
        np.testing.assert_array_equal(
            model.predict(cupy.asarray(X[:1])).get(), model.predict(X[:1])
        )
        found = model.predict_log_proba(cupy.asarray(X)).get()
        np.testing.assert_allclose(found, model.predict_log_proba(X))


def test_a_large_y_comes_to_the_host_intact(cupy):  # noqa: F811
    y = np.arange(600_000.0).reshape(-1, 3)
    np.testing.assert_array_equal(on_host(cupy.asarray(y)[:, ::2]), y[:, ::2], strict=True)


def test_text_labels_come_to_the_host(cupy):  # noqa: F811
    model = fit(cupy.asarray(X), np.array(["no", "yes"])[Y])
    for rows in (X, X[:2]):
        np.testing.assert_array_equal(model.predict(cupy.asarray(rows)), model.predict(rows))


def test_work_that_only_the_host_does_takes_device_arrays(cupy):  # noqa: F811
    model, on_gpu = fit(), cupy.asarray(X)
    assert (model.decision_path(on_gpu) != model.decision_path(X)).nnz == 0
    assert str(explain(model, on_gpu[:1])) == str(explain(model, X[:1]))
    assert model.score(on_gpu, cupy.asarray(Y)) == model.score(X, Y)
    pruned = prune_reduced_error(model, on_gpu[::2], cupy.asarray(Y[::-2]))
    assert_same_bits(pruned, prune_reduced_error(model, X[::2], Y[::-2]))
    assert_same_bits(fit(on_gpu, ccp_alpha="cv", cv=2), fit(ccp_alpha="cv", cv=2))
    assert fit(on_gpu, device="cpu").device_ == "cpu"
    assert_same_bits(fit(on_gpu, device="cpu"), model)


LAYOUTS = {
    "by columns": lambda asarray: asarray(np.asfortranarray(X)),
    "sliced": lambda asarray: asarray(np.repeat(np.repeat(X, 2, axis=0), 3, axis=1))[::2, 1::3],
    "reversed": lambda asarray: asarray(X[::-1, ::-1].copy())[::-1, ::-1],
    "float16": lambda asarray: asarray(X.astype(np.float16)),
    "bool": lambda asarray: asarray(X > 0),
    "int8": lambda asarray: asarray((X * 30).astype(np.int8)),
    "uint64": lambda asarray: asarray(((X + 8) * 2.0**60).astype(np.uint64)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_and_dtype(cupy, layout):  # noqa: F811
    on_cpu, on_gpu = LAYOUTS[layout](np.asarray), LAYOUTS[layout](cupy.asarray)
    expected, model = fit(on_cpu), fit(on_gpu)
    assert_same_bits(model, expected)
    assert model.schema_ == expected.schema_
    np.testing.assert_array_equal(model.apply(on_gpu).get(), expected.apply(on_cpu))
    with mock.patch.object(memory, "PINNED_CHUNK", 256):
        assert_same_bits(fit(on_cpu, device="cuda"), expected)


def test_cells_more_than_four_gigabytes_apart(cupy):  # noqa: F811
    spacing = 2**32 // 4 // 29
    on_gpu = cupy.empty((32, spacing), np.float32)[:, :4]
    on_gpu[...] = cupy.asarray(X[:32])
    with steered(small_node=8):
        model = fit(on_gpu, Y[:32])
    assert_same_bits(model, fit(X[:32], Y[:32]))
    np.testing.assert_array_equal(model.apply(on_gpu).get(), model.apply(X[:32]))


def test_dlpack_is_used_on_the_current_stream(cupy):  # noqa: F811
    tensor = Tensor(cupy.asarray(X))
    cupy.cuda.get_current_stream().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        model = fit(tensor, Tensor(cupy.asarray(Y)))
        predicted = model.predict(tensor)
    assert tensor.streams == [stream.ptr] * 2
    np.testing.assert_array_equal(predicted.get(), fit().predict(X))


@pytest.mark.parametrize("refusal", [BufferError, ValueError])  # JAX's, now and formerly
def test_an_array_sharded_over_several_devices_is_gathered(refusal):
    class Sharded:
        def __init__(self, array):
            self._array, self.shape = array, array.shape

        def __dlpack_device__(self):
            raise refusal("__dlpack__ only supported for unsharded arrays.")

        def __array__(self, dtype=None, copy=None):
            return self._array

    model = fit(Sharded(X), Sharded(Y), Sharded(np.ones(len(Y))))
    assert model.device_ == "cpu"
    np.testing.assert_array_equal(model.predict(Sharded(X)), fit().predict(X))


def test_bad_device_arrays_get_the_hosts_errors(cupy):  # noqa: F811
    for rows, message in [(X[:, 0], "Expected 2D"), (X[:0], "0 sample"), (X + 1j, "real numbers")]:
        with pytest.raises(ValueError, match=message):
            fit(cupy.asarray(rows))
    with pytest.raises(ValueError, match=r"X has 3 features, but .* expecting 4"):
        fit().predict(cupy.asarray(X[:, :3]))


def test_absolute_error_is_refused(cupy):  # noqa: F811
    with pytest.raises(ValueError, match=r"CPU only.*device='cpu'"):
        DecisionTreeRegressor(criterion="absolute_error", device="cuda").fit(X, SCORE)


def test_a_gpus_model_needs_no_gpu(cupy):  # noqa: F811
    model = fit(device="cuda")
    expected = model.predict(cupy.asarray(X)).get()
    saved = pickle.dumps(model)
    with in_place_of_cupy(None):
        loaded = pickle.loads(saved)
        np.testing.assert_array_equal(loaded.predict(X), expected)
        with pytest.raises(ImportError, match=r"cupy-cuda12x.*device='cpu'"):
            loaded.fit(X, Y)
    assert_same_bits(loaded, model)


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "cuda:0 ", "CUDA"])
def test_unknown_devices(name):
    with pytest.raises(ValueError, match="device must be"):
        fit(device=name)


def test_the_cpu_imports_nothing_for_gpus():
    check = "import jtree, sys; assert not {'cupy', 'jtree_kernels.cuda'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


@emulated
def test_a_cupy_without_its_undocumented_pointers_is_given_arrays():
    with emulated_gpus():
        load_cupy().cuda.function.CPointer = lambda p: object()
        assert_same_bits(fit(device="cuda"), fit())


@emulated
def test_no_gpu_is_an_error():
    with (
        emulated_gpus(n_devices=0),
        pytest.raises(RuntimeError, match=r"no usable GPU.*nvidia-smi"),
    ):
        fit(device="cuda")
    with emulated_gpus(n_devices=2), pytest.raises(ValueError, match=r"no cuda:2.*to cuda:1"):
        fit(device="cuda:2")


@emulated
def test_a_second_gpu():
    with emulated_gpus(n_devices=2) as machine:
        on_first = load_cupy().asarray(X)
        with load_cupy().cuda.Device(1):
            on_second = load_cupy().asarray(X)
            assert fit(device="cuda").device_ == "cuda:1"
        for rows, name in [
            (X, "cuda:1"),
            (on_first, "cuda:1"),
            (on_second, "auto"),
            (on_second, "cuda"),
        ]:
            model = fit(rows, device=name)
            assert model.device_ == "cuda:1"
            assert_same_bits(model, fit())
        assert model.predict(on_second).device.id == model.predict(on_second[:1]).device.id == 1
        assert machine.current_device == 0


@emulated
@pytest.mark.parametrize("wrap", [lambda array: array, Tensor], ids=["cupy", "dlpack"])
def test_a_device_table_is_not_copied(wrap):
    _, X, score = normal_table(6000, 20)
    with emulated_gpus() as machine, load_cupy().cuda.Stream() as stream:
        on_gpu = wrap(load_cupy().asarray(X))
        machine.counts.clear()
        model = DecisionTreeClassifier(max_depth=2).fit(on_gpu, score > 0)
        model.predict(on_gpu)
    assert machine.counts["bytes up"] < 4 * len(X) + 4000  # the labels, and a little per node
    assert machine.counts["bytes down"] < 4000
    assert machine.streams == {stream.ptr}


@emulated
def test_a_host_table_goes_up_once_through_pinned_chunks():
    _, X, score = normal_table(6000, 20)
    with emulated_gpus() as machine, mock.patch.object(memory, "PINNED_CHUNK", 2**16):
        DecisionTreeClassifier(max_depth=1, device="cuda").fit(X, score > 0)
    assert X.nbytes < machine.counts["bytes up"] < 1.1 * X.nbytes
    assert machine.counts["pinned"] == 3  # two for the table, and one for the labels


@emulated
@pytest.mark.parametrize("small_node", [1, 2048], ids=["binned", "sorted"])
def test_launches_and_waits_follow_the_depth_not_the_nodes(small_node):
    _, X, score = normal_table(1000, 3)
    with emulated_gpus() as machine, steered(small_node=small_node):
        model = DecisionTreeRegressor(max_depth=7, min_samples_leaf=2, device="cuda").fit(X, score)
    assert model.tree_.node_count > 80
    assert machine.counts["launches"] <= 20 * 8
    assert machine.counts["waits"] <= (2 if small_node == 1 else 1) * 8 + 4


@emulated
def test_too_little_memory_is_refused_at_once():
    _, X, score = normal_table(20_000, 10)
    message = r"20,000 x 10 cells needs [\d.]+ MB on cuda:0, but 1.0 MB is free.*device='cpu'"
    with emulated_gpus(memory=10**6) as machine, pytest.raises(MemoryError, match=message):
        fit(X, score > 0, device="cuda")
    assert machine.peak == 0


@pytest.fixture
def no_arena():
    """The stand-in's pool keeps nothing, so an arena would only hide the true peak."""
    with mock.patch.object(memory.Pool, "reserve"):
        yield


@emulated
@pytest.mark.usefixtures("no_arena")
@pytest.mark.parametrize("missing", ["learned", "fractional"])
def test_memory_goes_back_after_a_fit_failed_or_not(missing):
    gaps = np.where(np.random.default_rng(0).random(X.shape) < 0.3, np.nan, X)
    model = DecisionTreeRegressor(max_depth=3, missing=missing, device="cuda")
    gc.disable()  # nothing may wait for the collector
    try:
        with emulated_gpus() as machine, steered(small_node=50):
            model.fit(gaps, SCORE)
            assert machine.peak > X.nbytes and machine.in_use[0] == 0
            with mock.patch.object(memory.Pool, "require"):
                for n_bytes in np.linspace(0, machine.peak - 1, 6):
                    machine.memory = n_bytes
                    with pytest.raises(MemoryError, match=r"needs .* is free") as failure:
                        model.fit(gaps, SCORE)
                    assert machine.in_use[0] == 0, failure  # which still holds its traceback
    finally:
        gc.enable()


@pytest.mark.slow
@emulated
@pytest.mark.usefixtures("no_arena")
@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_the_estimate_covers_the_peak(kind):
    _, X, score = normal_table(30_000, 8)
    model, y = (
        kind(max_depth=5, device="cuda"),
        score if kind is DecisionTreeRegressor else score > 0,
    )
    with steered(budget=200_000):
        with emulated_gpus() as machine:
            model.fit(X, y)
        for part, is_whole in ((1, False), (1.3, True)):
            with emulated_gpus(memory=part * machine.peak) as smaller:
                model.fit(X, y)
            assert (smaller.launched["open_entries"] == 1) == is_whole


class Reserve:
    """Like an RMM pool, it holds all that the driver had, and raises a plain MemoryError."""

    def __init__(self, machine, size):
        self.machine, self.size, self.given = machine, size, 0
        machine.memory = 0

    def __call__(self, size):
        if self.machine.in_use[0] + size > self.size:
            raise MemoryError("std::bad_alloc: out_of_memory")
        self.given += size
        with mock.patch.object(self.machine, "memory", self.size):
            return self.machine.allocate(size)[0]


@emulated
def test_a_users_allocator_is_used():
    with emulated_gpus() as machine:
        load_cupy().cuda.set_allocator(reserve := Reserve(machine, 2**30))
        assert_same_bits(fit(device="cuda"), fit())
        assert reserve.given > X.nbytes and machine.in_use[0] == 0
        reserve.size = X.nbytes + 100
        with pytest.raises(MemoryError, match=r"on cuda:0, but CuPy's current allocator has less"):
            fit(device="cuda")
        assert machine.in_use[0] == 0


@emulated
@pytest.mark.parametrize("is_set_up", [False, True])
def test_rmm_serves_a_fit_only_once_it_is_set_up(is_set_up, monkeypatch):
    class CudaMemoryResource:
        pass

    resource = object() if is_set_up else CudaMemoryResource()
    mr = SimpleNamespace(
        CudaMemoryResource=CudaMemoryResource, get_per_device_resource={0: resource}.get
    )
    with emulated_gpus() as machine:
        allocator = mock.Mock(side_effect=lambda size: machine.allocate(size)[0])
        module = SimpleNamespace(rmm_cupy_allocator=allocator)
        monkeypatch.setitem(sys.modules, "rmm", SimpleNamespace(mr=mr))
        monkeypatch.setitem(sys.modules, "rmm.allocators.cupy", module)
        load_cupy().cuda.set_allocator(allocator)
        assert_same_bits(fit(device="cuda"), fit())
    assert (mock.call(X.nbytes) in allocator.call_args_list) == is_set_up


@emulated
def test_one_threads_allocator_serves_all_of_a_forests_threads():
    forest = RandomForestRegressor(4, max_leaf_nodes=3, n_jobs=2, device="cuda")
    with emulated_gpus() as machine:
        reserve, lock = Reserve(machine, 2**30), threading.Lock()

        def allocator(size):
            with lock:
                return reserve(size)

        with load_cupy().cuda.using_allocator(allocator):
            forest.fit(X, SCORE)
    assert reserve.given > X.nbytes


def test_cupys_default_pool_is_told_from_a_users_allocator():
    real = pytest.importorskip("cupy")  # this much of it needs no GPU
    gpu = SimpleNamespace(cupy=real)
    assert Gpu.users_allocator(gpu) is None
    with real.cuda.using_allocator(allocator := real.cuda.MemoryPool().malloc):
        assert Gpu.users_allocator(gpu) == allocator


@emulated
@pytest.mark.parametrize("layout", ["by columns", "sliced", "reversed", "float16", "uint64"])
def test_a_table_comes_to_the_host_without_a_second_device_copy(layout):
    with emulated_gpus() as machine, mock.patch.object(arrays, "_MOST_PACKED", 256):
        on_gpu = LAYOUTS[layout](load_cupy().asarray)
        machine.memory = machine.in_use[0] + (layout in ("sliced", "reversed")) * 256
        assert_same_bits(fit(on_gpu, device="cpu"), fit(LAYOUTS[layout](np.asarray)))


@emulated
def test_a_forests_threads_take_turns():
    _, X, score = normal_table(3000, 4)
    peaks, forest = [], RandomForestRegressor(6, max_leaf_nodes=2, device="cuda")  # no grove
    for n_jobs in (1, 8):
        with emulated_gpus() as machine:
            forest.set_params(n_jobs=n_jobs).fit(X, score)
        peaks.append(machine.peak)
    assert peaks[1] <= 2 * peaks[0]


@emulated
def test_a_prepared_trainer_uploads_and_bins_only_once():
    table, sample = Table.of_numbers(X), Sample(None, Y[:, None].astype(np.int32), 2, None)
    one_node = np.zeros(len(X), np.int32)
    with emulated_gpus() as machine, steered(small_node=50):
        trainer = CudaBackend(0).trainer(table)
        trainer.prepare(1)
        assert machine.counts.pop("bytes up") > X.nbytes
        growth = trainer.start(sample, SplitRule("gini"), 1)
        assert growth.split(growth.root(), 0.0).gains[0] > 0
        assert machine.launched["choose_edges"] == machine.launched["code_cells"] == 1
        assert machine.counts["bytes up"] < X.nbytes / 2
        np.testing.assert_equal(
            trainer.histogram(sample, one_node, 1, 1)[1], histogram(X, Y, one_node).counts
        )
    with emulated_gpus(memory=1000), pytest.raises(MemoryError, match="Preparing 300 x 4 cells"):
        CudaBackend(0).trainer(table).prepare(1)


@emulated
def test_a_failed_tree_gives_up_its_turn():
    with emulated_gpus(memory=1000):
        trainer = CudaBackend(0).trainer(Table.of_numbers(X))
        failures = []
        for _ in range(3):
            with pytest.raises(MemoryError) as failure:
                trainer.start(Sample(None, SCORE[:, None], 0, None), SplitRule("squared_error"), 1)
            failures.append(failure)  # and with it the growth, through its traceback
            assert trainer.turns.acquire(blocking=False) and trainer.turns.acquire(blocking=False)
            trainer.turns.release(2)
