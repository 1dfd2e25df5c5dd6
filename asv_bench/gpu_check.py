"""Check that a GPU grows the CPU's trees at scale, then time it, profile it and race XGBoost on it.

    python asv_bench/gpu_check.py [--rows 10000000] [--gpu 0] [part ...]

It needs this checkout, jtree's runtime dependencies and CuPy; jtree need not be installed. A part
that fails does not stop the others. The exit status is 1 if one fails, or if any result differs.
"""

import argparse
import importlib
import os
import sys
import time
import traceback
from functools import cache, partial
from pathlib import Path

import numpy as np
from sklearn.base import clone

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(CHECKOUT / folder) for folder in (".", "kernels", "asv_bench")]

from benchmarks import tables  # noqa: E402
from benchmarks.gpu_profile import print_profile  # noqa: E402

import jtree  # noqa: E402
from jtree_kernels.cuda.runtime.gpu import find_gpu  # noqa: E402
from jtree_kernels.cuda.runtime.memory import Memory  # noqa: E402
from jtree_kernels.runtime.team import usable_cores  # noqa: E402

TREES = [("binary", 8), ("regression", 8), ("noise", 8), ("binary", None)]
FOREST_SHARE, PREPARED_SHARE = 10, 100  # they take such a part of the rows
XGBOOST_DEPTH = 20  # for a fully grown tree: it keeps a histogram for every node of a depth


