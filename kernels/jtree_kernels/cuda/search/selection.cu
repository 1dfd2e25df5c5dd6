// Before and after a search: giving slots their features, and choosing among their best cuts.
#include "rule/draws.cuh"
#include "search/acceptance.cuh"
#include "search/precedence.cuh"

// A thread per pair. A slot that is not to be searched gets the feature -1.
KERNEL fill_slots(Problem p, Nodes nodes, Search search, i64 first_drawn) {
  i64 pair = thread_in_grid(), index = pair / search.n_slots, position = first_drawn + pair % search.n_slots;
  if (index >= nodes.n_nodes) return;
  Cut cut = {};
  cut.grade = NO_CUT, cut.below = LOWEST, cut.above = MISSING_KEY, cut.feature = -1;
  if (nodes.wanted[index] && position < p.n_features)
    cut.feature = (int)(search.n_slots < p.n_features ? drawn_feature(nodes.open[index].seed, p.n_features, position) : position);
  search.cuts[pair] = cut;
  if (search.floors && position == first_drawn) search.floors[index] = NO_PRECEDENCE;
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

// A thread per node. One in which no feature had a cut stays wanted, and may draw again.
KERNEL choose_splits(Problem p, Nodes nodes, Search search, Tree tree, Division division, double* gains, Counts* counts) {
  i64 index = thread_in_grid();
  if (index >= nodes.n_nodes) return;
  search.picks[index] = NONE_CHOSEN;
  if (!nodes.wanted[index]) return;
  const Open& node = nodes.open[index];
  const Cut* cuts = search.cuts + index * search.n_slots;
  const i64* totals = nodes.totals + index * p.totals_width;
  int n = (int)search.n_slots;
  int slot = p.rule.selection == BY_GAIN    ? best_by_gain(cuts, n)
             : p.rule.selection == BY_RATIO ? best_by_ratio(p, (double)totals[WEIGHT], cuts, n)
                                            : best_by_c45(p, node, (double)totals[WEIGHT], cuts, n);
  if (slot == NONE_CHOSEN) {
    atomic_add(&counts->n_unanswered, 1);
    return;
  }
  nodes.wanted[index] = false;
  const Cut& cut = cuts[slot];
  if (!accept(p, node, totals, cut, tree.nodes[index])) return;
  search.picks[index] = slot;
  division.cuts[index] = cut;
  if (gains) gains[index] = Criterion::in_own_terms(p, node, cut.gain) * p.rule.common_weight;
}
