"""Readers for the outside reference tables and results."""

import json

import pandas as pd

CLASSIFICATION = ["house_votes", "soybean", "credit_g", "vehicle", "pima_diabetes", "cu_summary"]
REGRESSION = ["ozone", "servo"]


def _read(path, **options):
    table = pd.read_csv(path, keep_default_na=False, na_values=[""], **options)
    return table.iloc[:, :-1], table.iloc[:, -1]


def open_set(reference, name):
    """(X, y) for training, (X, y) for testing, and the expected results."""
    folder = reference / "open" / name
    expected = json.loads((folder / "expected.json").read_text("utf-8"))
    return _read(folder / "train.csv"), _read(folder / "test.csv"), expected


def textbook_table(reference, name):
    """X and y, indexed by the book's row numbers."""
    return _read(reference / "textbook" / f"{name}.csv", index_col=0)


def textbook_results(reference):
    return json.loads((reference / "textbook" / "expected.json").read_text("utf-8"))
