"""A model's conditions and predictions in the user's own names, levels and dates."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from jtree.ensembles.links import Link
from jtree.export.splits import Condition, Split, check_estimator, single_tree
from jtree.export.values import number_text, printable, users_value
from jtree.table.labels import label_text, python_label
from jtree.tree import Tree
from jtree_kernels.contract import Array
from jtree_kernels.runtime.forks import cached_property

MAX_LEVELS_SHOWN = 8  # of one list, by default


def check_count(name: str, value: Any, *others: Any, least: int = 0) -> None:
    """Refuse an argument that is neither a whole number from `least` on nor one of `others`."""
    if not (value >= least if isinstance(value, int | np.integer) else value in others):
        choices = "".join(f" or {other!r}" for other in others)
        raise ValueError(f"{name} must be an integer from {least} on{choices}, not {value!r}.")


def column_names(model: Any, feature_names: Any) -> list[str]:
    if feature_names is None:
        return model.schema_.column_names
    return _names("feature_names", feature_names, len(model.schema_.features))


def classes_by_output(model: Any) -> list[Array]:
    """Empty for regression."""
    if not is_classifier(model):
        return []
    return list(model.classes_) if model.n_outputs_ > 1 else [model.classes_]


def link_of(model: Any) -> Link:
    """A boosted classifier that saw one class has one score, and certainty whatever that is."""
    link = model._ensemble.link
    return "softmax" if link == "logit" and len(model.classes_) == 1 else link


def _names(argument: str, names: Any, expected: int) -> list[str]:
    names = [names] if isinstance(names, str) else list(names)
    if len(names) != expected:
        raise ValueError(f"{argument} has {len(names)} names, but the model needs {expected}.")
    return list(map(label_text, names))


def _columns_with_shown_gaps(model: Any, show_missing: bool | str) -> Container[int]:
    if show_missing not in (True, False, "auto"):
        raise ValueError(f"show_missing must be 'auto', True or False, not {show_missing!r}.")
    if show_missing == "auto" and model.schema_.with_gaps is not None:
        return frozenset(model.schema_.with_gaps)
    return range(len(model.schema_.features) if show_missing else 0)


class Wording:
    def __init__(
        self,
        model: Any,
        caller: str,
        feature_names: Any = None,
        class_names: Any = None,
        decimals: int | None = None,
        *,
        padded: bool = False,
        brief: bool = False,  # for pictures: name only the first surrogate
        max_levels: int | None = None,
        show_missing: bool | str = True,
        at_most: str = "<=",
    ) -> None:
        check_estimator(model, caller)
        self._model, self._caller = model, caller
        check_count("The number of decimals", decimals, None)
        check_count("max_levels", max_levels, None, least=1)
        self.max_levels = max_levels
        self._with_gaps = _columns_with_shown_gaps(model, show_missing)
        self.features = model.schema_.features
        self.names = column_names(model, feature_names)
        self.classes = classes_by_output(model)
        self.class_names = self._name_classes(class_names)
        self.decimals, self.padded, self.brief, self.at_most = decimals, padded, brief, at_most

    @cached_property
    def tree(self) -> Tree:
        """For the views that take a single tree."""
        return single_tree(self._model, self._caller)

    def _name_classes(self, class_names: Any) -> list[list[str]]:
        # scikit-learn's exports, too, pass over class_names for a regressor.
        if class_names is None or isinstance(class_names, bool) or not self.classes:
            return [[printable(label_text(label)) for label in each] for each in self.classes]
        given = list(class_names) if len(self.classes) > 1 else [class_names]
        if len(given) != len(self.classes):
            raise ValueError(f"class_names needs a list for each of {len(self.classes)} outputs.")
        return [
            list(map(printable, _names("class_names", names, len(classes))))
            for names, classes in zip(given, self.classes, strict=True)
        ]

    # ---- Values ----

    def number(self, number: float) -> str:
        return number_text(number, self.decimals, self.padded)

    def name(self, feature: int) -> str:
        return printable(self.names[feature])

    def value(self, feature: int, number: float) -> str:
        value = users_value(self.features[feature], number)
        if self.features[feature].kind == "number":
            return self.number(value)
        text = printable(value)
        is_ambiguous = text != text.strip() or not text or any(sign in text for sign in ",{}")
        return f'"{text}"' if is_ambiguous and isinstance(value, str) else text

    def values_at(self, index: int) -> list[Array]:
        """Per output: the classes' shares, or the prediction alone."""
        return [
            values[:n]
            for values, n in zip(self.tree.value[index], self.tree.n_classes, strict=True)
        ]

    def prediction(self, values: Sequence[Array]) -> str:
        """The likeliest class or the value, for each output."""
        if self.classes:
            pairs = zip(self.class_names, values, strict=True)
            texts = [names[shares.argmax()] for names, shares in pairs]
        else:
            texts = [self.number(value[0]) for value in values]
        return texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"

    def predicted(self, values: Sequence[Array]) -> Any:
        """What `prediction` puts into words, as `predict` gives it."""
        if self.classes:
            pairs = zip(self.classes, values, strict=True)
            found = [python_label(classes[shares.argmax()]) for classes, shares in pairs]
        else:
            found = [float(value[0]) for value in values]
        return found[0] if len(found) == 1 else found

    # ---- Conditions ----

    def mentions_gaps(self, feature: int) -> bool:
        return feature in self._with_gaps

    def levels_of(self, condition: Condition) -> tuple[list[int], bool]:
        """The shorter of the levels that meet a condition and those that don't (then True)."""
        levels = condition.levels or frozenset()
        feature = self.features[condition.feature]
        n_levels = len(feature.levels)
        # Where a new level is not a missing one, only "not in" can include it.
        if condition.negated and n_levels <= 2 * len(levels) and not feature.is_regularized:
            return [level for level in range(n_levels) if level not in levels], False
        return sorted(levels), condition.negated

    def condition(self, condition: Condition) -> str:
        name, test = self.name(condition.feature), self._test(condition)
        if test is None:  # scores from all rows may leave no level where training rows went
            is_closed = condition.levels is not None and condition.missing == "no"
            return f"{name} in {{}}" if is_closed else f"{name} is missing"
        takes_gaps = condition.missing == "yes" and self.mentions_gaps(condition.feature)
        return f"{test} or missing" if takes_gaps else test

    def _test(self, condition: Condition) -> str | None:
        """None if no value passes."""
        feature, name = condition.feature, self.name(condition.feature)
        if condition.admits_no_value:
            return None
        if condition.levels is not None:
            return self._level_test(condition)
        above, at_most = condition.above, condition.at_most
        if above is None and at_most is None:
            return f"{name} is not missing"
        if self.features[feature].kind == "boolean":
            return f"{name} is {above is not None}"
        if at_most is None:
            return f"{name} > {self.value(feature, above or 0.0)}"
        test = f"{name} {self.at_most} {self.value(feature, at_most)}"
        return test if above is None else f"{self.value(feature, above)} < {test}"

    def _level_test(self, condition: Condition) -> str | None:
        name, (levels, negated) = self.name(condition.feature), self.levels_of(condition)
        if not levels:
            return f"{name} is not missing" if negated else None
        n_shown = self.max_levels or len(levels)
        texts = [self.value(condition.feature, level) for level in levels[:n_shown]]
        if len(levels) == 1:
            return f"{name} {'!=' if negated else '='} {texts[0]}"
        if n_shown < len(levels):
            texts.append(f"... {len(levels) - n_shown} more")
        return f"{name} {'not in' if negated else 'in'} {{{', '.join(texts)}}}"

    def branch(self, split: Split, child: int, names_only: bool = False) -> tuple[str, str]:
        """The condition for a child, and a note on missing values if the condition is not all."""
        condition = split.branch(child)
        text = self.condition(condition)
        if condition.missing in ("yes", "no") or not self.mentions_gaps(split.feature):
            return text, ""
        n_placed = sum(len(test.levels or ()) for test in split.tests[:2])
        has_others = len(split.tests) == 2 and 0 < n_placed < len(
            self.features[split.feature].levels
        )
        has_others &= not any(test.negated for test in split.tests[:2])
        missing = "missing or other" if has_others else "missing"
        if condition.missing == "fraction":
            share = split.shares[child]
            return text, f"{percent(share)} of {missing}" if share else ""
        if self.brief or names_only:
            more = ", ..." if len(split.surrogates) > 1 else ""
            return text, f"if {missing}: by {self.name(split.surrogates[0][0].feature)}{more}"
        steps = [self.condition(surrogate[child]) for surrogate in split.surrogates]
        if child == split.missing_child:
            steps.append("here")
        return text, f"if {missing}: {', then '.join(steps)}"


def percent(share: float) -> str:
    if 0 < share < 0.001:
        return f"{100 * share:.1g}%"
    if 0.999 < share < 1 - 1e-12:  # never round an impure leaf up to 100%
        return "99.9%"
    return f"{100 * share:.1f}".removesuffix(".0") + "%"


def amount(weight: float) -> str:
    """A number of rows or a weight, which need not be whole."""
    is_whole = math.isclose(weight, round(weight), rel_tol=1e-9) and weight < 1e15
    return str(round(weight)) if is_whole else number_text(weight, 2)
