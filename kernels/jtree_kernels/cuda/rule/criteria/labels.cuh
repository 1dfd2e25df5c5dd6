// What the criteria of classes have in common. Targets and their units are the classes' numbers, as
// ints, and the sums are each output's class weights.
#include "rule/criteria/hooks.cuh"

template <class Self> struct Labels : Hooks {
  // ---- Layout ----

  static constexpr bool HAS_CLASSES = true;

  template <class Add> HOOK void add_targets(const Problem& p, const Units& units, i64 i, i64 weight, Add add) {
    ROLLED for (int output = 0; output < p.n_outputs; ++output)
      add(HEAD + output * (int)p.n_classes + ((const int*)units.targets)[i * p.n_outputs + output], weight);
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
      ROLLED for (i64 output = 0, at = i * p.n_outputs; output < p.n_outputs; ++output, ++at) {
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
    ROLLED for (int k = HEAD; k < p.width; ++k) values[k - HEAD] = (double)totals[k] / (double)totals[WEIGHT];
    if (p.n_classes == 2 && !(node.lowest <= values[1] && values[1] <= node.highest)) {
      values[1] = lesser(greater(values[1], node.lowest), node.highest);
      values[0] = 1.0 - values[1];
    }
    set_cost(node, Self::cost_of(p, [&](i64 k) { return totals[k]; }), 0.0);
  }

  HOOK double in_own_terms(const Problem& p, const Open& node, double cost) {
    return over(over(cost, node.weight_scale), (double)p.n_outputs);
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
    ROLLED for (int k = HEAD; k < p.width; ++k) {
      i64 weight = judge.whole(k);
      if ((weight < limit || (weight == limit && k > previous)) && weight > best_weight) best = k, best_weight = weight;
    }
    return best;
  }

  // ---- The screen. A score is the cost that a cut leaves, negated; lighter entries leave less. ----

  static constexpr float ROUGH_ERROR = 0.0f;  // of `rough_cost` per unit of weight, beyond its relative one

  HOOK Gauge gauge(const Problem& p, const Judge& judge) {
    int shift = rough_shift(judge.whole(WEIGHT)), n_terms = (int)p.width - HEAD;
    float unit = (float)judge.in_grades(power_of_two(shift)), weight = (float)(u32)(judge.whole(WEIGHT) >> shift);
    float margin = weight * (float)(int)p.n_outputs * Self::ROUGH_ERROR + (shift ? 3.0f * (float)n_terms : 0.0f);
    float base = (float)judge.in_grades(judge.cost) * (1.0f + 0x1p-21f) + (margin * unit + (float)(TIE_GRADES + 1));
    return {base, unit * (1.0f - (float)(n_terms + 8) * 0x1p-23f), shift, shift};
  }

  HOOK float score_term(const Problem&, const RoughCut& cut, u32 left, u32 right) {
    return -(Self::rough_cost(left, cut.left_weight) + Self::rough_cost(right, cut.right_weight));
  }

  // For two sides that need not make up the node.
  template <class Left, class Right> HOOK float score_sides(const Problem& p, const Gauge& gauge, Left left, Right right) {
    RoughCut cut = gauge.cut(left(WEIGHT), right(WEIGHT));
    float score = 0.0f;
    ROLLED for (int k = HEAD; k < p.width; ++k) score += score_term(p, cut, gauge.sum(left(k)), gauge.sum(right(k)));
    return score;
  }

  template <class Sums> HOOK float score_cut(const Problem& p, const Judge& judge, Sums left) {
    return score_sides(p, judge.gauge, left, [&](i64 k) { return judge.whole(k) - left(k); });
  }

  // The set-aside and corner bounds of Purity.
  HOOK float score_bin(const Problem& p, const Around& sums) {
    const Gauge& gauge = sums.judge.gauge;
    float set_aside = score_sides(p, gauge, [&](i64 k) { return sums.before(k); }, [&](i64 k) { return sums.after(k); });
    if (gauge.reach(set_aside) < bar_for(sums.judge.least_grade)) return set_aside;
    i64 weight = sums.judge.whole(WEIGHT);
    float corners = 0.0f;
    ROLLED for (int k = HEAD; k < p.width; ++k) {
      auto corner = [&](i64 own, i64 others) {  // on the left
        return score_term(p, gauge.cut(own + others, weight - own - others), gauge.sum(own), gauge.sum(sums.judge.whole(k) - own));
      };
      i64 before = sums.before(k), through = sums.through(k);
      corners += fmaxf(corner(through, sums.before(WEIGHT) - before), corner(before, sums.through(WEIGHT) - through));
    }
    return lesser(set_aside, corners);
  }
};
