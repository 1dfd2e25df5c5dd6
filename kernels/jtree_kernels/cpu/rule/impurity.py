"""Costs (weight x impurity) and gains of sums: the definitions that every path shares.

They use only + - x / and a logarithm of our own, so that any device gets the same bits.
"""

from __future__ import annotations

from jtree_kernels.contract import Record
from jtree_kernels.cpu.rule.task import (
    REGRESSION,
    SLOTS,
    WEIGHT,
    AbsoluteError,
    Agreement,
    Entropy,
    Error,
    Poisson,
    SquaredError,
    Task,
)
from jtree_kernels.runtime.intrinsics import Pointer, bits_of, float_of, greater, or_one, select
from jtree_kernels.runtime.jit import by_type, inline, subroutine, variant

LOG_2 = 0.6931471805599453
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
INADMISSIBLE = -1.0  # as a gain


@inline
def log_ratio(top: float, bottom: float, difference: float) -> float:
    """log(top / bottom). The caller's exact `top - bottom` keeps it accurate near 1."""
    bits = bits_of(top / bottom)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = float_of(bits - (exponent << 52))  # between √½ and √2
    near = exponent == 0
    s = select(near, difference, mantissa - 1.0) / select(near, top + bottom, mantissa + 1.0)
    # The series of 2 artanh(s), in two independent halves.
    t = s * s
    u = t * t
    even = 1.0 + u * (1 / 5 + u * (1 / 9 + u * (1 / 13 + u * (1 / 17))))
    odd = 1 / 3 + u * (1 / 7 + u * (1 / 11 + u * (1 / 15 + u * (1 / 19))))
    return exponent * LOG_2 + 2.0 * s * (even + t * odd)


@inline
def information(part: float, rest: float) -> float:
    """part x log(whole / part), in nats."""
    return select(part > 0, part * log_ratio(part + rest, part, rest), 0.0)


@by_type
def class_term(task: Task, own: float, others: float) -> float:
    """One class's part in a cost. Gini as 1 - Σp² would cancel under uneven weights."""
    return own * others


@variant(class_term, Entropy)
def _(task: Task, own: float, others: float) -> float:
    return information(own, others)


@by_type
def cost_of_terms(task: Task, terms: float, weight: float) -> float:
    return terms / greater(weight, 1.0)


@variant(cost_of_terms, Entropy)
def _(task: Task, terms: float, weight: float) -> float:
    return terms


@by_type
def class_cost(task: Task, sums: Pointer, sign: int, other: Pointer) -> float:
    """The cost of `sums + sign * other`, added over outputs."""
    weight = sums[WEIGHT] + sign * other[WEIGHT]
    terms = 0.0
    for slot in range(SLOTS, SLOTS + task.n_classes * or_one(task.outputs)):
        own = sums[slot] + sign * other[slot]
        if own:
            terms += class_term(task, float(own), float(weight - own))
    return cost_of_terms(task, terms, float(weight))


@variant(class_cost, Error)
def _(task: Task, sums: Pointer, sign: int, other: Pointer) -> float:
    weight, wrong = sums[WEIGHT] + sign * other[WEIGHT], 0.0
    for output in range(or_one(task.outputs)):
        first, heaviest = SLOTS + output * task.n_classes, 0
        for slot in range(first, first + task.n_classes):
            heaviest = greater(heaviest, sums[slot] + sign * other[slot])
        wrong += weight - heaviest
    return wrong


@variant(class_cost, Agreement, *REGRESSION)
def _(task: Task, sums: Pointer, sign: int, other: Pointer) -> float:
    return 0.0  # their gains are not differences of costs


@subroutine
def cost_of(task: Task, sums: Pointer) -> float:
    return class_cost(task, sums, 0, sums)


@by_type
def gain_of(
    task: Task, node: Record, centres: Pointer, cost: float, left: Pointer, whole: Pointer
) -> float:
    """The gain of cutting `left` off `whole`, whose cost is `cost`. Both sides have weight."""
    return greater(cost - (cost_of(task, left) + class_cost(task, whole, -1, left)), 0.0)


@inline
def agreement_gain(lead: int, all_left: int, all_right: int, majority: float) -> float:
    """How much more weight a cut places as the primary split does than the majority rule.

    `lead` is by how much the primary's left side outweighs its right below the cut.
    """
    beyond = float(greater(all_right + lead, all_left - lead)) - majority
    return select(beyond > 0, beyond, INADMISSIBLE)


