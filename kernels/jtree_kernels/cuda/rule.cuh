// The scalar split rule: the twin of the CPU's sums, summary, impurity, cuts, selection, surrogates
// and draws, whose names it keeps and whose comments give the reasons. A tree must have the same
// bits on both, so the order of every floating-point operation is the same too.
//
// A set of sums is passed as a function from a slot to its number.
#include "cells.cuh"

// Files that judge every cut are compiled for one criterion.
#ifdef CRITERION
INLINE int criterion_of(const Problem&) { return CRITERION; }
#else
INLINE int criterion_of(const Problem& p) { return (int)p.criterion; }
#endif

INLINE bool is_regression(const Problem& p) { return criterion_of(p) >= SQUARED_ERROR; }
INLINE i64 nearest(double number) { return __double2ll_rn(number); }
INLINE double power_of_two(int exponent) { return __longlong_as_double((i64)(1023 + exponent) << 52); }
INLINE double infinity() { return __longlong_as_double(INFINITE_KEY); }

// ---- Draws ----

INLINE u64 draw(i64 seed, int stream, i64 index) {
  u64 bits = (u64)seed + (u64)(4 * index + stream + 1) * 0x9E3779B97F4A7C15ull;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ull;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBull;
  return bits ^ (bits >> 31);
}

// What the shuffle leaves at `position`, found by following its swaps backwards.
INLINE i64 drawn_feature(i64 seed, i64 n_features, i64 position) {
  i64 origin = position;
  for (i64 step = position; step >= 0; --step) {
    i64 other = step + ((i64)(draw(seed, FEATURES, step) >> 32) * (n_features - step) >> 32);
    origin = origin == step ? other : origin == other ? step : origin;
  }
  return origin;
}

// The extremes of one feature's keys in one node. All zeros stand for no keys.
struct Range {
  u64 low, high, finite_low, finite_high;

  static INLINE u64 raise(i64 key) { return (u64)key ^ (u64)LOWEST; }
  static INLINE i64 lower(u64 word) { return (i64)(word ^ (u64)LOWEST); }

  INLINE void include(i64 key) {
    if (key == MISSING_KEY) return;
    low = greater(low, ~raise(key)), high = greater(high, raise(key));
    if (key == INFINITE_KEY || key == MINUS_INFINITE_KEY) return;
    finite_low = greater(finite_low, ~raise(key)), finite_high = greater(finite_high, raise(key));
  }

  static INLINE u64 team_greatest(u64 word) { return raise(team_max(lower(word))); }

  INLINE Range of_team() const {
    return Range{team_greatest(low), team_greatest(high), team_greatest(finite_low),
                 team_greatest(finite_high)};
  }

  INLINE double least() const { return value_of(lower(~low)); }
  INLINE double greatest() const { return value_of(lower(high)); }
};

INLINE i64 random_boundary(const Open& node, int feature, const Range& range) {
  if (range.finite_high == 0) return Range::lower(~range.low);
  double fraction = (double)(i64)(draw(node.seed, THRESHOLDS, feature) >> 11) * power_of_two(-53);
  double threshold = value_of(Range::lower(~range.finite_low)) * (1.0 - fraction) +
                     value_of(Range::lower(range.finite_high)) * fraction;
  bool is_inside = range.least() <= threshold && threshold < range.greatest();
  return key_of(is_inside ? threshold : range.least());
}

// ---- Impurity ----

INLINE double log_ratio(double top, double bottom, double difference) {
  i64 bits = __double_as_longlong(top / bottom);
  i64 exponent = (i64)((u64)bits - 0x3FE6A09E667F3BCDull) >> 52;
  double mantissa = __longlong_as_double((i64)((u64)bits - ((u64)exponent << 52)));
  bool near = exponent == 0;
  double s = (near ? difference : mantissa - 1.0) / (near ? top + bottom : mantissa + 1.0);
  double t = s * s, u = t * t;
  double even = 1.0 + u * (1.0 / 5 + u * (1.0 / 9 + u * (1.0 / 13 + u * (1.0 / 17))));
  double odd = 1.0 / 3 + u * (1.0 / 7 + u * (1.0 / 11 + u * (1.0 / 15 + u * (1.0 / 19))));
  return (double)exponent * LOG_2 + 2.0 * s * (even + t * odd);
}

