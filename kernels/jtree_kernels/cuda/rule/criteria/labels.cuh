// What the criteria of classes have in common. Targets and their units are the classes' numbers, as
// ints, and the sums are each output's class weights.
#include "rule/criteria/hooks.cuh"

template <class Self> struct Labels : Hooks {
  // ---- Layout ----

  static constexpr bool HAS_CLASSES = true;

  template <class Add> HOOK void add_targets(const Problem& p, const Units& units, i64 i, i64 weight, Add add) {
    for (i64 output = 0, at = i * p.n_outputs; output < p.n_outputs; ++output, ++at)
      add(HEAD + output * p.n_classes + ((const int*)units.targets)[at], weight);
  }

  template <class Add> HOOK void add_to_cell(const Problem& p, const Units& units, i64 i, i64 weight, Add add) {
    add_targets(p, units, i, weight, add);
  }

  // ---- Quantisation ----

  HOOK void add_up_targets(const Problem& p, const Summary& summary, const Entries& entries,
                           const Units& units, const Span& span) {
    const int* labels = (const int*)entries.targets + span.half * p.n_outputs;
    Counters classes = {summary.totals + HEAD, p.n_values};
    classes.open();
    for (i64 i = span.start + threadIdx.x; i < span.end; i += blockDim.x) {
      i64 weight = weight_of(p, units, i);
      for (i64 output = 0, at = i * p.n_outputs; output < p.n_outputs; ++output, ++at) {
        int label = ((int*)units.targets)[at] = labels[at];
        classes.add(output * p.n_classes + label, weight);
      }
    }
    classes.close();
  }

  // ---- Leaf values ----

  HOOK void evaluate(const Problem& p, const Summary& summary, double* values) {
    Open& node = summary.node;
    const i64* totals = summary.totals;
    for (i64 k = HEAD; k < p.width; ++k) values[k - HEAD] = (double)totals[k] / (double)totals[WEIGHT];
    if (p.n_classes == 2 && !(node.lowest <= values[1] && values[1] <= node.highest)) {
      values[1] = lesser(greater(values[1], node.lowest), node.highest);
      values[0] = 1.0 - values[1];
    }
    set_cost(node, Self::cost_of(p, [&](i64 k) { return totals[k]; }), 0.0);
  }

  HOOK double in_own_terms(const Problem& p, const Open& node, double cost) {
    return cost / node.weight_scale / (double)p.n_outputs;
  }

  template <class Sums>
  HOOK void predictions(const Problem& p, const Judge& judge, Sums left, double& on_left, double& on_right) {
    i64 k = p.n_classes == 1 ? HEAD : HEAD + 1;
    on_left = (double)left(k) / (double)left(WEIGHT);
    on_right = (double)(judge.whole(k) - left(k)) / (double)(judge.whole(WEIGHT) - left(WEIGHT));
  }

  // ---- Gains ----

  template <class Sums> HOOK double gain_of(const Problem& p, const Judge& judge, Sums left) {
    auto right = [&](i64 k) { return judge.whole(k) - left(k); };
    return greater(judge.cost - (Self::cost_of(p, left) + Self::cost_of(p, right)), 0.0);
  }

  // Classes follow each other by weight, then by number.
  HOOK i64 next_order(const Problem& p, const Judge& judge, bool is_exact, i64 previous) {
    if (is_exact) return previous == WEIGHT ? HEAD + 1 : 0;
    i64 best = 0, best_weight = 0, limit = judge.whole(previous);
    for (i64 k = HEAD; k < p.width; ++k) {
      i64 weight = judge.whole(k);
      if ((weight < limit || (weight == limit && k > previous)) && weight > best_weight) best = k, best_weight = weight;
    }
    return best;
  }

  // ---- The screen. A score is the cost that a cut leaves, negated; lighter entries leave less. ----

  static constexpr double ROUGH_ERROR = 0.0;  // of `rough_cost` per unit of weight, beyond its relative one

  HOOK float score_term(const Problem&, const RoughCut& cut, u32 left, u32 right) {
    return -(Self::rough_cost(left, cut.left_weight) + Self::rough_cost(right, cut.right_weight));
  }

  HOOK Gauge gauge(const Problem& p, const Judge& judge, int weight_shift, int) {
    double margin = judge.cost * power_of_two(-32) + (double)judge.whole(WEIGHT) * Self::ROUGH_ERROR;
    return {judge.cost + margin, power_of_two(weight_shift) * (1.0 - (double)(p.n_classes + 8) * power_of_two(-23))};
  }
};
