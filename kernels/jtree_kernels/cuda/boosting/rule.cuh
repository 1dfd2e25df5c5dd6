// The twins of rule/boosting's functions, which give the reasons. Floating-point operations keep
// their order.
#include "rule/arithmetic.cuh"
#include "rule/draws.cuh"

// ---- Sums, steps and gains ----

struct Cell {
  i64 gradient, mass;
};

INLINE Cell operator+(Cell a, Cell b) { return {a.gradient + b.gradient, a.mass + b.mass}; }
INLINE Cell operator-(Cell a, Cell b) { return {a.gradient - b.gradient, a.mass - b.mass}; }

struct Scales {
  double gradient_scale, hessian_scale, min_hessian, l2, per_step, level_prior;
  i64 row_bits, min_rows;
  bool is_monotonic;

  INLINE i64 rows_in(i64 mass) const { return mass & ((1ll << row_bits) - 1); }
  INLINE double hessian_in(i64 mass) const { return (double)(mass >> row_bits); }

  INLINE Cell row_sums(float gradient, float hessian) const {
    return {nearest((double)gradient * gradient_scale), (nearest((double)hessian * hessian_scale) << row_bits) + 1};
  }
};

INLINE double scale_for(double total, i64 bits) {
  return (double)(1ll << bits) / power_above(greater(total, LEAST_TOTAL));
}

INLINE Scales choose_units(const BoostPlan& plan, const double* totals) {
  double gradient_scale = scale_for(totals[0], SUM_BITS);
  double hessian_scale = scale_for(totals[1], lesser(62 - plan.row_bits, (i64)SUM_BITS));
  return {gradient_scale,
          hessian_scale,
          greater(plan.min_hessian * plan.hessian_unit * hessian_scale, 1.0),
          lesser(plan.l2 * plan.hessian_unit * hessian_scale, MOST_L2),
          (hessian_scale / gradient_scale) * (plan.hessian_unit / plan.gradient_unit),
          plan.level_prior,
          plan.row_bits,
          plan.min_rows,
          plan.is_monotonic != 0};
}

struct Whole {
  Cell sums;
  double lowest, highest;

  INLINE double clipped_step(double gradient, double damped) const {
    return lesser(greater(-gradient / damped, lowest), highest);
  }
};

INLINE double step_of(const Scales& units, const Grown& node) {
  double hessian = units.hessian_in(node.mass);
  double step = Whole{{}, node.lowest, node.highest}.clipped_step((double)node.gradient, hessian + units.l2);
  return hessian >= units.min_hessian ? step + 0.0 : 0.0;
}

INLINE double worth(double gradient, double damped, double step) { return -step * (2.0 * gradient + damped * step); }

// `free_gain` or `bounded_gain`.
INLINE double gain_of(const Scales& units, const Whole& whole, Cell sums, int trend) {
  double total = (double)whole.sums.gradient, hessian = units.hessian_in(whole.sums.mass);
  double left = (double)sums.gradient, left_hessian = units.hessian_in(sums.mass);
  double right = total - left, right_hessian = hessian - left_hessian;
  i64 n_left = units.rows_in(sums.mass), n_right = units.rows_in(whole.sums.mass) - n_left;
  if (lesser(n_left, n_right) < units.min_rows || lesser(left_hessian, right_hessian) < units.min_hessian) return 0.0;
  double damped = hessian + units.l2, left_damped = left_hessian + units.l2, right_damped = right_hessian + units.l2;
  if (!units.is_monotonic) {
    double per_both = 1.0 / (damped + units.l2), price = total * total * per_both * (units.l2 / damped);
    double spread = left * right_damped - right * left_damped;
    return spread * spread / (left_damped * right_damped) * per_both - price;
  }
  double on_left = whole.clipped_step(left, left_damped), on_right = whole.clipped_step(right, right_damped);
  if (on_left == on_right || (on_right - on_left) * (double)trend < 0) return 0.0;
  double gain = worth(left, left_damped, on_left) + worth(right, right_damped, on_right);
  return gain - worth(total, damped, whole.clipped_step(total, damped));
}

INLINE double level_key(const Scales& units, const Whole& whole, Cell sums) {
  double prior = units.level_prior * (units.hessian_in(whole.sums.mass) + 1.0) / (double)units.rows_in(whole.sums.mass);
  return (double)sums.gradient / (units.hessian_in(sums.mass) + prior);
}

// ---- Nodes ----

INLINE bool is_in_bag(i64 of_round, i64 row, i64 n_rows, double share) {
  if (share >= 1) return true;
  i64 certain = (i64)(draw(of_round, BAGGED_ANYWAY, 0) >> 32) * n_rows >> 32;
  return (double)(draw(of_round, BAG, row) >> 11) * power_of_two(-53) < share || row == certain;
}

INLINE bool may_split(const BoostPlan& plan, const Scales& units, const Grown& node) {
  return node.depth < plan.max_depth && units.rows_in(node.mass) >= 2 * plan.min_rows;
}

// Of two leaves.
INLINE bool splits_sooner(double gain, i64 seed, double other_gain, i64 other_seed) {
  return gain > other_gain || (gain == other_gain && seed > other_seed);
}

INLINE bool has_code(const i64* words, int code) { return words[code >> 6] >> (code & 63) & 1; }

INLINE int side_of(const BestCut& cut, const BoostFeature& feature, int code) {
  if (code == feature.n_bins) return (int)cut.missing_child;
  if (!feature.is_categorical) return code > cut.last_left;
  return has_code(cut.listed, code) ? (int)has_code(cut.on_right, code) : (int)cut.missing_child;
}