INLINE double information(double part, double rest) {
  return part > 0 ? part * log_ratio(part + rest, part, rest) : 0.0;
}

INLINE double class_term(const Problem& p, double own, double others) {
  return criterion_of(p) == ENTROPY ? information(own, others) : own * others;
}

INLINE double cost_of_terms(const Problem& p, double terms, double weight) {
  return criterion_of(p) == ENTROPY ? terms : terms / greater(weight, 1.0);
}

// The weight of an output's heaviest class.
template <class Sums> INLINE i64 heaviest_class(const Problem& p, Sums sums, i64 output) {
  i64 first = HEAD + output * p.n_classes, heaviest = 0;
  for (i64 slot = first; slot < first + p.n_classes; ++slot) heaviest = greater(heaviest, sums(slot));
  return heaviest;
}

template <class Sums> INLINE double cost_of(const Problem& p, Sums sums) {
  if (criterion_of(p) >= AGREEMENT) return 0.0;
  i64 weight = sums(WEIGHT);
  double terms = 0.0;
  if (criterion_of(p) == ERROR_RATE) {
    for (i64 output = 0; output < p.n_outputs; ++output)
      terms += (double)(weight - heaviest_class(p, sums, output));
    return terms;
  }
  for (i64 slot = HEAD; slot < p.width; ++slot) {
    i64 own = sums(slot);
    if (own) terms += class_term(p, (double)own, (double)(weight - own));
  }
  return cost_of_terms(p, terms, (double)weight);
}

INLINE double agreement_gain(i64 lead, i64 all_left, i64 all_right, double majority) {
  double beyond = (double)greater(all_right + lead, all_left - lead) - majority;
  return beyond > 0 ? beyond : INADMISSIBLE;
}

INLINE double separation(i64 left_sum, i64 left_weight, i64 total, i64 weight) {
  double w_left = (double)left_weight, w_right = (double)(weight - left_weight);
  double spread = (double)left_sum * w_right - (double)(total - left_sum) * w_left;
  return spread * spread / (w_left * w_right);
}

INLINE double deviance_term(i64 side_sum, i64 side_weight, double mean, double offset) {
  double sum = (double)side_sum, weight = (double)side_weight, total = sum + offset * weight;
  return total * log_ratio(total, (mean + offset) * weight, sum - mean * weight);
}

INLINE double in_own_terms(const Problem& p, const Open& node, double cost) {
  double n_outputs = (double)p.n_outputs;
  switch (criterion_of(p)) {
    case ENTROPY: return cost / node.weight_scale / (LOG_2 * n_outputs);
    case SQUARED_ERROR: return cost / node.target_scale / node.weight_scale / node.target_scale / n_outputs;
    case POISSON: return cost / node.target_scale / node.weight_scale / n_outputs;
    default: return cost / node.weight_scale / n_outputs;
  }
}

// ---- Entries as integers ----

INLINE i64 weight_units(const Problem& p, double scale, const Entries& entries, i64 i) {
  return p.weighted ? greater(nearest(entries.weights[i] * scale), 1ll) : 1;
}

INLINE i64 row_units(const Problem& p, const Entries& entries, i64 i) {
  return p.shares ? greater(nearest(entries.shares[i] * (double)SHARED_ROW), 1ll) : 1;
}

INLINE i64 target_units(const Problem& p, double target, double centre, double scale, i64 weight) {
  i64 units = nearest((target - centre) * scale * (double)weight);
  return criterion_of(p) == POISSON ? greater(units, target > centre ? 1ll : 0ll) : units;
}

INLINE i64 square_units(double target, double centre, double scale, double shrink, i64 weight) {
  double scaled = (target - centre) * scale;
  return nearest(scaled * (double)weight * (scaled * shrink));
}

