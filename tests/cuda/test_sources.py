"""NVRTC accepts every kernel, and the emulator can be trusted to notice what a GPU would."""

import ctypes
import importlib.metadata
import inspect
import re
import sys
import tomllib
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from jtree import DecisionTreeClassifier
from jtree_kernels.contract import NODE, SUBTREE
from jtree_kernels.cuda import records
from jtree_kernels.cuda.runtime import sources
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.runtime.gpu import find_gpu, load_cupy
from jtree_kernels.cuda.runtime.memory import Memory
from jtree_kernels.cuda.runtime.shapes import Shape
from jtree_kernels.rule.criteria import CRITERIA
from tests.cuda.test_parity import check_parity, slow
from tests.support.emulator import DeviceFault, emulated_gpus, stand_in
from tests.support.emulator.fixtures import emulated, steered

FILES = sources.files("*/*.cu")
VARIANTS = [
    (file, criterion)
    for file in FILES
    for criterion in (sources.criteria() if sources.needs_criterion(file) else [None])
    if not (file.startswith("subtrees/") and criterion == "Agreement")  # these go by generations
    if file != "subtrees/of_numbers.cu" or criterion == "Gini"  # with_levels.cu has all its code
]
CUPYS_OPTIONS = ["-ftz=true", "--device-as-default-execution-space"]  # it adds these to any


@cache
def nvrtc():
    return pytest.importorskip("cupy.cuda", reason="needs the extra cuda12 or cuda13").nvrtc


def compiled(file, criterion, *options):
    """The PTX, and what the compiler has to say."""
    program = nvrtc().createProgram(sources.whole_source(file, criterion), file, [], [])
    try:
        nvrtc().compileProgram(program, [*sources.OPTIONS, *CUPYS_OPTIONS, *options])
    finally:
        log = nvrtc().getProgramLog(program)
        assert not re.search("warning|error", log), log
    code = nvrtc().getPTX(program).decode()
    nvrtc().destroyProgram(program)
    return code, log


@cache
def ptx_by_kernel(file, criterion):
    parts = re.split(r"\.entry (\w+)\(", compiled(file, criterion, "-arch=compute_75")[0])
    return dict(zip(parts[1::2], parts[2::2], strict=True))


@pytest.mark.parametrize(
    ("file", "criterion"),
    [each if each[1] in (None, "Gini") else slow(*each) for each in VARIANTS],
)
def test_nvrtc_compiles_every_variant_without_fusing(file, criterion):
    kernels = ptx_by_kernel(file, criterion)
    assert set(kernels) == {name for name, (own, _) in sources.kernels().items() if own == file}
    for name, code in kernels.items():
        # Without a rounding mode, the assembler would be free to fuse them.
        assert not re.search(r"\b(fma|mad)\.\S*f64|\b(mul|add|sub)\.f64", code), name


def test_the_extras_need_no_toolkit():
    if not any(importlib.metadata.distributions(name="cuda-toolkit")):
        pytest.skip("needs the extra cuda12 or cuda13")
    from cuda import pathfinder  # with which CuPy looks for both

    library = pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path
    header = Path(pathfinder.find_nvidia_header_directory("cudart"), "cuda_fp16.h")
    assert header.exists()
    assert header.is_relative_to(sys.prefix) and Path(library).is_relative_to(sys.prefix)


@pytest.mark.parametrize("criterion", ["Gini", "SquaredError"])
def test_loops_over_cells_do_no_float_arithmetic(criterion):
    for name in ("code_cells", "build_histograms", "place_entries", "move_entries"):
        file = sources.kernels()[name].file
        code = ptx_by_kernel(file, criterion if sources.needs_criterion(file) else None)[name]
        on_floats = set(re.findall(r"\b(\w+)\.[\w.]*f(?:32|64)\b", code))
        assert on_floats <= {"ld", "st", "mov", "cvt"}, name  # cvt: only an int64 past 2^53


def test_no_two_kernels_share_a_name():
    texts = [(sources.FOLDER / file).read_text("utf-8") for file in FILES]
    assert len(re.findall(r"KERNEL \w+\(", "".join(texts))) == len(sources.kernels())


