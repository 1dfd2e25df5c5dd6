"""Check that a GPU grows the CPU's trees at scale, then time both and profile the GPU's kernels.

    python examples/gpu_check.py [--rows 10000000] [--gpu 0]

It needs this checkout, jtree's runtime dependencies and CuPy; jtree need not be installed. The
exit status is 1 if any tree or prediction differs.
"""

import argparse
import os
import sys
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
from sklearn.base import clone

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(CHECKOUT / folder) for folder in (".", "kernels", "asv_bench")]

from benchmarks import tables  # noqa: E402

import jtree  # noqa: E402
from jtree_kernels.cuda.runtime import sources  # noqa: E402
from jtree_kernels.cuda.runtime.gpu import Gpu, find_gpu  # noqa: E402

# Milliseconds on an H100 at ten million rows: a fit from the device, from the host, and predict.
TARGETS = {
    ("binary", 8): (30, 150, 2),
    ("regression", 8): (30, 150, 2),
    ("binary", None): (400, 520, None),
}


def report(label, is_same):
    print(f"{'same' if is_same else 'DIFFERENT':9} {label}", flush=True)
    return is_same


def same_trees(first, second):
    pairs = zip(first.tree_.arrays, second.tree_.arrays, strict=True)
    return all(ours.tobytes() == theirs.tobytes() for ours, theirs in pairs)


def milliseconds(action, repeats):
    """The best of several runs. jtree's calls return once the device is done."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - start))
    return min(times)


def check_options(gpu, n_rows):
    """The algorithms and policies, on a table with gaps and categories."""
    rng, case = np.random.default_rng(0), tables.regression(n_rows, 8)
    X, labels = case.X, np.digitize(case.y, np.quantile(case.y, [0.3, 0.6]))
    X[:, 6], X[:, 7] = rng.integers(0, 40, n_rows), (labels + rng.integers(0, 4, n_rows)) % 5
    X[rng.random(X.shape) < 0.05] = np.nan
    shared = {"categorical_features": [6, 7], "max_depth": 12}
    drawn = {"splitter": "random", "max_features": 3, "random_state": 0}
    all_same = True
    for model, y, weights in [
        (jtree.DecisionTreeClassifier(missing="surrogate"), labels, None),
        (jtree.DecisionTreeRegressor(missing="fractional"), case.y, rng.random(n_rows)),
        (jtree.DecisionTreeClassifier(criterion="entropy", **drawn), labels, None),
        (jtree.C45Classifier(prune=False), labels, None),
    ]:
        label, on_gpu = f"{model}, {n_rows:,} rows", gpu.cupy.asarray(X)
        expected = clone(model).set_params(**shared).fit(X, y, weights)
        found = clone(expected).fit(on_gpu, y, weights)
        predicts_same = np.array_equal(found.predict(on_gpu).get(), expected.predict(X))
        all_same &= report(label, same_trees(found, expected) and predicts_same)
    return all_same


def check_many_cells(gpu):
    """Past 2^31 cells, with the signal in the last columns. The others are one, repeated."""
    n_rows, n_features = 2**21, 1030
    if gpu.free_bytes() < 6 * n_rows * n_features:
        print("skipped   more than 2^31 cells: too little device memory")
        return True
    narrow = np.random.default_rng(1).integers(0, 200, (n_rows, 3), np.uint8)
    y = (narrow[:, 1] > 70) ^ (narrow[:, 2] > 120)
    on_gpu = gpu.cupy.asarray(narrow).take(gpu.cupy.asarray([0] * (n_features - 2) + [1, 2]), 1)
    found, expected = (
        jtree.DecisionTreeClassifier(max_depth=3).fit(X, y) for X in (on_gpu, narrow)
    )
    is_same = np.array_equal(found.apply(on_gpu).get(), expected.apply(narrow))
    return report("more than 2^31 cells", is_same)


def print_profile(gpu, fit, total):
    """Each kernel alone, with a wait on both sides: the rest is the host's work and the copies."""
    spent, launches, launch = Counter(), Counter(), Gpu.launch

    def timed(self, name, *arguments, **options):
        gpu.synchronize()
        start = time.perf_counter()
        launch(self, name, *arguments, **options)
        gpu.synchronize()
        spent[name] += 1000 * (time.perf_counter() - start)
        launches[name] += 1

    with mock.patch.object(Gpu, "launch", timed):
        fit()
    for name, time_spent in spent.most_common():
        stage = sources.kernels()[name].file.removesuffix(".cu")
        print(f"    {stage:20} {name:22} {launches[name]:6} launches {time_spent:9.2f} ms")
    print(f"    {'host and copies, at least':59} {max(total - spent.total(), 0):9.2f} ms")


def race(gpu, name, case, depth):
    on_cpu = getattr(jtree, "DecisionTree" + case.kind)(max_depth=depth)
    on_gpu, small = clone(on_cpu).set_params(device=gpu.name), case.head(100_000)
    X, y = gpu.cupy.asarray(case.X), gpu.cupy.asarray(case.y)
    on_cpu.fit(small.X, small.y).predict(small.X)  # compiles
    predicted = on_gpu.fit(X, y).predict(X).get()
    cpu_fit = milliseconds(lambda: on_cpu.fit(case.X, case.y), 1)
    is_same = same_trees(on_gpu, on_cpu) and np.array_equal(predicted, on_cpu.predict(case.X))
    cpu_predict = milliseconds(lambda: on_cpu.predict(case.X), 2)
    gpu_predict = milliseconds(lambda: on_gpu.predict(X), 5)
    from_device = milliseconds(lambda: on_gpu.fit(X, y), 3)
    from_host = milliseconds(lambda: on_gpu.fit(case.X, case.y), 3)
    label = f"{name}, {len(X):,} x {X.shape[1]}, depth {depth}, {on_cpu.tree_.node_count:,} nodes"
    is_same = report(label, is_same and same_trees(on_gpu, on_cpu))
    for step, ours, cpus, target in zip(
        ("fit from the device", "fit from the host", "predict"),
        (from_device, from_host, gpu_predict),
        (cpu_fit, cpu_fit, cpu_predict),
        TARGETS.get((name, depth), [None] * 3),
        strict=True,
    ):
        aim = f"; H100 target {target} ms" if target else ""
        print(f"  {step:20} {ours:9.1f} ms   (CPU {cpus:.1f} ms{aim})")
    print_profile(gpu, lambda: on_gpu.fit(X, y), from_device)
    return is_same


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--gpu", type=int, default=0, help="the GPU's number")
    arguments = parser.parse_args()
    gpu, results = find_gpu(arguments.gpu), []
    print(f"{gpu.name}: {gpu.n_multiprocessors} multiprocessors; {os.cpu_count()} CPU threads")
    with gpu.current():
        for name, depths in [("binary", [8, None]), ("regression", [8]), ("noise", [8])]:
            case = tables.HEADLINE[name](arguments.rows)
            results += [race(gpu, name, case, depth) for depth in depths]
        results += [check_options(gpu, max(arguments.rows // 30, 100)), check_many_cells(gpu)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