INLINE i64 deviance_units(const Problem& p, double target, double top, double capacity) {
  if (criterion_of(p) != POISSON) return 0;
  return nearest(information(target, top - target) / greater(top, TINY) * capacity);
}

INLINE i64 weight_of(const Problem& p, const Units& units, i64 i) {
  return p.weighted ? units.weights[i] : 1;
}

INLINE i64 rows_of(const Problem& p, const Units& units, i64 i) {
  if (criterion_of(p) == AGREEMENT) return units.labels[i] < NEITHER_SIDE;
  return p.shares ? units.rows[i] : 1;
}

// Calls `add(slot, amount)` for each sum that entry `i` adds to, but for SQUARES.
template <class Add> INLINE void add_entry(const Problem& p, const Units& units, i64 i, Add add) {
  i64 weight = weight_of(p, units, i);
  add(ROWS, rows_of(p, units, i));
  add(WEIGHT, weight);
  for (i64 output = 0; output < p.n_outputs; ++output) {
    if (is_regression(p)) add(HEAD + 2 * output, units.sums[i * p.n_outputs + output]);
    else add(HEAD + output * p.n_classes + units.labels[i * p.n_outputs + output], weight);
  }
}

// ---- Describing a node ----

// What `measure` leaves for one node. After it come the Extremes of each output.
struct Extent {
  i64 units;
  i64 heaviest;  // a key
};

struct Extremes {
  u64 low, high;  // as in Range

  INLINE double least() const { return value_of(Range::lower(~low)); }
  INLINE double greatest() const { return value_of(Range::lower(high)); }
  INLINE double spread() const { return greatest() - least(); }
};

INLINE double power_above(double number) {
  return __longlong_as_double(((__double_as_longlong(greater(number, TINY)) >> 52) + 1) << 52);
}

INLINE void choose_scales(const Problem& p, Open& node, const Extent& extent,
                          const Extremes* extremes, double* centres) {
  i64 n = node.end - node.start;
  double fill = 1.0, weight = 0.0, spread = 0.0;
  if (p.weighted) {
    weight = lesser((double)(extent.units + n) / node.weight_scale, (double)n * value_of(extent.heaviest));
    fill = weight * node.weight_scale / CAPACITY;
  } else if (is_regression(p)) {
    fill = (double)n / (CAPACITY * node.square_scale);
  }
  if (is_regression(p)) {
    for (i64 output = 0; output < p.n_outputs; ++output) spread = greater(spread, extremes[output].spread());
    double used = spread * node.target_scale * node.square_scale;
    fill *= used * used;
  }
  node.rescaled = node.target_scale == 0 || !(fill >= STALE);
  if (!node.rescaled) return;
  node.square_scale = node.target_scale = 1.0;
  if (p.weighted) node.weight_scale = CAPACITY / power_above(weight);
  if (!is_regression(p)) return;
  if (!p.weighted) node.square_scale = (double)(1ll << (64 - __clzll(n))) / CAPACITY;
  node.target_scale = 1.0 / (node.square_scale * power_above(spread != 0 ? spread : 1.0));
  for (i64 output = 0; output < p.n_outputs; ++output) centres[output] = extremes[output].least();
}

INLINE void set_cost(Open& node, double cost, double cancelling) {
  node.cost = cost;
  node.grid = power_above(cost) * GRID;
  node.slack = cost * power_of_two(-44) + sqrt(cost * cancelling) * power_of_two(-48);
}

INLINE double output_cost(const Problem& p, const Open& node, const i64* totals, i64 output,
                          double top, double mean) {
  double weight = (double)totals[WEIGHT], total = (double)totals[HEAD + 2 * output];
  if (criterion_of(p) != POISSON)
    return (double)totals[HEAD + 2 * output + SQUARES] / node.square_scale - total * total / weight;
  double deviance = (double)totals[p.width + 2 * output + DEVIANCE] * node.square_scale * top;
  double own = weight * mean * log_ratio(top, mean, top - mean);
  return greater(own - deviance, own * power_of_two(-48)) * node.target_scale;
}

