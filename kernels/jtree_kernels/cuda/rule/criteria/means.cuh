// Squared error, and what other regressions take from it. docs/architecture.md proves the bounds.
//
// Targets are doubles, centred on the node's least and scaled. For each output the sums are their
// SUM and SQUARES, which Units hold as `targets` and `extras`, and the extent is their Extremes.
#include "rule/criteria/hooks.cuh"

constexpr int SUM = 0, SQUARES = 1, PER_OUTPUT = 2;
// The extras of a node's totals: the targets on the output's own scale, and `deviance_units`.
constexpr int OWN_SUM = 0, DEVIANCE = 1;

INLINE i64 sum_at(i64 output, int which) { return HEAD + PER_OUTPUT * output + which; }
INLINE i64 extra_at(const Problem& p, i64 output, int which) { return p.width + PER_OUTPUT * output + which; }

struct Extremes {
  u64 low, high;  // see `word_of`

  INLINE double least() const { return value_of(key_of_word(~low)); }
  INLINE double greatest() const { return value_of(key_of_word(high)); }
  INLINE double spread() const { return greatest() - least(); }
};

INLINE Extremes& extremes_of(const Summary& summary, i64 output) { return ((Extremes*)(summary.extent + 1))[output]; }

template <class Self> struct Means : Hooks {
  // ---- Layout ----

  template <class Add> HOOK void add_targets(const Problem& p, const Units& units, i64 i, i64, Add add) {
    for (i64 output = 0, at = i * p.n_outputs; output < p.n_outputs; ++output, ++at)
      add(sum_at(output, SUM), ((const i64*)units.targets)[at]);
  }

  template <class Add> HOOK void add_to_cell(const Problem& p, const Units& units, i64 i, i64, Add add) {
    for (i64 output = 0, at = i * p.n_outputs; output < p.n_outputs; ++output, ++at)
      add(sum_at(output, SUM), ((const i64*)units.targets)[at]), add(sum_at(output, SQUARES), units.extras[at]);
  }

  // ---- Quantisation ----

  HOOK void measure_targets(const Problem& p, const Summary& summary, const Entries& entries, const Span& span) {
    const double* targets = (const double*)entries.targets + span.half * p.n_outputs;
    for (i64 output = 0; output < p.n_outputs; ++output) {
      i64 low = HIGHEST, high = LOWEST;
      for (i64 i = span.start + threadIdx.x; i < span.end; i += blockDim.x) {
        i64 key = key_of(targets[i * p.n_outputs + output]);
        low = lesser(low, key), high = greater(high, key);
      }
      low = team_min(low), high = team_max(high);
      Extremes& extremes = extremes_of(summary, output);
      if (threadIdx.x == 0) atomicMax(&extremes.low, ~word_of(low)), atomicMax(&extremes.high, word_of(high));
    }
  }

  HOOK double widest_spread(const Problem& p, const Summary& summary) {
    double spread = 0.0;
    for (i64 output = 0; output < p.n_outputs; ++output) spread = greater(spread, extremes_of(summary, output).spread());
    return spread;
  }

  HOOK double target_fill(const Problem& p, const Summary& summary) {
    const Open& node = summary.node;
    double used = widest_spread(p, summary) * node.target_scale * node.square_scale;
    return (p.weighted ? 1.0 : (double)node.n_entries / (CAPACITY * node.square_scale)) * (used * used);
  }

  HOOK void scale_targets(const Problem& p, const Summary& summary) {
    Open& node = summary.node;
    double spread = widest_spread(p, summary);
    if (!p.weighted) node.square_scale = (double)(1ll << (64 - __clzll(node.n_entries))) / CAPACITY;
    node.target_scale = 1.0 / (node.square_scale * power_above(spread != 0 ? spread : 1.0));
    for (i64 output = 0; output < p.n_outputs; ++output) summary.centres[output] = extremes_of(summary, output).least();
  }

  HOOK i64 target_units(double target, double centre, double scale, i64 weight) {
    return nearest((target - centre) * scale * (double)weight);
  }

  static constexpr bool HAS_DEVIANCE = false;
  HOOK i64 deviance_units(double, double, double) { return 0; }

  HOOK void add_up_targets(const Problem& p, const Summary& summary, const Entries& entries,
                           const Units& units, const Span& span) {
    const double* targets = (const double*)entries.targets + span.half * p.n_outputs;
    double scale = summary.node.target_scale, shrink = summary.node.square_scale;
    for (i64 output = 0; output < p.n_outputs; ++output) {
      Extremes extremes = extremes_of(summary, output);
      double centre = summary.centres[output], own_scale = 1.0 / (shrink * power_above(extremes.spread()));
      i64 total = 0, squares = 0, own = 0, deviance = 0;
      for (i64 i = span.start + threadIdx.x; i < span.end; i += blockDim.x) {
        i64 weight = weight_of(p, units, i), at = i * p.n_outputs + output;
        double target = targets[at], scaled = (target - centre) * scale;
        total += ((i64*)units.targets)[at] = Self::target_units(target, centre, scale, weight);
        i64 square = nearest(scaled * (double)weight * (scaled * shrink));
        if (units.extras) units.extras[at] = square;
        squares += square;
        own += nearest((target - extremes.least()) * own_scale * (double)weight);
        deviance += Self::deviance_units(target, extremes.greatest(), (double)weight / shrink);
      }
      add_team_sum(summary.totals + sum_at(output, SUM), total);
      add_team_sum(summary.totals + sum_at(output, SQUARES), squares);
      add_team_sum(summary.totals + extra_at(p, output, OWN_SUM), own);
      if (Self::HAS_DEVIANCE) add_team_sum(summary.totals + extra_at(p, output, DEVIANCE), deviance);
    }
  }

  // ---- Leaf values ----

  HOOK void evaluate(const Problem& p, const Summary& summary, double* values) {
    Open& node = summary.node;
    const i64* totals = summary.totals;
    double cost = 0.0, squares = 0.0;
    for (i64 output = 0; output < p.n_outputs; ++output) {
      double mean = extremes_of(summary, output).least(), spread = extremes_of(summary, output).spread();
      if (spread > 0) {
        double own = (double)totals[extra_at(p, output, OWN_SUM)] / (double)totals[WEIGHT];
        mean += own * node.square_scale * power_above(spread);
        double size = (double)totals[sum_at(output, SQUARES)] / node.square_scale;
        squares += size;
        double part = Self::output_cost(p, summary, output, mean);
        cost += part > 0 ? part : (size + 1.0) * EPSILON;
      }
      values[output] = lesser(greater(mean, node.lowest), node.highest);
    }
    set_cost(node, cost, squares);
  }

  template <class Sums>
  HOOK void predictions(const Problem&, const Judge& judge, Sums left, double& on_left, double& on_right) {
    on_left = (double)left(HEAD) / (double)left(WEIGHT);
    on_right = (double)(judge.whole(HEAD) - left(HEAD)) / (double)(judge.whole(WEIGHT) - left(WEIGHT));
    on_left = judge.centres[0] + on_left / judge.node.target_scale;
    on_right = judge.centres[0] + on_right / judge.node.target_scale;
  }

  // ---- Gains and bounds ----

  HOOK i64 next_order(const Problem& p, const Judge&, bool, i64 previous) {
    i64 k = previous == WEIGHT ? HEAD : previous + PER_OUTPUT;
    return k < p.width ? k : 0;
  }

  HOOK double bound_bin(const Problem& p, const Around& sums, i64) {
    const Judge& judge = sums.judge;
    double weight = (double)judge.whole(WEIGHT), bound = 0.0;
    double w_left = (double)sums.before(WEIGHT), w_right = (double)sums.after(WEIGHT);
    double w_bin = (double)sums.histogram.within(WEIGHT, sums.bin), lighter = lesser(w_left, w_right);
    double heavier = greater(w_left, w_right) + w_bin;
    double rounding = 2.0 * (double)judge.node.n_entries;  // of the entries' squares
    for (i64 output = 0, k = HEAD; output < p.n_outputs; ++output, k += PER_OUTPUT) {
      double mean = (double)judge.whole(k) / weight;
      // The centred sums left of the bin's two edges.
      double first = ((double)sums.before(k) * (double)sums.from(WEIGHT) - (double)sums.from(k) * w_left) / weight;
      double second = ((double)sums.through(k) * w_right - (double)sums.after(k) * (double)sums.through(WEIGHT)) / weight;
      double spread = ((double)sums.histogram.within(k + SQUARES, sums.bin) + rounding) / judge.node.square_scale;
      spread = (spread + mean * mean * w_bin) * (1 + 16 * EPSILON) - 2 * mean * (double)sums.histogram.within(k, sums.bin);
      double set_aside = spread + first * first / greater(w_left, 1.0) + second * second / greater(w_right, 1.0);
      double farthest = (fabs(first + second) + sqrt(w_bin * spread)) / 2;
      double corner = lighter > 0 ? farthest * farthest * weight / (lighter * heavier) : infinity();
      bound += lesser(corner, set_aside) * Self::gain_per_squared_error(judge, output, mean);
    }
    return bound;
  }

  // ---- The screen. A true sum exceeds its rough one by less than its number of entries. ----

  HOOK float score_term(const Problem& p, const RoughCut& cut, u32 left, u32 right) {
    constexpr float RAISED = 1.0f + 0x1p-20f;
    float w_left = (float)cut.left_weight, w_right = (float)cut.right_weight;
    float most_left = p.weighted ? (float)(cut.left_weight + cut.n_left) : w_left;
    float most_right = p.weighted ? (float)(cut.right_weight + cut.n_right) : w_right;
    float spread = fmaxf((float)(left + cut.n_left) * most_right * RAISED - (float)right * w_left,
                         (float)(right + cut.n_right) * most_left * RAISED - (float)left * w_right);
    return __fdividef(spread * spread, w_left * w_right);
  }

  HOOK Gauge gauge(const Problem&, const Judge& judge, int, int sum_shift) {
    double weight = (double)judge.whole(WEIGHT), mean = (double)judge.whole(HEAD) / weight;
    double unit = power_of_two(2 * sum_shift) / weight * (1.0 + power_of_two(-20));
    return {judge.node.slack, unit * Self::gain_per_squared_error(judge, 0, mean)};
  }
};

