"""Measure the tables of docs/performance.md in one run, and draw its chart."""

import argparse
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from benchmarks import accuracy, boosting, options, partitions, scale, sparse, tables
from benchmarks.contest import contest, leads
from benchmarks.forests import FORESTS, SHALLOW_DEPTHS, shallow_sizes, sizes
from benchmarks.forests import fit as fit_forest

import jtree

NAMES = {
    "sklearnex": "oneDAL",
    "lightgbm": "LightGBM",
    "xgboost": "XGBoost",
    "sklearn": "scikit-learn",
}


def race(names, depths=(8, None), n_trees=1, entrants=None):
    """Print a row per table; return the leads in fitting."""
    fit_leads = {}
    for name in names:
        case = tables.TABLES[name]()
        cells = [name, "{:,} × {:,}".format(*case.X.shape)]
        for depth in depths:
            results = contest(case, depth, n_trees, entrants)
            fitting, predicting = leads(results)
            fastest = min(set(results) - {"jtree"}, key=results.get)
            cells += [
                f"{results['jtree'][0] * 1000:,.0f} ms",
                f"**{fitting:.1f}×** {NAMES[fastest]}",
            ]
            cells.append(f"{predicting:.1f}×")
            fit_leads[name, depth] = fitting
        print("|", " | ".join(cells), "|", flush=True)
    return fit_leads


def headline():
    import matplotlib.pyplot as plt

    fit_leads, names = race(tables.HEADLINE), list(tables.HEADLINE)
    figure, ax = plt.subplots(figsize=(7, 3.4), layout="constrained")
    for offset, depth, label in ((-0.2, 8, "depth 8"), (0.2, None, "fully grown")):
        widths = [fit_leads[name, depth] for name in names]
        ax.bar_label(
            ax.barh(np.arange(len(names)) + offset, widths, 0.38, label=label), fmt=" %.1f×"
        )
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set_yticks(range(len(names)), names)
    ax.set_xlabel("fit: times faster than the fastest of oneDAL, LightGBM and XGBoost")
    ax.invert_yaxis()
    ax.margins(x=0.1)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, loc="lower right")
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "lead.png", dpi=130)


def shapes():
    race(tables.SHAPES)


def forests():
    race(["binary", "flights", "fashion"], [None], 20, ["jtree", "sklearnex"])


def forest_kinds():
    for name, (make, n_trees) in FORESTS.items():
        case = make()
        results = contest(case, None, n_trees, ["jtree", "sklearnex"])
        cells = [name, "{:,} × {:,}".format(*case.X.shape), str(n_trees)]
        for seconds, lead in zip(results["jtree"], leads(results), strict=True):
            cells += [f"{seconds * 1000:,.1f} ms", f"**{lead:.1f}×**"]
        cells += [f"{part:.0%}" for part in sizes(fit_forest(case, n_trees), case.X)]
        print("|", " | ".join(cells), "|", flush=True)


def shallow_forests():
    for depth in SHALLOW_DEPTHS:
        print("|", depth, "|", " | ".join(f"{part:.0%}" for part in shallow_sizes(depth)), "|")


def sparse_tables():
    for name in sparse.TABLES:
        cells = [name]
        for model in sparse.MODELS:
            results = sparse.race(name, model)
            cells.append(f"{results['jtree'][0]:.2g}, **{leads(results)[0]:.1f}×**")
        print("|", " | ".join(cells), "|", flush=True)


def sparse_prediction():
    for name, make in sparse.TABLES.items():
        case = make()
        times = (sparse.race_predictions(case, model) for model in sparse.MODELS)
        cells = [f"{ours * 1000:.3g}, **{theirs / ours:.1f}×**" for ours, theirs in times]
        print("|", " | ".join([name, *cells]), "|", flush=True)


def losses():
    for name in accuracy.TABLES:
        X, y = accuracy.load(name)
        most_levels = max(X.select_dtypes(exclude=["number", "bool"]).nunique())
        cells = [name, f"{len(X):,}", f"{most_levels:,}"]
        for family in accuracy.FAMILIES:
            ours, peers = accuracy.our_loss(family, X, y), accuracy.peers_losses(family, X, y)
            cells += [*(f"{loss:.3f}" for loss in (ours, *peers)), f"**{ours / min(peers):.2f}**"]
        print("|", " | ".join(cells), "|", flush=True)