INLINE void evaluate_classes(const Problem& p, Open& node, const i64* totals, double* values) {
  for (i64 slot = HEAD; slot < p.width; ++slot)
    values[slot - HEAD] = (double)totals[slot] / (double)totals[WEIGHT];
  if (p.n_classes == 2 && !(node.lowest <= values[1] && values[1] <= node.highest)) {
    values[1] = lesser(greater(values[1], node.lowest), node.highest);
    values[0] = 1.0 - values[1];
  }
  set_cost(node, cost_of(p, [&](i64 slot) { return totals[slot]; }), 0.0);
}

INLINE void evaluate_targets(const Problem& p, Open& node, const Extremes* extremes,
                             const i64* totals, double* values) {
  double cost = 0.0, squares = 0.0;
  for (i64 output = 0; output < p.n_outputs; ++output) {
    double mean = extremes[output].least(), spread = extremes[output].spread();
    if (spread > 0) {
      double own = (double)totals[p.width + 2 * output + OWN_SUM] / (double)totals[WEIGHT];
      mean += own * node.square_scale * power_above(spread);
      double size = (double)totals[HEAD + 2 * output + SQUARES] / node.square_scale;
      squares += size;
      double part = output_cost(p, node, totals, output, extremes[output].greatest(), mean);
      cost += part > 0 ? part : (size + 1.0) * EPSILON;
    }
    values[output] = lesser(greater(mean, node.lowest), node.highest);
  }
  set_cost(node, cost, squares);
}

// `record` comes as a leaf.
INLINE void describe(const Problem& p, Open& node, const Extremes* extremes, const i64* totals,
                     Node& record, double* values) {
  if (is_regression(p)) evaluate_targets(p, node, extremes, totals, values);
  else evaluate_classes(p, node, totals, values);
  double weight = (double)totals[WEIGHT] / node.weight_scale;
  record.impurity = in_own_terms(p, node, node.cost) / weight;
  record.weight = weight * p.rule.common_weight;
  record.n_rows = (double)totals[ROWS] / (p.shares ? (double)SHARED_ROW : 1.0);
  node.splittable = node.cost > 0 && node.depth < p.rule.max_depth && totals[ROWS] >= p.rule.min_rows_split;
}

INLINE i64 least_weight(const Open& node, double weight) {
  double units = lesser(weight * node.weight_scale * (1.0 - ROUNDING), 2 * CAPACITY);
  return units > 1 ? (i64)ceil(units) : 1;
}

// ---- Judging a cut ----

INLINE i64 precedence(i64 grade, i64 feature) {
  return grade < 0 ? NO_PRECEDENCE : grade << FEATURE_BITS | (MAX_FEATURES - feature);
}

INLINE i64 grade_to_match(i64 floor, i64 feature) {
  return greater((floor + feature) >> FEATURE_BITS, 0ll);
}

// The best of the cuts that one thread has been offered.
struct Best {
  i64 grade = NO_CUT, position = 0, left_weight = 0;
  double gain = 0, left_value = 0, right_value = 0;
  int missing_child = NO_CHILD;
};

// One feature in one node: the CPU's Limits, with the sums that they refer to.
struct Judge {
  Open node;
  const double* centres;
  const i64* totals;
  const i64* missing_sums;
  i64 missing_stride, min_rows, min_weight, shared_rows;
  double cost, per_grid;
  int n_sides, trend;
  bool sets_aside;

  INLINE i64 missing(i64 slot) const { return missing_sums[slot * missing_stride]; }
  INLINE i64 whole(i64 slot) const { return totals[slot] - (sets_aside ? missing(slot) : 0); }

  // The grid is a power of two, so this product is the CPU's quotient.
  INLINE i64 grade_of(double gain) const {
    return gain < 0 ? NO_CUT : nearest(lesser(gain * per_grid, (double)TOP_GRADE));
  }

  INLINE bool is_large_enough(i64 rows, i64 weight) const {
    return lesser(rows, whole(ROWS) - rows) >= min_rows &&
           lesser(weight, whole(WEIGHT) - weight) >= min_weight;
  }
};

