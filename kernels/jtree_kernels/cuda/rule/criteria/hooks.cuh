// What the kernels ask of a criterion.
//
// A criterion is a struct in this folder with the name of its class in jtree_kernels/rule/criteria,
// whose hooks give the widths of its sums. A file that includes "criterion.cuh" is compiled for
// each, under the name Criterion. The hooks that are deleted here have no default.
#include "rule/records.cuh"
#include "rule/units.cuh"
#include "runtime/team.cuh"

#define HOOK static INLINE

struct Hooks {
  // ---- Layout ----

  // Whether the sums are the weights of classes, which add up to WEIGHT.
  static constexpr bool HAS_CLASSES = false;

  // Where those are only counts, ROWS follows from them too. `cell(k)` is a sum.
  template <class Cell> HOOK i64 rows_from_counts(Cell cell) { return cell(WEIGHT); }

  // Whether `rows_of` can be other than 1.
  HOOK bool has_row_units(const Problem& p) { return p.shares; }
  HOOK i64 rows_of(const Problem& p, const Units& units, i64 i) { return p.shares ? units.rows[i] : 1; }

  // Call `add(k, amount)` for what entry `i` adds after the head: as far as gains need it, and as
  // far as bounds do.
  template <class Add> HOOK void add_targets(const Problem&, const Units&, i64 i, i64 weight, Add add) = delete;
  template <class Add> HOOK void add_to_cell(const Problem&, const Units&, i64 i, i64 weight, Add add) = delete;

  // ---- Quantisation. A whole block calls the hooks that take a Span. ----

  HOOK void measure_targets(const Problem&, const Summary&, const Entries&, const Span&) {}

  // How much of their capacity the sums fill on the inherited scales, if the weights fill all.
  HOOK double target_fill(const Problem&, const Summary&) { return 1.0; }

  // Choose the node's `target_scale`, `square_scale` and centres.
  HOOK void scale_targets(const Problem&, const Summary&) {}

  // Write the targets' units, and add them to the totals. There is shared memory for `n_values` Counters.
  HOOK void add_up_targets(const Problem&, const Summary&, const Entries&, const Units&, const Span&) = delete;

  // ---- Leaf values ----

  // Write the node's value, and call `set_cost`.
  HOOK void evaluate(const Problem&, const Summary&, double* values) = delete;

  // A cost or gain in units, as weight x impurity averaged over outputs.
  HOOK double in_own_terms(const Problem&, const Open&, double cost) = delete;

  // On each side of a cut, what monotonic constraints bind. Without them, few criteria need it.
  static constexpr bool ALWAYS_PREDICTS = false;
  template <class Sums>
  HOOK void predictions(const Problem&, const Judge&, Sums left, double& on_left, double& on_right) = delete;

  // ---- Gains ----

  // 0 if gains are not differences of costs.
  template <class Sums> HOOK double cost_of(const Problem&, Sums) { return 0.0; }

  // Both sides have weight.
  template <class Sums> HOOK double gain_of(const Problem&, const Judge&, Sums left) = delete;

  // The next sum by whose mean levels are ordered, or 0. At first `previous` is WEIGHT.
  HOOK i64 next_order(const Problem&, const Judge&, bool is_exact, i64 previous) = delete;

  // A criterion that the user's rule does not bind does these itself, and returns true. A whole
  // block splits the levels.
  HOOK bool set_limits(Judge&) { return false; }
  HOOK bool split_levels(const Judge&, const Levels&, Cut&) { return false; }

  // ---- The screen, in float32. A Gauge makes a score the highest grade that it allows. ----

  HOOK Gauge gauge(const Problem&, const Judge&) = delete;

  // What one class, or one output's sum, adds to a cut's score, given its rough sum on each side. A
  // subtree's lists are screened fastest by these terms alone.
  static constexpr bool SCREENS_ROUGH_LISTS = true;
  HOOK float score_term(const Problem&, const RoughCut&, u32 left, u32 right) = delete;

  template <class Sums> HOOK float score_cut(const Problem&, const Judge&, Sums left) = delete;

  // A score for all cuts inside the bin. Below the judge's `least_grade` it need not be tight.
  HOOK float score_bin(const Problem&, const Around&) = delete;

  // ---- Bounds. They may round as they like, provided that they add a margin for it. ----

  // The most that a cut inside the bin can gain. Below the judge's `least_grade` it need not be tight.
  HOOK double bound_bin(const Problem&, const Around&) = delete;

  // That bound, raised to cover its rounding.
  HOOK double with_slack(double gain, double slack) { return greater(gain, 0.0) + slack; }
};
