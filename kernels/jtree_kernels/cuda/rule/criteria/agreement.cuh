// For surrogates: the classes are the primary split's two sides, and a third for neither, whose
// entries count as no rows. `Judge.cost` is the weight of the heavier side.
#include "rule/criteria/labels.cuh"

struct Agreement : Labels<Agreement> {
  static constexpr int NEITHER_SIDE = 2;               // as a class
  static constexpr int LEFT = HEAD, RIGHT = HEAD + 1;  // in the sums

  template <class Cell> HOOK i64 rows_from_counts(Cell cell) { return cell(WEIGHT) - cell(HEAD + NEITHER_SIDE); }

  HOOK bool has_row_units(const Problem&) { return true; }
  HOOK i64 rows_of(const Problem&, const Units& units, i64 i) { return ((const int*)units.targets)[i] < NEITHER_SIDE; }

  // How far the primary's right side leads on each side of the cut.
  static constexpr bool ALWAYS_PREDICTS = true;
  template <class Sums>
  HOOK void predictions(const Problem&, const Judge& judge, Sums left, double& on_left, double& on_right) {
    i64 lead = left(RIGHT) - left(LEFT);
    on_left = (double)lead, on_right = (double)(judge.whole(RIGHT) - judge.whole(LEFT) - lead);
  }

  // `lead` is by how much the primary's left side outweighs its right below the cut.
  HOOK double gain_by_lead(const Judge& judge, i64 lead) {
    double beyond = (double)greater(judge.whole(RIGHT) + lead, judge.whole(LEFT) - lead) - judge.cost;
    return beyond > 0 ? beyond : INADMISSIBLE;
  }

  template <class Sums> HOOK double gain_of(const Problem&, const Judge& judge, Sums left) {
    return gain_by_lead(judge, left(LEFT) - left(RIGHT));
  }

  HOOK bool set_limits(Judge& judge) {
    judge.sets_aside = true;
    judge.min_rows = 2, judge.min_weight = 1, judge.n_sides = 1, judge.trend = 0;
    judge.cost = (double)greater(judge.totals[LEFT], judge.totals[RIGHT]);
    return true;
  }

  // Each level follows its majority.
  HOOK bool split_levels(const Judge& judge, const Levels& levels, Cut& cut) {
    i64 all_left = judge.whole(LEFT), all_right = judge.whole(RIGHT), lead = 0;
    for (int level = threadIdx.x; level < levels.n; level += blockDim.x) {
      i64 left = levels.of(level)[LEFT], right = levels.of(level)[RIGHT];
      levels.sides[level] = left + right == 0 ? UNLISTED : left == right ? all_right > all_left : right > left;
      lead += greater(left - right, 0ll);
    }
    lead = team_sum(lead);
    if (threadIdx.x) return true;
    cut.gain = gain_by_lead(judge, lead);
    cut.grade = judge.grade_of(cut.gain), cut.known_cost = judge.cost;
    return true;
  }

  // A score is the gain in rough weights, rounded up. Without any, there is no cut.
  HOOK Gauge gauge(const Problem&, const Judge& judge) {
    int shift = rough_shift(judge.totals[WEIGHT]);
    return {1.0f, (float)judge.in_grades(power_of_two(shift)) * (1.0f + 0x1p-21f), shift, shift};
  }

  HOOK float score_by_lead(const Judge& judge, i64 lead) {
    i64 beyond = greater(judge.whole(RIGHT) + lead, judge.whole(LEFT) - lead) - greater(judge.totals[LEFT], judge.totals[RIGHT]);
    return beyond > 0 ? (float)(judge.gauge.weight(beyond) + (judge.gauge.weight_shift > 0)) : -(float)TOP_GRADE;
  }

  template <class Sums> HOOK float score_cut(const Problem&, const Judge& judge, Sums left) {
    return score_by_lead(judge, left(LEFT) - left(RIGHT));
  }

  HOOK float score_bin(const Problem&, const Around& sums) {
    return fmaxf(score_by_lead(sums.judge, sums.through(LEFT) - sums.before(RIGHT)),
                 score_by_lead(sums.judge, sums.before(LEFT) - sums.through(RIGHT)));
  }

  HOOK double bound_bin(const Problem&, const Around& sums) {
    return greater(gain_by_lead(sums.judge, sums.through(LEFT) - sums.before(RIGHT)),
                   gain_by_lead(sums.judge, sums.before(LEFT) - sums.through(RIGHT)));
  }

  HOOK double with_slack(double gain, double) { return gain; }
};
