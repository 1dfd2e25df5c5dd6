// Gini and entropy, whose cost is made of a `class_term` for each class against the others.
// docs/architecture.md proves the bounds.
#include "rule/criteria/labels.cuh"

template <class Self> struct Purity : Labels<Self> {
  template <class Sums> HOOK double cost_of(const Problem& p, Sums sums) {
    i64 weight = sums(WEIGHT);
    double terms = 0.0;
    ROLLED for (int k = HEAD; k < p.width; ++k) {
      i64 own = sums(k);
      if (own) terms += Self::class_term((double)own, (double)(weight - own));
    }
    return Self::cost_of_terms(terms, (double)weight);
  }

  HOOK double class_cost(i64 own, i64 others) {
    return Self::cost_of_terms(Self::class_term((double)own, (double)others), (double)(own + others));
  }

  HOOK double bound_bin(const Problem& p, const Around& sums) {
    const Judge& judge = sums.judge;
    double set_aside = judge.cost - (cost_of(p, [&](i64 k) { return sums.before(k); }) +
                                     cost_of(p, [&](i64 k) { return sums.after(k); }));
    if (judge.grade_of(Self::with_slack(set_aside, judge.node.slack)) < judge.least_grade) return set_aside;
    double remaining = 0.0;  // each class goes wholly to one side, and all others to the other
    ROLLED for (int k = HEAD; k < p.width; ++k) {
      if (judge.whole(k) == 0) continue;
      i64 before = sums.before(k), through = sums.through(k), from = sums.from(k), after = sums.after(k);
      remaining += lesser(
          class_cost(through, sums.before(WEIGHT) - before) + class_cost(after, sums.from(WEIGHT) - from),
          class_cost(before, sums.through(WEIGHT) - through) + class_cost(from, sums.after(WEIGHT) - after));
    }
    return lesser(set_aside, judge.cost - remaining);
  }
};

struct Gini : Purity<Gini> {
  HOOK double class_term(double own, double others) { return own * others; }
  HOOK double cost_of_terms(double terms, double weight) { return terms / greater(weight, 1.0); }

  HOOK float rough_cost(u32 own, u32 weight) {
    return __fdividef((float)own * (float)(weight - own), (float)greater(weight, 1u));
  }
};

struct Entropy : Purity<Entropy> {
  HOOK double class_term(double own, double others) { return information(own, others); }
  HOOK double cost_of_terms(double terms, double) { return terms; }

  static constexpr float ROUGH_ERROR = 0x1p-20f;
  HOOK float rough_cost(u32 own, u32 weight) {
    return (float)LOG_2 * (float)own * __log2f(__fdividef((float)greater(weight, 1u), (float)greater(own, 1u)));
  }

  HOOK double in_own_terms(const Problem& p, const Open& node, double cost) {
    return over(cost, node.weight_scale) / (LOG_2 * (double)p.n_outputs);
  }
};
