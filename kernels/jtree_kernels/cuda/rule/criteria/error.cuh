// Misclassification: the cost is the weight outside the heaviest class.
#include "rule/criteria/labels.cuh"

struct Error : Labels<Error> {
  template <class Sums> HOOK i64 heaviest_class(const Problem& p, Sums sums, i64 output) {
    i64 first = HEAD + output * p.n_classes, heaviest = 0;
    for (i64 k = first; k < first + p.n_classes; ++k) heaviest = greater(heaviest, sums(k));
    return heaviest;
  }

  template <class Sums> HOOK double cost_of(const Problem& p, Sums sums) {
    i64 weight = sums(WEIGHT);
    double wrong = 0.0;
    for (i64 output = 0; output < p.n_outputs; ++output) wrong += (double)(weight - heaviest_class(p, sums, output));
    return wrong;
  }

  // Over the classes, this adds up to the cost if one of them has half the weight, and else to less.
  HOOK float rough_cost(u32 own, u32 weight) { return 0.5f * (float)lesser(own, weight - own); }

  // The bin's rows count on both sides.
  HOOK double bound_bin(const Problem& p, const Around& sums, i64) {
    double bound = sums.judge.cost;
    i64 weight = sums.judge.whole(WEIGHT);
    for (i64 output = 0; output < p.n_outputs; ++output) {
      i64 on_left = heaviest_class(p, [&](i64 k) { return sums.through(k); }, output);
      i64 on_right = heaviest_class(p, [&](i64 k) { return sums.from(k); }, output);
      bound += (double)(on_left + on_right - weight) + (p.weighted ? 4 * EPSILON * (double)weight : 0.0);
    }
    return bound;
  }
};
