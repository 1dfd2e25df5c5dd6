// Misclassification: the cost is the weight outside the heaviest class.
#include "rule/criteria/labels.cuh"

struct Error : Labels<Error> {
  template <class Sums> HOOK i64 heaviest_class(const Problem& p, Sums sums, int output) {
    i64 heaviest = 0;
    int first = HEAD + output * (int)p.n_classes;
    ROLLED for (int k = first; k < first + p.n_classes; ++k) heaviest = greater(heaviest, sums(k));
    return heaviest;
  }

  template <class Sums> HOOK double cost_of(const Problem& p, Sums sums) {
    i64 weight = sums(WEIGHT);
    double wrong = 0.0;
    ROLLED for (int output = 0; output < p.n_outputs; ++output) wrong += (double)(weight - heaviest_class(p, sums, output));
    return wrong;
  }

  // Over the classes, this adds up to the cost if one of them has half the weight, and else to less.
  HOOK float rough_cost(u32 own, u32 weight) { return 0.5f * (float)lesser(own, weight - own); }

  // With all of a cut's sums at hand, the cost itself.
  template <class Sums> HOOK float score_cut(const Problem& p, const Judge& judge, Sums left) {
    auto right = [&](i64 k) { return judge.whole(k) - left(k); };
    float score = 0.0f;
    ROLLED for (int output = 0; output < p.n_outputs; ++output)
      score -= (float)judge.gauge.weight(judge.whole(WEIGHT) - heaviest_class(p, left, output) - heaviest_class(p, right, output));
    return score;
  }

  HOOK double in_own_terms(const Problem& p, const Open& node, double cost) {
    bool is_gain = cost > (double)(TIE_GRADES + 1) * node.grid;
    return is_gain ? Labels<Error>::in_own_terms(p, node, cost) : 0.0;
  }

  template <class Sums> HOOK double gini_gain(const Problem& p, const Judge& judge, Sums left) {
    i64 weight = judge.whole(WEIGHT);
    double w_left = (double)left(WEIGHT), w_right = (double)(weight - left(WEIGHT)), squares = 0.0;
    ROLLED for (int k = HEAD; k < HEAD + p.n_outputs * p.n_classes; ++k) {
      double spread = (double)left(k) * w_right - (double)(judge.whole(k) - left(k)) * w_left;
      squares += spread * spread;
    }
    return squares / (w_left * w_right * (double)weight);
  }

  template <class Sums> HOOK double gain_of(const Problem& p, const Judge& judge, Sums left) {
    double gain = Labels<Error>::gain_of(p, judge, left), grid = judge.node.grid;
    if (gain >= (double)TIE_GRADES * grid) return gain;
    i64 octave = (__double_as_longlong(gini_gain(p, judge, left) / judge.node.cost) >> 52) - 1023;
    return greater(gain, (double)lesser(greater((i64)TIE_GRADES + octave, (i64)0), (i64)TIE_GRADES) * grid);
  }

  // The bin's rows count on both sides.
  HOOK double bound_bin(const Problem& p, const Around& sums) {
    double bound = sums.judge.cost + (double)TIE_GRADES * sums.judge.node.grid;
    i64 weight = sums.judge.whole(WEIGHT);
    ROLLED for (int output = 0; output < p.n_outputs; ++output) {
      i64 on_left = heaviest_class(p, [&](i64 k) { return sums.through(k); }, output);
      i64 on_right = heaviest_class(p, [&](i64 k) { return sums.from(k); }, output);
      bound += (double)(on_left + on_right - weight) + (p.weighted ? 4 * EPSILON * (double)weight : 0.0);
    }
    return bound;
  }
};
