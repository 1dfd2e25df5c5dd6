"""Every part of the script for workstations runs, with stand-ins for other libraries."""

import runpy
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from jtree_kernels.cuda.runtime.gpu import load_cupy
from tests.cuda.test_devices import Tensor
from tests.support.emulator import cudf_stand_in, emulated_gpus
from tests.support.emulator.fixtures import EMULATED

pytestmark = [*EMULATED, pytest.mark.slow]

SCRIPT = Path(__file__).parents[2] / "asv_bench" / "gpu_check.py"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*parts, **modules):
        monkeypatch.setattr(sys, "argv", ["gpu_check", "--rows", "40", "--trees", "2", *parts])
        monkeypatch.setattr(sys, "path", list(sys.path))
        monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        for name, module in modules.items():
            monkeypatch.setitem(sys.modules, name, module)
        with emulated_gpus(), pytest.raises(SystemExit, match="0"):
            runpy.run_path(str(SCRIPT), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


def count(start, lines):
    return sum(line.startswith(start) for line in lines)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_the_parts_that_need_no_other_library(run):
    lines = run(**dict.fromkeys(["xgboost", "torch", "jax", "cudf"]))
    assert (count("same", lines), count("skipped", lines)) == (17, 4)
    assert any("grow_subtrees" in line for line in lines)


class OnHost:
    """One of XGBoost's estimators, which is asked for a GPU but runs on the CPU."""

    def __init__(self, kind, *, device, **options):
        assert device == "cuda:0"
        self._model = kind(n_jobs=1, **options)

    def fit(self, X, y):
        self._model.fit(X.get(), y.get())

    def predict(self, X):
        return self._model.predict(X.get())


@pytest.mark.filterwarnings("error:(?s).*Parameters.*are not used")
def test_the_race_with_xgboost(run):
    real = pytest.importorskip("xgboost")
    kinds = {
        name: partial(OnHost, getattr(real, name)) for name in ("XGBClassifier", "XGBRegressor")
    }
    xgboost = SimpleNamespace(build_info=lambda: real.build_info() | {"USE_CUDA": True}, **kinds)
    assert sum("XGBoost" in line for line in run("xgboost", xgboost=xgboost)) == 12


def test_other_libraries_arrays(run):
    def tensor(array, device):
        return Tensor(load_cupy().asarray(array))

    def without_cuda(kind):
        raise RuntimeError(f"Unknown backend: {kind!r} requested")

    torch, cudf = SimpleNamespace(as_tensor=tensor), cudf_stand_in.cudf_module()
    for devices, n_same in [(lambda kind: ["the card"], 3), (without_cuda, 2)]:
        jax = SimpleNamespace(device_put=tensor, devices=devices)
        assert count("same", run("libraries", torch=torch, jax=jax, cudf=cudf)) == n_same