@variant(gain_of, Agreement)
def _(
    task: Task, node: Record, centres: Pointer, cost: float, left: Pointer, whole: Pointer
) -> float:
    return agreement_gain(left[SLOTS] - left[SLOTS + 1], whole[SLOTS], whole[SLOTS + 1], cost)


@inline
def separation(left_sum: int, left_weight: int, total: int, weight: int) -> float:
    """The fall in squared error, times `weight`. Swapping the sides gives the same bits."""
    w_left, w_right = float(left_weight), float(weight - left_weight)
    spread = float(left_sum) * w_right - float(total - left_sum) * w_left
    return spread * spread / (w_left * w_right)


@variant(gain_of, SquaredError)
def _(
    task: Task, node: Record, centres: Pointer, cost: float, left: Pointer, whole: Pointer
) -> float:
    gain = 0.0
    for output in range(or_one(task.outputs)):
        slot = SLOTS + 2 * output
        gain += separation(left[slot], left[WEIGHT], whole[slot], whole[WEIGHT])
    return gain / whole[WEIGHT]


@inline
def _deviance_term(side_sum: int, side_weight: int, mean: float, offset: float) -> float:
    total = side_sum + offset * side_weight
    return total * log_ratio(total, (mean + offset) * side_weight, side_sum - mean * side_weight)


@variant(gain_of, Poisson)
def _(
    task: Task, node: Record, centres: Pointer, cost: float, left: Pointer, whole: Pointer
) -> float:
    gain = 0.0
    for output in range(or_one(task.outputs)):
        slot, offset = SLOTS + 2 * output, centres[output] * node.target_scale
        if offset == 0 and (left[slot] == 0 or left[slot] == whole[slot]):
            return INADMISSIBLE  # a prediction of zero has an infinite loss
        mean, right_weight = whole[slot] / whole[WEIGHT], whole[WEIGHT] - left[WEIGHT]
        gain += _deviance_term(left[slot], left[WEIGHT], mean, offset) + _deviance_term(
            whole[slot] - left[slot], right_weight, mean, offset
        )
    return greater(gain, 0.0)


@by_type
def in_own_terms(task: Task, node: Record, cost: float) -> float:
    """A cost or gain in units, as weight x impurity averaged over outputs."""
    return cost / node.weight_scale / or_one(task.outputs)


@variant(in_own_terms, Entropy)
def _(task: Task, node: Record, cost: float) -> float:
    return cost / node.weight_scale / (LOG_2 * or_one(task.outputs))


@variant(in_own_terms, SquaredError)
def _(task: Task, node: Record, cost: float) -> float:
    return cost / node.target_scale / node.weight_scale / node.target_scale / or_one(task.outputs)


@variant(in_own_terms, Poisson, AbsoluteError)
def _(task: Task, node: Record, cost: float) -> float:
    return cost / node.target_scale / node.weight_scale / or_one(task.outputs)


@by_type
def predictions(
    task: Task, node: Record, centres: Pointer, left: Pointer, whole: Pointer
) -> tuple[float, float]:
    """On each side, what monotonic constraints bind: the second class's share, or the mean."""
    slot, right_weight = SLOTS + 1, whole[WEIGHT] - left[WEIGHT]
    return left[slot] / left[WEIGHT], (whole[slot] - left[slot]) / right_weight


@variant(predictions, Agreement)
def _(
    task: Task, node: Record, centres: Pointer, left: Pointer, whole: Pointer
) -> tuple[float, float]:
    """How far the primary's right side leads on each side of the cut."""
    lead = left[SLOTS + 1] - left[SLOTS]
    return float(lead), float(whole[SLOTS + 1] - whole[SLOTS] - lead)


@variant(predictions, *REGRESSION)
def _(
    task: Task, node: Record, centres: Pointer, left: Pointer, whole: Pointer
) -> tuple[float, float]:
    on_left = left[SLOTS] / left[WEIGHT]
    on_right = (whole[SLOTS] - left[SLOTS]) / (whole[WEIGHT] - left[WEIGHT])
    return centres[0] + on_left / node.target_scale, centres[0] + on_right / node.target_scale