def boosted():
    for name in boosting.CASES:
        results = boosting.contest(name)
        fit, predict, loss, memory = boosting.ratios(results)
        fastest = min(set(results) - {"jtree"}, key=results.get)
        cells = [name, f"{results['jtree'][0]:.3g} s", f"**{fit:.1f}×** {fastest}"]
        print(
            "|",
            " | ".join([*cells, f"{predict:.1f}×", f"{loss:.3f}", f"{memory:.2f}"]),
            "|",
            flush=True,
        )


RPART = """
d <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
cat(system.time(rpart::rpart(y ~ ., d, cp = 0, xval = 0, maxcompete = 0))[["elapsed"]])
"""


def classics():
    """Needs Debian's weka and r-cran-rpart. Only their own timings of the fit count."""
    X, y = options.mixed_frame(200_000)
    for name in X.select_dtypes("category"):
        X[name] = X[name].cat.rename_categories("level{:.0f}".format)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/table.csv"
        X.assign(y=np.where(y, "yes", "no")).to_csv(path, index=False)
        j48 = ["java", "-Xmx8g", "-cp", "/usr/share/java/weka.jar", "weka.classifiers.trees.J48"]
        output = subprocess.check_output([*j48, "-t", path, "-no-cv"], text=True)
        j48_seconds = float(re.findall(r"build model: ([\d.]+)", output)[0])
        rpart_seconds = float(subprocess.check_output(["Rscript", "-e", RPART, path]))
    like_rpart = jtree.DecisionTreeClassifier(
        missing="surrogate",
        min_samples_split=20,
        min_samples_leaf=7,
        max_depth=30,
        ccp_risk="error",
    )
    for name, theirs, model in (
        ("J48", j48_seconds, jtree.C45Classifier()),
        ("rpart", rpart_seconds, like_rpart),
    ):
        ours = options.warm_seconds(model, X, y)
        print(f"| {name} | {theirs:.1f} s | {ours:.2f} s | {theirs / ours:.0f}× |")


def hundred_million():
    """Writes an 11 GB file to the temporary folder: ten jittered copies of a tenth."""
    case, rng = tables.classes(10_000_000), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/X", "wb") as file:
            for _ in range(10):
                (case.X + rng.uniform(-0.01, 0.01, 28).astype(np.float32)).tofile(file)
        X, y = np.memmap(f"{folder}/X", np.float32, "r", shape=(10**8, 28)), np.tile(case.y, 10)
        model = jtree.DecisionTreeClassifier(max_depth=8).fit(X[:100_000], y[:100_000])
        del case
        X.max()  # so that the mapped pages are counted before the fit
        start = time.perf_counter()
        peak = scale.peak_beyond(lambda: model.fit(X, y))[0]
        print(f"{time.perf_counter() - start:.1f} s, {peak / 1e9:.1f} GB beyond the input")


def dask_speed():
    for name in ("binary", "regression"):
        case = partitions.TABLES[name](partitions.N_ROWS)
        for depth in (8, None):
            files, memory = partitions.race(case, depth)
            print(f"| {name} | {depth} | {files:.1f} s | {memory:.2f} s | {files / memory:.1f}× |")


def dask_traffic():
    for name in ("binary", "noise"):
        for n_rows in partitions.Rounds.params[1]:
            by_depth = partitions.traffic(partitions.TABLES[name](n_rows), 8)
            cells = [
                f"{rounds}, {histograms / 1e6:.1f} + {rest / 1e6:.2f}"
                for rounds, histograms, rest in by_depth.values()
            ]
            print("|", " | ".join([name, f"{n_rows:,}", *cells]), "|", flush=True)


def dask_memory():
    n_rows, seconds, peaks = partitions.beyond_memory()
    print(f"{n_rows:,} rows, {seconds:.0f} s; MB of the driver and each worker: {peaks // 10**6}")


if __name__ == "__main__":
    sections = {
        f.__name__: f
        for f in (
            headline,
            shapes,
            forests,
            forest_kinds,
            shallow_forests,
            boosted,
            sparse_tables,
            sparse_prediction,
            losses,
            classics,
            hundred_million,
            dask_speed,
            dask_traffic,
            dask_memory,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="+", choices=sections)
    for section in parser.parse_args().sections:
        sections[section]()