INLINE Judge open_feature(const Problem& p, const Nodes& nodes, i64 index, int feature,
                          const i64* missing, i64 missing_stride) {
  const Rule& rule = p.rule;
  Judge judge;
  judge.node = nodes.open[index];
  judge.centres = nodes.centres + index * p.n_outputs;
  judge.totals = nodes.totals + index * p.totals_width;
  judge.missing_sums = missing, judge.missing_stride = missing_stride;
  judge.per_grid = 1.0 / judge.node.grid;
  judge.shared_rows = 0;
  if (criterion_of(p) == AGREEMENT) {
    judge.sets_aside = true;
    judge.min_rows = 2, judge.min_weight = 1, judge.n_sides = 1, judge.trend = 0;
    judge.cost = (double)greater(judge.totals[HEAD], judge.totals[HEAD + 1]);
    return judge;
  }
  bool has_missing = judge.missing(WEIGHT) > 0;
  judge.sets_aside = has_missing && rule.missing != LEARNED;
  judge.cost = judge.sets_aside ? cost_of(p, [&](i64 slot) { return judge.whole(slot); }) : judge.node.cost;
  double min_weight = rule.min_weight_leaf, known = (double)judge.whole(WEIGHT);
  if (rule.selection == BY_C45) {
    double tenth = 0.1 * known / judge.node.weight_scale / (double)rule.n_classes;
    min_weight = tenth <= min_weight ? min_weight : lesser(tenth, 25 / rule.common_weight);
    min_weight -= J48_TOLERANCE / rule.common_weight;
  } else if (judge.sets_aside && rule.missing == FRACTIONAL) {
    min_weight *= known / (double)judge.totals[WEIGHT];
    judge.shared_rows = judge.missing(ROWS);
  }
  judge.min_rows = greater(rule.min_rows_leaf - judge.shared_rows, 0ll);
  judge.min_weight = least_weight(judge.node, min_weight);
  judge.n_sides = has_missing && !judge.sets_aside ? 2 : 1;
  judge.trend = p.trends[feature];
  return judge;
}

template <class Sums> INLINE double gain_of(const Problem& p, const Judge& judge, Sums left) {
  if (criterion_of(p) == AGREEMENT)
    return agreement_gain(left(HEAD) - left(HEAD + 1), judge.whole(HEAD), judge.whole(HEAD + 1), judge.cost);
  if (!is_regression(p)) {
    auto right = [&](i64 slot) { return judge.whole(slot) - left(slot); };
    return greater(judge.cost - (cost_of(p, left) + cost_of(p, right)), 0.0);
  }
  i64 left_weight = left(WEIGHT), weight = judge.whole(WEIGHT);
  double gain = 0.0;
  for (i64 output = 0; output < p.n_outputs; ++output) {
    i64 left_sum = left(HEAD + 2 * output), total = judge.whole(HEAD + 2 * output);
    if (criterion_of(p) == SQUARED_ERROR) {
      gain += separation(left_sum, left_weight, total, weight);
      continue;
    }
    double offset = judge.centres[output] * judge.node.target_scale;
    if (offset == 0 && (left_sum == 0 || left_sum == total)) return INADMISSIBLE;
    double mean = (double)total / (double)weight;
    gain += deviance_term(left_sum, left_weight, mean, offset) +
            deviance_term(total - left_sum, weight - left_weight, mean, offset);
  }
  return criterion_of(p) == SQUARED_ERROR ? gain / (double)weight : greater(gain, 0.0);
}

template <class Sums>
INLINE void predict_sides(const Problem& p, const Judge& judge, Sums left, double& on_left, double& on_right) {
  if (criterion_of(p) == AGREEMENT) {
    i64 lead = left(HEAD + 1) - left(HEAD);
    on_left = (double)lead, on_right = (double)(judge.whole(HEAD + 1) - judge.whole(HEAD) - lead);
    return;
  }
  i64 slot = is_regression(p) || p.n_classes == 1 ? HEAD : HEAD + 1;
  on_left = (double)left(slot) / (double)left(WEIGHT);
  on_right = (double)(judge.whole(slot) - left(slot)) / (double)(judge.whole(WEIGHT) - left(WEIGHT));
  if (!is_regression(p)) return;
  on_left = judge.centres[0] + on_left / judge.node.target_scale;
  on_right = judge.centres[0] + on_right / judge.node.target_scale;
}

