// Judging a cut. The screen and the bounds only choose what is offered; `offer` alone decides.
#include "criterion.cuh"

INLINE i64 least_weight(const Open& node, double weight) {
  if (__double_as_longlong(weight) <= 0) return 1;
  double units = lesser(weight * node.weight_scale * (1.0 - ROUNDING), 2 * CAPACITY);
  return units > 1 ? (i64)ceil(units) : 1;
}

INLINE void apply_rule(const Problem& p, int feature, Judge& judge) {
  const Rule& rule = p.rule;
  bool has_missing = judge.missing(WEIGHT) > 0;
  judge.sets_aside = has_missing && rule.missing != LEARNED;
  judge.cost = judge.sets_aside ? Criterion::cost_of(p, [&](i64 k) { return judge.whole(k); }) : judge.node.cost;
  double min_weight = rule.min_weight_leaf;
  if (rule.selection == BY_C45) {
    double tenth = over(over(0.1 * (double)judge.whole(WEIGHT), judge.node.weight_scale), (double)rule.n_classes);
    min_weight = tenth <= min_weight ? min_weight : lesser(tenth, over(25.0, rule.common_weight));
    min_weight -= over(J48_TOLERANCE, rule.common_weight);
  } else if (judge.sets_aside && rule.missing == FRACTIONAL) {
    min_weight *= (double)judge.whole(WEIGHT) / (double)judge.totals[WEIGHT];
    judge.shared_rows = judge.missing(ROWS);
  }
  judge.min_rows = greater(rule.min_rows_leaf - judge.shared_rows, 0ll);
  judge.min_weight = least_weight(judge.node, min_weight);
  judge.n_sides = has_missing && !judge.sets_aside ? 2 : 1;
  judge.trend = p.trends[feature];
}

INLINE Judge open_feature(const Problem& p, const Nodes& nodes, i64 index, int feature,
                          const i64* missing, int missing_stride) {
  Judge judge = {nodes.open[index], nodes.centres + index * p.n_outputs, nodes.totals + index * p.totals_width, missing, missing_stride};
  if (!Criterion::set_limits(judge)) apply_rule(p, feature, judge);
  judge.gauge = Criterion::gauge(p, judge);
  return judge;
}

// The best of the cuts that one thread has been offered.
struct Best {
  i64 grade = NO_CUT, left_weight = 0;
  double gain = 0, left_value = 0, right_value = 0;
  int position = 0, missing_child = NO_CHILD;
};

INLINE bool follows_trend(const Judge& judge, double on_left, double on_right) {
  bool strays = lesser(on_left, on_right) < judge.node.lowest || greater(on_left, on_right) > judge.node.highest;
  return !(strays || (on_right - on_left) * judge.trend < 0);
}

// A thread must offer its cuts in ascending order of `position`.
template <class Sums>
INLINE void offer(const Problem& p, const Judge& judge, Sums known_left, int position, Best& best) {
  ROLLED for (int side = 0; side < judge.n_sides; ++side) {
    auto left = [&](i64 k) { return known_left(k) + (side ? judge.missing(k) : 0); };
    i64 rows = left(ROWS), weight = left(WEIGHT);
    if (!judge.is_large_enough(rows, weight)) continue;
    if (p.shares && judge.shared_rows) {
      double on_left = (double)rows + (double)judge.shared_rows * ((double)weight / (double)judge.whole(WEIGHT));
      double on_right = (double)(judge.whole(ROWS) + judge.shared_rows) - on_left;
      if (lesser(on_left, on_right) < (double)p.rule.min_rows_leaf) continue;
    }
    double gain = Criterion::gain_of(p, judge, left), on_left = 0, on_right = 0;
    i64 grade = judge.grade_of(gain);
    if (grade <= best.grade) continue;
    if (judge.trend || Criterion::ALWAYS_PREDICTS) Criterion::predictions(p, judge, left, on_left, on_right);
    if (judge.trend && !follows_trend(judge, on_left, on_right)) continue;
    best.grade = grade, best.gain = gain, best.position = position, best.left_weight = weight;
    best.left_value = on_left, best.right_value = on_right;
    best.missing_child = judge.n_sides == 2 ? 1 - side : NO_CHILD;
  }
}

INLINE void record_best(const Judge& judge, const Best& best, Cut& cut) {
  cut.grade = best.grade, cut.gain = best.gain, cut.known_cost = judge.cost;
  cut.left_weight = (double)best.left_weight, cut.known_weight = (double)judge.whole(WEIGHT);
  cut.left_value = best.left_value, cut.right_value = best.right_value;
  cut.missing_child = best.missing_child;
}