def milliseconds(action, repeats=3):
    """The best of several runs. jtree's calls return once the device is done."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - start))
    return min(times)


def show(label, time_taken, note=""):
    print(f"  {label:52} {time_taken:9.1f} ms  {note}", flush=True)


def same_trees(first, second):
    both = (model._ensemble.trees for model in (first, second))
    return all(
        ours.tobytes() == theirs.tobytes()
        for own_tree, other_tree in zip(*both, strict=True)
        for ours, theirs in zip(own_tree.arrays, other_tree.arrays, strict=True)
    )


def installed(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        print(f"skipped   {name} is not installed")


def tree_for(case, **options):
    return getattr(jtree, "DecisionTree" + case.kind)(**options)


class Check:
    """Each public method is a part."""

    def __init__(self, gpu, n_rows, n_trees):
        self._gpu, self._n_rows, self._n_trees, self.n_different = gpu, n_rows, n_trees, 0
        self._case = cache(self._case)

    def _case(self, name, share=1):
        """A table on the host, and its X and y on the device."""
        case = tables.HEADLINE[name](max(self._n_rows // share, 40))
        return case, self._gpu.cupy.asarray(case.X), self._gpu.cupy.asarray(case.y)

    def _report(self, label, is_same):
        print(f"{'same' if is_same else 'DIFFERENT':9} {label}", flush=True)
        self.n_different += not is_same

    def _compare(self, label, on_gpu, on_cpu, X_on_gpu, X):
        if on_gpu.device_ != self._gpu.name:
            raise RuntimeError(f"{label} was fitted on {on_gpu.device_}.")
        predicts_same = np.array_equal(on_gpu.predict(X_on_gpu).get(), on_cpu.predict(X))
        self._report(" ".join(label.split()), predicts_same and same_trees(on_gpu, on_cpu))

    def parity(self):
        """The algorithms and policies, on a table with gaps and, for some, categories."""
        n_rows, upload = max(self._n_rows // 30, 60), self._gpu.cupy.asarray
        rng, case = np.random.default_rng(0), tables.regression(n_rows, 8)
        X, labels = case.X, np.digitize(case.y, np.quantile(case.y, [0.3, 0.6]))
        X[:, 6], X[:, 7] = rng.integers(0, 40, n_rows), (labels + rng.integers(0, 4, n_rows)) % 5
        X[rng.random(X.shape) < 0.05] = np.nan
        levels, chances = {"categorical_features": [6, 7], "max_depth": 12}, rng.random(n_rows)
        drawn = {"splitter": "random", "max_features": 3, "random_state": 0}
        boosted = {"max_iter": min(self._n_trees, 5), "early_stopping": True, "random_state": 0}
        for model, y, weights in [
            (jtree.DecisionTreeClassifier(), labels, chances),
            (jtree.DecisionTreeRegressor(), case.y, None),
            (jtree.DecisionTreeClassifier(criterion="entropy"), labels, None),
            (jtree.DecisionTreeClassifier(missing="surrogate", **levels), labels, None),
            (jtree.DecisionTreeRegressor(missing="fractional", **levels), case.y, chances),
            (jtree.DecisionTreeClassifier(criterion="entropy", **drawn), labels, None),
            (jtree.C45Classifier(prune=False, **levels), labels, None),
            (jtree.RandomForestClassifier(4, random_state=0, **levels), labels, None),
            (jtree.RandomForestRegressor(4, random_state=0, max_depth=12), case.y, chances),
            (jtree.HistGradientBoostingClassifier(**boosted, **levels), labels, None),
            (jtree.HistGradientBoostingRegressor(**boosted, subsample=0.7), case.y, chances),
        ]:
            on_gpu = [None if each is None else upload(each) for each in (X, y, weights)]
            found, expected = clone(model).fit(*on_gpu), model.fit(X, y, weights)
            self._compare(f"{model}, {n_rows:,} rows", found, expected, on_gpu[0], X)

    def trees(self):
        for name, depth in TREES:
            case, X, y = self._case(name)
            on_cpu = tree_for(case, max_depth=depth)
            on_gpu = clone(on_cpu).set_params(device=self._gpu.name).fit(X, y)  # compiles
            on_cpu.fit(case.X, case.y)
            label = f"{name}, {len(X):,} x {X.shape[1]}, depth {depth}"
            self._compare(f"{label}, {on_cpu.tree_.node_count:,} nodes", on_gpu, on_cpu, X, case.X)
            self._time(on_gpu, on_cpu, case, X, y)

    def _time(self, on_gpu, on_cpu, case, X, y):
        show("predict", milliseconds(partial(on_gpu.predict, X), 5))
        show("predict on the CPU", milliseconds(partial(on_cpu.predict, case.X), 2))
        show("fit from the device", milliseconds(partial(on_gpu.fit, X, y)))
        show("first predict, with the upload", milliseconds(partial(on_gpu.predict, X), 1))
        show("fit from NumPy", milliseconds(partial(on_gpu.fit, case.X, case.y), 2))
        show("fit on the CPU", milliseconds(partial(on_cpu.fit, case.X, case.y), 1))
        print_profile(self._gpu, partial(on_gpu.fit, X, y))

    def forest(self):
        case, X, y = self._case("binary", FOREST_SHARE)
        on_cpu = jtree.RandomForestClassifier(self._n_trees, random_state=0)
        on_gpu = clone(on_cpu).set_params(device=self._gpu.name).fit(X, y)
        label = f"forest of {self._n_trees} full trees, {len(X):,} x {X.shape[1]}"
        self._compare(label, on_gpu, on_cpu.fit(case.X, case.y), X, case.X)
        self._time(on_gpu, on_cpu, case, X, y)
        on_gpu.set_params(oob_score=True)
        show("fit with oob_score", milliseconds(partial(on_gpu.fit, X, y), 1))

    def upload(self):
        """How fast a host table reaches the device."""
        X, memory = self._case("binary")[0].X, Memory(self._gpu)
        for layout, parts in [
            ("one array", [X]),
            ("a frame's columns", list(np.asfortranarray(X).T)),
            ("all but one column", [X[:, 1:]]),
        ]:
            buffers = [memory.empty(part.size, part.dtype) for part in parts]
            for n_threads in sorted({1, min(4, usable_cores()), usable_cores()}):
                time_taken = milliseconds(partial(memory.upload_to, buffers, parts, n_threads))
                speed = sum(part.nbytes for part in parts) / time_taken / 1e6
                show(f"{layout}, {n_threads} threads", time_taken, f"{speed:.1f} GB/s")

    def prepared(self):
        case, X, y = self._case("binary", PREPARED_SHARE)
        fit = partial(tree_for(case, max_depth=8).fit, jtree.prepare(X), y)
        show(f"fit from a prepared table, {len(X):,} rows, depth 8", milliseconds(fit, 10))
        print_profile(self._gpu, fit)

    def boosting(self):
        _, X, y = self._case("binary")
        model = jtree.HistGradientBoostingClassifier(max_iter=self._n_trees, early_stopping=False)
        fit = partial(model.fit, X, y)
        time_taken = milliseconds(fit, 2)
        show(f"{self._n_trees} rounds, {len(X):,} rows", time_taken, f"on {model.device_}")
        show("predict", milliseconds(partial(model.predict_proba, X)))
        print_profile(self._gpu, fit)

    def xgboost(self):
        """On the same card and device arrays. Its trees cut at the edges of 256 bins."""
        if not (xgboost := installed("xgboost")):
            return
        if not xgboost.build_info()["USE_CUDA"]:
            print("skipped   this XGBoost has no CUDA")
            return
        plain = {"device": self._gpu.name, "reg_lambda": 0, "min_child_weight": 0}
        for name, depth in TREES:
            case, X, y = self._case(name)
            kind = getattr(xgboost, "XGB" + case.kind)
            theirs = kind(n_estimators=1, max_depth=depth or XGBOOST_DEPTH, **plain)
            self._race(f"{name}, depth {depth}", tree_for(case, max_depth=depth), theirs, X, y)
        _, X, y = self._case("binary", FOREST_SHARE)
        theirs = xgboost.XGBClassifier(
            n_estimators=1,
            num_parallel_tree=self._n_trees,
            max_depth=XGBOOST_DEPTH,
            subsample=0.632,
            colsample_bynode=5 / X.shape[1],
            **plain,
        )
        self._race("forest", jtree.RandomForestClassifier(self._n_trees), theirs, X, y)
        _, X, y = self._case("binary")
        rounds, shape = self._n_trees, {"max_depth": 8, "learning_rate": 0.1}
        ours = jtree.HistGradientBoostingClassifier(
            max_iter=rounds, max_leaf_nodes=256, early_stopping=False, **shape
        )
        theirs = xgboost.XGBClassifier(n_estimators=rounds, device=self._gpu.name, **shape)
        self._race("boosting, depth 8", ours, theirs, X, y)

    def _race(self, label, ours, theirs, X, y):
        for step, arguments in [("fit", (X, y)), ("predict", (X,))]:
            own, other = (
                milliseconds(partial(getattr(model, step), *arguments), 2)
                for model in (ours, theirs)
            )
            show(
                f"{label}: {step}", own, f"XGBoost {other:.1f} ms, {other / own:.2f} times as long"
            )

    def threads(self):
        """How the CPU beside the card scales."""
        case, n_cores = self._case("binary")[0], usable_cores()
        counts = sorted({min(2**power, n_cores) for power in range(n_cores.bit_length() + 1)})
        for depth in (8, None):
            fits = [
                partial(tree_for(case, max_depth=depth, n_jobs=n).fit, case.X, case.y)
                for n in counts
            ]
            fits[-1]()  # compiles
            times = [milliseconds(fit, 1) for fit in fits]
            for n_jobs, own in zip(counts, times, strict=True):
                show(
                    f"depth {depth}, {n_jobs} threads",
                    own,
                    f"{times[0] / own:.1f} times one's speed",
                )

    def many_cells(self):
        """Past 2^31 cells, with the signal in the last columns. The others are one, repeated."""
        n_rows, n_features, upload = min(self._n_rows, 2**21), 1030, self._gpu.cupy.asarray
        label = f"{n_rows * n_features:,} cells"
        if self._gpu.free_bytes() < 6 * n_rows * n_features:
            print(f"skipped   {label}: too little device memory")
            return
        narrow = np.random.default_rng(1).integers(0, 200, (n_rows, 3), np.uint8)
        y = (narrow[:, 1] > 70) ^ (narrow[:, 2] > 120)
        on_gpu = upload(narrow).take(upload([0] * (n_features - 2) + [1, 2]), axis=1)
        found, expected = (
            jtree.DecisionTreeClassifier(max_depth=3).fit(X, y) for X in (on_gpu, narrow)
        )
        self._report(label, np.array_equal(found.apply(on_gpu).get(), expected.apply(narrow)))

    def libraries(self):
        """Other libraries' arrays. Last, since importing cuDF changes CuPy's allocator."""
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes the card
        case = self._case("binary", PREPARED_SHARE)[0]
        expected = tree_for(case, max_depth=8).fit(case.X, case.y)
        for name, convert in [
            ("torch", lambda torch, array: torch.as_tensor(array, device=self._gpu.name)),
            ("jax", lambda jax, array: jax.device_put(array, jax.devices("gpu")[self._gpu.index])),
            ("cudf", lambda cudf, array: (cudf.Series, cudf.DataFrame)[array.ndim - 1](array)),
        ]:
            if not (library := installed(name)):
                continue
            try:
                X, y = convert(library, case.X), convert(library, case.y)
            except (AssertionError, RuntimeError) as error:  # torch's and JAX's without CUDA
                print(f"skipped   {name} cannot use the GPU: {error}")
                continue
            self._compare(name, clone(expected).fit(X, y), expected, X, case.X)


def main():
    parts = [name for name in vars(Check) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="part", help=f"of {', '.join(parts)}")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--trees", type=int, default=100, help="of a forest; rounds of boosting")
    parser.add_argument("--gpu", type=int, default=0, help="the GPU's number")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    gpu, n_failed = find_gpu(arguments.gpu), 0
    print(f"{gpu.name}: {gpu.n_multiprocessors} multiprocessors; {usable_cores()} CPU threads")
    check = Check(gpu, arguments.rows, arguments.trees)
    with gpu.current():
        for part in arguments.parts or parts:
            print(f"---- {part}", flush=True)
            try:
                getattr(check, part)()
            except Exception:
                traceback.print_exc()
                n_failed += 1
            gpu.cupy.get_default_memory_pool().free_all_blocks()  # for the next part's fits
    return int(n_failed + check.n_different > 0)


if __name__ == "__main__":
    sys.exit(main())
