"""What "auto" stands for."""

from __future__ import annotations

from typing import Any, NamedTuple


class Schedule(NamedTuple):
    """Named as the parameters are. The defaults are scikit-learn's."""

    learning_rate: float = 0.1
    max_iter: int = 100


def choose_schedule(parameters: dict[str, Any], n_rows: int) -> Schedule:
    given = {name: parameters[name] for name in Schedule._fields if parameters[name] != "auto"}
    return Schedule()._replace(**given)