// A thread must offer its cuts in ascending order of `position`.
template <class Sums>
INLINE void offer(const Problem& p, const Judge& judge, Sums known_left, i64 position, Best& best) {
  for (int side = 0; side < judge.n_sides; ++side) {
    auto left = [&](i64 slot) { return known_left(slot) + (side ? judge.missing(slot) : 0); };
    i64 rows = left(ROWS), weight = left(WEIGHT);
    if (!judge.is_large_enough(rows, weight)) continue;
    if (p.shares && judge.shared_rows) {
      double on_left = (double)rows + (double)judge.shared_rows * ((double)weight / (double)judge.whole(WEIGHT));
      double on_right = (double)(judge.whole(ROWS) + judge.shared_rows) - on_left;
      if (lesser(on_left, on_right) < (double)p.rule.min_rows_leaf) continue;
    }
    double gain = gain_of(p, judge, left), on_left, on_right;
    i64 grade = judge.grade_of(gain);
    if (grade <= best.grade) continue;
    predict_sides(p, judge, left, on_left, on_right);
    bool strays = lesser(on_left, on_right) < judge.node.lowest || greater(on_left, on_right) > judge.node.highest;
    if (judge.trend && (strays || (on_right - on_left) * judge.trend < 0)) continue;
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

// A conversion would flush what float32 holds as a denormal.
INLINE double as_float32(double value) {
  if (fabs(value) < power_of_two(-126)) return rint(value * power_of_two(149)) * power_of_two(-149);
  return (double)(float)value;
}

// From the keys on either side of a cut.
INLINE void set_threshold(const Rule& rule, Cut& cut) {
  if (cut.above == MISSING_KEY) {
    cut.threshold = infinity(), cut.needs_float64 = false;
    return;
  }
  double below = value_of(cut.below), above = value_of(cut.above), middle = below / 2 + above / 2;
  cut.threshold = value_of(rule.random_cuts ? cut.boundary : key_of(below <= middle && middle < above ? middle : below));
  cut.needs_float64 = !(as_float32(below) <= cut.threshold && cut.threshold < as_float32(above));
}

// ---- Selection ----

INLINE int best_by_gain(const Cut* cuts, int n, i64 ceiling = HIGHEST) {
  int best = NONE_CHOSEN;
  i64 floor = NO_PRECEDENCE;
  for (int j = 0; j < n; ++j) {
    i64 own = precedence(cuts[j].grade, cuts[j].feature);
    if (own > floor && own < ceiling) best = j, floor = own;
  }
  return best;
}

INLINE double split_info(const Problem& p, const Cut& cut) {
  if (p.columns[cut.feature].n_levels) return cut.split_info;
  double left = cut.left_weight, right = cut.known_weight - cut.left_weight;
  return information(left, right) + information(right, left);
}

INLINE double charged_gain(const Rule& rule, const Open& node, double weight, const Cut& cut) {
  double no_candidate = __longlong_as_double(HIGHEST);  // a NaN
  if (cut.grade == NO_CUT) return no_candidate;
  double gain = cut.gain / weight / LOG_2;
  if (cut.n_cuts == 0) return gain;
  double real_weight = weight / node.weight_scale * rule.common_weight;
  gain -= log_ratio((double)cut.n_cuts, 1.0, (double)cut.n_cuts - 1.0) / LOG_2 / real_weight;
  return gain > J48_TOLERANCE ? gain : no_candidate;
}

INLINE int best_by_ratio(const Problem& p, double weight, const Cut* cuts, int n) {
  int best = NONE_CHOSEN;
  double best_ratio = -1.0;
  for (int j = 0; j < n; ++j) {
    if (cuts[j].grade == NO_CUT) continue;
    double per_weight = split_info(p, cuts[j]) / cuts[j].known_weight;
    double ratio = (double)nearest(cuts[j].gain / weight / per_weight * RATIO_GRID);
    if (ratio > best_ratio) best = j, best_ratio = ratio;
  }
  return best;
}

INLINE int best_by_c45(const Problem& p, const Open& node, double weight, const Cut* cuts, int n) {
  int best = NONE_CHOSEN, n_averaged = 0;
  double total = 0.0, best_ratio = 0.0;
  for (int j = 0; j < n; ++j) {
    double gain = charged_gain(p.rule, node, weight, cuts[j]);
    if (gain == gain && p.columns[cuts[j].feature].n_levels < p.rule.many_levels) total += gain, ++n_averaged;
  }
  for (int j = 0; j < (n_averaged ? n : 0); ++j) {
    double gain = charged_gain(p.rule, node, weight, cuts[j]);
    if (!(gain >= total / n_averaged - AVERAGE_SLACK)) continue;
    double known = cuts[j].known_weight, unknown = weight - known;
    double info = information(known, unknown) + information(unknown, known);
    double ratio = gain / ((split_info(p, cuts[j]) + info) / weight / LOG_2);
    if (ratio > best_ratio + J48_TOLERANCE) best = j, best_ratio = ratio;
  }
  return best;
}

// The threshold or the list of levels follows later.
INLINE bool accept(const Problem& p, const Open& node, const i64* totals, const Cut& cut, Node& record) {
  double gain = in_own_terms(p, node, cut.gain + node.grid);
  double weight = (double)totals[WEIGHT] / node.weight_scale;
  if (gain < p.rule.min_gain || gain < p.rule.min_gain_per_weight * weight) return false;
  int n_levels = p.columns[cut.feature].n_levels;
  record.feature = cut.feature;
  record.kind = n_levels == 0 ? THRESHOLD : p.rule.multiway ? MULTIWAY : SUBSET;
  record.n_children = record.kind == MULTIWAY ? n_levels : 2;
  record.missing_child = p.rule.missing == FRACTIONAL ? EVERY_CHILD : cut.missing_child;
  return true;
}

INLINE void inherit(Open& child, int number, double middle, int trend) {
  child.depth += 1;
  child.seed = (i64)draw(child.seed, CHILDREN, number);
  if (trend) ((number == 0) == (trend > 0) ? child.highest : child.lowest) = middle;
}

INLINE void open_agreement(Open& node, const i64* tally, i64* totals) {
  totals[ROWS] = tally[COUNT] + tally[2 + COUNT], totals[WEIGHT] = 0;
  for (int side = 0; side < 3; ++side) totals[WEIGHT] += totals[HEAD + side] = tally[2 * side + WEIGHT];
  set_cost(node, (double)totals[WEIGHT], 0.0);
}

// The threshold or the list of levels follows later.
INLINE Surrogate surrogate_of(const Problem& p, const i64* totals, const Cut& cut) {
  i64 known = totals[HEAD] + totals[HEAD + 1], majority = greater(totals[HEAD], totals[HEAD + 1]);
  bool is_subset = p.columns[cut.feature].n_levels > 0;
  Surrogate surrogate = {};
  surrogate.feature = cut.feature, surrogate.kind = is_subset ? SUBSET : THRESHOLD;
  surrogate.flipped = !is_subset && cut.left_value > cut.right_value;
  surrogate.agreement = ((double)majority + cut.gain) / (double)known;
  surrogate.adjusted = cut.gain / (double)(known - majority);
  return surrogate;
}

// ---- Partition ----

INLINE int heavier_child(const i64* tally) { return tally[2 + WEIGHT] > tally[WEIGHT]; }

INLINE void settle_missing_child(const Rule& rule, Node& record, const i64* known_tally, const i64* tally) {
  if (rule.missing == LEARNED) {
    if (record.missing_child == NO_CHILD) record.missing_child = tally[2 + COUNT] >= tally[COUNT];
  } else if (rule.missing == SURROGATES) {
    record.known_majority = heavier_child(known_tally), record.missing_child = heavier_child(tally);
  }
}

INLINE double shared_weight(double weight, double share) {
  return greater(weight * share, lesser(weight, LIGHTEST));
}
