"""The criteria. `hooks` lists what the engine asks of one, and a module answers for each."""

from __future__ import annotations

from jtree_kernels.contract import Sample, SplitRule
from jtree_kernels.rule.criteria.agreement import Agreement
from jtree_kernels.rule.criteria.damped import DampedError
from jtree_kernels.rule.criteria.error import Error
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.rule.criteria.means import SquaredError
from jtree_kernels.rule.criteria.medians import AbsoluteError
from jtree_kernels.rule.criteria.poisson import Poisson
from jtree_kernels.rule.criteria.purity import Entropy, Gini

CRITERIA: dict[str, type[Criterion]] = {
    "gini": Gini,
    "entropy": Entropy,
    "error": Error,
    "squared_error": SquaredError,
    "poisson": Poisson,
    "damped_error": DampedError,
    "absolute_error": AbsoluteError,
}


def criterion_for(sample: Sample, rule: SplitRule, shares_rows: bool) -> Criterion:
    n_outputs = sample.targets.shape[1]
    return CRITERIA[rule.criterion](
        sample.n_classes,
        n_outputs if n_outputs > 1 else None,
        sample.weights is not None or shares_rows or None,
        shares_rows or None,
        rule.l2 / sample.common_weight or None,
    )


def agreement_for(criterion: Criterion) -> Agreement:
    return Agreement(3, None, criterion.weighted, None)