def test_every_criterion_with_sums_has_its_twin():
    on_cpu = {kind.__name__ for name, kind in CRITERIA.items()}
    on_cpu -= {"AbsoluteError", "DampedError"}  # a GPU refuses both
    assert sources.criteria().keys() == on_cpu | {"Agreement"}


def test_only_its_own_header_names_a_criterion():
    for file in sources.files("**/*.cu*"):
        code = re.sub("//.*", "", (sources.FOLDER / file).read_text("utf-8"))
        for name, home in sources.criteria().items():
            if file != home and (name, file) != ("Agreement", "search/surrogates.cu"):
                assert not re.search(rf"\b{name}\b", code), (name, file)


def test_includes_run_the_way_that_imports_do():
    settings = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    contracts = settings["tool"]["importlinter"]["contracts"]
    (own,) = (each for each in contracts if each.get("containers") == ["jtree_kernels.cuda"])
    ranks = {name: rank for rank, layer in enumerate(own["layers"]) for name in layer.split(" | ")}
    ranks |= {"criterion.cuh": ranks["rule"]}
    ranks |= dict.fromkeys(["arguments.cuh", "records.cuh"], ranks["records"])
    for file in sources.files("*/**/*.cu*"):
        for header in sources.includes(file):
            assert ranks[header.split("/")[0]] >= ranks[file.split("/")[0]], (file, header)


def test_records_are_laid_out_as_in_c():
    for dtype in records.RECORDS.values():
        assert dtype == np.dtype([(name, dtype[name]) for name in dtype.names], align=True)


def assert_is_part_of(ours, real, path):
    """Every public name of the stand-in is CuPy's, and takes its arguments under CuPy's names."""
    if inspect.isfunction(ours) and real.__doc__:
        is_python = inspect.isfunction(real)
        signature = str(inspect.signature(real)) if is_python else real.__doc__
        for parameter in inspect.signature(ours).parameters.values():
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                assert parameter.name == "self" or parameter.name in signature, (path, parameter)
    elif isinstance(ours, int):
        assert ours == real, path
    elif isinstance(ours, SimpleNamespace | type) or inspect.ismodule(ours):
        for name in dir(ours):
            if name[0] != "_" and name != "machine":
                assert_is_part_of(getattr(ours, name), getattr(real, name), f"{path}.{name}")


@emulated
def test_the_stand_in_offers_only_what_cupy_does():
    real = pytest.importorskip("cupy")
    with emulated_gpus() as machine:
        ours = load_cupy()
    assert_is_part_of(ours, real, "cupy")
    assert_is_part_of(stand_in.RawKernel, real.RawKernel, "RawKernel")
    assert_is_part_of(stand_in.Event, real.cuda.Event, "Event")
    assert all(hasattr(real, name) for name in stand_in.FUNCTIONS)
    assert all(hasattr(real.cuda.runtime, f"cudaDevAttr{name}") for name in machine.attributes)
    with pytest.raises(AttributeError):
        assert_is_part_of(SimpleNamespace(no_such_call=len), real, "cupy")


def test_cupy_accepts_a_struct_as_the_launcher_packs_it():
    function = pytest.importorskip("cupy.cuda.function")
    group = Group("Scratch", words=3)
    assert function.CPointer(group.address).ptr == group.address
    assert ctypes.string_at(group.address, 16) == np.array([0, 3], np.int64).tobytes()


@pytest.mark.parametrize("c_type", sources.groups())
def test_a_group_is_packed_as_numpy_lays_it_out(c_type):
    members, dtype = sources.groups()[c_type]
    numbers = {name: 7 + i for i, name in enumerate(members) if members[name][:2] == ("i64", False)}
    expected = np.zeros(1, dtype)
    for name, number in numbers.items():
        expected[name] = number
    assert bytes(Group(c_type).but(**numbers).data) == expected.tobytes()


@emulated
@pytest.mark.parametrize("reason", ["every entry is in", slow("every entry has its new id")])
def test_a_removed_barrier_is_noticed(reason):
    X = np.random.default_rng(0).normal(size=(1500, 2))
    y, model = X[:, 0] + X[:, 1] > 0, DecisionTreeClassifier(max_depth=3)
    with emulated_gpus():
        check_parity(model, X, y, paths=[{"small_node": 1000}])
    with (
        emulated_gpus() as machine,
        pytest.raises(DeviceFault, match=r"race|before it was written"),
    ):
        machine.rewrite = lambda source: source.replace(f"__syncthreads();  // {reason}", "")
        check_parity(model, X, y, paths=[{"small_node": 1000}])


