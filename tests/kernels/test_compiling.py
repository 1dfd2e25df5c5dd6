"""The cache of compiled kernels, with and without Numba's internals, and compiling ahead."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import jtree
import jtree_kernels
from jtree.__main__ import main
from tests.support.scripts import run_script

AS_NEWER_NUMBA = """
import numba, sys
numba.version_info = numba.version_info._replace(short=(9, 0))
sys.modules["jtree_kernels.runtime.numba_internals"] = None  # any import of it fails
"""
both_ways = pytest.mark.parametrize("numba", ["", AS_NEWER_NUMBA], ids=["known", "newer"])
CALL = """
from numba.core import event
from jtree_kernels.caller import answer
with event.install_recorder("numba:compile") as compilations:
    print(answer(), "compiled" if compilations.buffer else "loaded")
"""


@pytest.fixture
def package(tmp_path):
    """A copy of the runtime, with a kernel that calls a subroutine in another file."""
    source, copy = Path(jtree_kernels.__file__).parent, tmp_path / "jtree_kernels"
    shutil.copytree(source / "runtime", copy / "runtime")
    (copy / "__init__.py").touch()
    imports = "from jtree_kernels.runtime.jit import kernel, subroutine\n"
    (copy / "callee.py").write_text(f"{imports}@subroutine\ndef number(): return 1")
    imports += "from jtree_kernels.callee import number\n"
    (copy / "caller.py").write_text(f"{imports}@kernel\ndef answer(): return number()")
    return copy


def call(numba, package, cache):
    environment = {"NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    return run_script(numba, CALL, folder=package.parent, **environment)


def edit(package):
    callee = package / "callee.py"
    callee.write_text(callee.read_text().replace("return 1", "return 2"))


@both_ways
def test_a_damaged_or_outdated_cache_is_replaced(numba, package, tmp_path):
    cache = tmp_path / "cache"
    assert call(numba, package, cache) == ["1", "compiled"]
    for kept in (0, 0.5):
        files = [file for file in cache.rglob("*") if file.is_file()]
        assert files
        for file in files:
            file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)].rstrip(b"."))
        assert call(numba, package, cache) == ["1", "compiled"]
    assert call(numba, package, cache) == ["1", "loaded"]
    edit(package)
    assert call(numba, package, cache) == ["2", "compiled"]


def test_a_kernel_under_cuda_is_keyed_by_the_sources_there_too(package, tmp_path):
    (cuda := package / "cuda").mkdir()
    for file in (package / "callee.py", package / "caller.py"):
        (cuda / file.name).write_text(file.read_text().replace(".callee", ".cuda.callee"))
    (package / "caller.py").write_text("from jtree_kernels.cuda.caller import answer")
    assert call("", package, tmp_path / "cache") == ["1", "compiled"]
    edit(cuda)
    assert call("", package, tmp_path / "cache") == ["2", "compiled"]


@both_ways
def test_an_unwritable_cache_never_gives_stale_code(numba, package, tmp_path):
    (tmp_path / "file").touch()  # which not even root can make a folder in
    assert call(numba, package, tmp_path / "file" / "cache") == ["1", "compiled"]
    edit(package)
    assert call(numba, package, tmp_path / "file" / "cache") == ["2", "compiled"]


@both_ways
def test_a_kernel_can_call_one_that_was_loaded_from_the_cache(numba, package, tmp_path):
    assert call(numba, package, tmp_path) == ["1", "compiled"]
    script = "from jtree_kernels.runtime.jit import kernel; print(kernel(lambda: answer() + 1)())"
    environment = {"folder": tmp_path, "NUMBA_CACHE_DIR": str(tmp_path)}
    assert run_script(numba, CALL, script, **environment) == ["1", "loaded", "2"]


def test_sources_in_a_zip_file_key_the_cache_too(package, tmp_path):
    for expected in "12":
        archive = shutil.make_archive(tmp_path / "zipped", "zip", tmp_path, package.name)
        script = f"import sys; sys.path.insert(0, {archive!r})"
        cache = str(tmp_path / "cache")
        assert run_script(script, CALL, NUMBA_CACHE_DIR=cache) == [expected, "compiled"]
        edit(package)


FIT = """
import hashlib, numpy as np, jtree
X = np.random.default_rng(0).normal(size=(12_000, 6))
model = jtree.DecisionTreeClassifier(n_jobs=2).fit(X, X[:, 0] * X[:, 1] > X[:, 2])
print(*(hashlib.sha256(a.tobytes()).hexdigest() for a in (*model.tree_.arrays, model.predict(-X))))
"""


@pytest.mark.slow
def test_a_newer_numba_grows_the_same_tree_without_the_internals():
    assert run_script(AS_NEWER_NUMBA, FIT) == run_script(FIT)


@pytest.mark.slow
def test_nothing_is_left_to_compile_after_precompile(capsys):
    main(["precompile", "DecisionTreeClassifier", "--n-jobs", "1"])
    assert any(Path(capsys.readouterr().out.split(" in ", 1)[1].strip()).iterdir())
    script = """
        import pickle, numpy as np, pandas as pd, jtree
        from numba.core import event
        rng = np.random.default_rng(1)
        X = rng.normal(size=(30_000, 5)) * (rng.random((30_000, 5)) < 0.2)
        y = rng.choice(["a", "b", "c"], len(X))
        frame = pd.DataFrame(X.astype("f4")).add_prefix("x").assign(town=rng.permutation(y))
        frozen = X.copy()
        frozen.flags.writeable = False
        with event.install_recorder("numba:compile") as compilations:
            heads = frame[:99], frame[:9999], X[:20_000].round(1) + 1
            for table in (X, frozen, X[:, ::2], (X * 9).astype("i2"), frame, *heads):
                n = len(table)
                for options in ({}, {"class_weight": "balanced"}, {"max_leaf_nodes": 9}):
                    model = jtree.DecisionTreeClassifier(**options).fit(table, y[:n])
                    model = pickle.loads(pickle.dumps(model))
                    model.predict(table), model.predict_proba(table[:1]), model.apply(table)
                    model.feature_importances_, jtree.export_text(model, max_depth=2)
        print(*{e.data["dispatcher"].py_func.__name__ for _, e in compilations.buffer})
    """
    assert run_script(script) == []


def test_precompile_refuses_what_it_cannot_do(tmp_path, monkeypatch, capsys):
    for wrong in (jtree.DecisionTreeClassifier, np.zeros(1)):
        with pytest.raises(TypeError, match="jtree's estimators"):
            jtree.precompile([wrong])
    with pytest.raises(SystemExit):
        main(["precompile", "Shrub"])
    assert "Shrub is not one of" in capsys.readouterr().err
    (tmp_path / "file").touch()
    monkeypatch.setattr("jtree.precompiling.CACHE_FOLDER", tmp_path / "file" / "cache")
    with pytest.raises(SystemExit):
        main(["precompile"])
    assert "Cannot precompile" in capsys.readouterr().err