struct SquaredError : Means<SquaredError> {
  HOOK double output_cost(const Problem&, const Summary& summary, i64 output, double) {
    double weight = (double)summary.totals[WEIGHT], total = (double)summary.totals[sum_at(output, SUM)];
    return (double)summary.totals[sum_at(output, SQUARES)] / summary.node.square_scale - total * total / weight;
  }

  HOOK double in_own_terms(const Problem& p, const Open& node, double cost) {
    return cost / node.target_scale / node.weight_scale / node.target_scale / (double)p.n_outputs;
  }

  template <class Sums> HOOK double gain_of(const Problem& p, const Judge& judge, Sums left) {
    i64 left_weight = left(WEIGHT), weight = judge.whole(WEIGHT);
    double w_left = (double)left_weight, w_right = (double)(weight - left_weight), gain = 0.0;
    for (i64 output = 0; output < p.n_outputs; ++output) {
      i64 left_sum = left(sum_at(output, SUM)), total = judge.whole(sum_at(output, SUM));
      double spread = (double)left_sum * w_right - (double)(total - left_sum) * w_left;
      gain += spread * spread / (w_left * w_right);
    }
    return gain / (double)weight;
  }

  HOOK double gain_per_squared_error(const Judge&, i64, double) { return 1.0; }
};