@emulated
def test_a_barrier_that_some_threads_skip_is_noticed():
    X = np.random.default_rng(0).normal(size=(50, 2))
    barrier = "__syncthreads();  // the previous sample has been read"
    with emulated_gpus() as machine, steered(small_node=1):
        machine.rewrite = lambda source: source.replace(barrier, f"if (threadIdx.x) {barrier}")
        with pytest.raises(DeviceFault, match="wait in different places"):
            DecisionTreeClassifier(device="cuda").fit(X, X[:, 0] > 0)


@emulated
def test_the_launcher_refuses_wrong_arguments():
    with emulated_gpus():
        memory = Memory(find_gpu(0))
        columns, found = memory.empty(0, records.RECORDS["Column"]), memory.zeros(1, np.int32)
        sizes = {"columns": columns, "n_features": 99, "n_rows": 0}
        memory.gpu.launch("find_missing", Shape(1, 32), **sizes, found=found)
        for changes, message in [
            ({"found": memory.zeros(1, np.int64)}, "found .* int\\*, .* buffer of int64"),
            ({"found": np.zeros(1, np.int32)}, "found .* given ndarray"),
            ({"found": found, "n_features": 0.0}, "n_features .* i64, but was given float"),
            ({}, "takes columns, n_features, n_rows, found, not"),
            ({"found": found, "lost": 1}, "not .*lost"),
        ]:
            with pytest.raises(TypeError, match=message):
                memory.gpu.launch("find_missing", Shape(1, 32), **sizes | changes)
        with pytest.raises(TypeError, match="Scratch has no member lost"):
            Group("Scratch", lost=1)
        with pytest.raises(TypeError, match="spill of Scratch"):
            Group("Scratch", spill=found)


@emulated
def test_the_emulator_refuses_what_a_gpu_would_get_wrong():
    with emulated_gpus():
        cupy, on_host = load_cupy(), np.zeros(2, np.int32)
        code = sources.whole_source("storage/inspection.cu")
        kernel = cupy.RawModule(code=code, options=sources.OPTIONS).get_function("find_missing")
        found = cupy.asarray(on_host)
        first, last = (np.uint64(0), np.int64(99), np.int64(0)), np.uint64(found.data.ptr)
        kernel((1,), (32,), (*first, last), shared_mem=256)
        for grid, block, arguments, shared, message in [
            (1, 32, (first[0], np.int32(0), first[2], last), 256, "wrong type"),
            (1, 32, (*first, on_host), 256, "is a ndarray"),
            (1, 32, (*first, np.uint64(on_host.ctypes.data)), 256, "memory of this device"),
            (2**31, 32, (*first, last), 256, "cannot run"),
            (1, 1024, (*first, last), 256, "cannot run"),
            (1, 32, (*first, last), 50_000, "shared memory"),
        ]:
            with pytest.raises(DeviceFault, match=message):
                kernel((grid,), (block,), arguments, shared_mem=shared)
        with pytest.raises(DeviceFault, match="memory of the host"):
            cupy.cuda.runtime.memcpyAsync(found.data.ptr, found.data.ptr, 4, 1, 0)
        with pytest.raises(TypeError, match="Implicit conversion"):
            np.asarray(found)
        with pytest.raises(TypeError, match="Unsupported type"):
            found += on_host


@emulated
def test_a_write_past_an_allocation_is_noticed():
    with pytest.raises(DeviceFault, match="outside an allocation"), emulated_gpus():
        memory = Memory(find_gpu(0))
        spans, starts = memory.upload(np.array([(0, 0, 2)], SUBTREE)), memory.zeros(1, np.int64)
        grown, out = (Group("Tree", nodes=memory.zeros(n, NODE)) for n in (2, 1))
        moves = {"spans": spans, "starts": starts, "n_values": 0}
        memory.gpu.launch("pack_subtrees", Shape(1, 32), grown=grown, **moves, out=out)
