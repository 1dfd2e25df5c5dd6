"""The command line: `python -m jtree precompile`."""

from __future__ import annotations

import argparse

import jtree


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m jtree")
    command = parser.add_subparsers(required=True).add_parser(
        "precompile", help="compile kernels ahead of time, for an image or CI"
    )
    names = [name for name in jtree.__all__ if name.endswith(("Classifier", "Regressor"))]
    command.add_argument(
        "estimators",
        nargs="*",
        metavar="ESTIMATOR",
        help=f"any of {', '.join(names)}; by default CART and random forests",
    )
    command.add_argument("--n-jobs", type=int, help="processes; by default one per core")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.estimators if name not in names]:
        command.error(f"{unknown[0]} is not one of {', '.join(names)}")
    models = [getattr(jtree, name)() for name in options.estimators] or None
    try:
        print("Kernels are cached in", jtree.precompile(models, n_jobs=options.n_jobs))
    except (OSError, ValueError) as error:
        command.exit(1, f"Cannot precompile: {error}\n")


if __name__ == "__main__":
    main()
