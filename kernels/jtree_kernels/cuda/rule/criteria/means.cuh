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
    ROLLED for (int output = 0; output < p.n_outputs; ++output)
      add(sum_at(output, SUM), ((const i64*)units.targets)[i * p.n_outputs + output]);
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
    return (p.weighted ? 1.0 : over((double)node.n_entries, CAPACITY * node.square_scale)) * (used * used);
  }

  HOOK void scale_targets(const Problem& p, const Summary& summary) {
    Open& node = summary.node;
    double spread = widest_spread(p, summary);
    if (!p.weighted) node.square_scale = (double)(1ll << (64 - __clzll(node.n_entries))) / CAPACITY;
    node.target_scale = over(1.0, node.square_scale * power_above(spread != 0 ? spread : 1.0));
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
      double centre = summary.centres[output], own_scale = over(1.0, shrink * power_above(extremes.spread()));
      i64 total = 0, squares = 0, own = 0, deviance = 0;
      ROLLED for (i64 i = span.start + threadIdx.x; i < span.end; i += blockDim.x) {
        i64 weight = weight_of(p, units, i), at = i * p.n_outputs + output;
        double target = targets[at], scaled = (target - centre) * scale;
        total += ((i64*)units.targets)[at] = Self::target_units(target, centre, scale, weight);
        i64 square = nearest(scaled * (double)weight * (scaled * shrink));
        if (units.extras) units.extras[at] = square;
        squares += square;
        own += nearest((target - extremes.least()) * own_scale * (double)weight);
        deviance += Self::deviance_units(target, extremes.greatest(), over((double)weight, shrink));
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
        double size = over((double)totals[sum_at(output, SQUARES)], node.square_scale);
        squares += size;
        double part = Self::output_cost(p, summary, output, mean);
        cost += part > 0 ? part : (size + 1.0) * EPSILON;
      }
      values[output] = lesser(greater(mean, node.lowest), node.highest);
    }
    set_cost(node, cost, squares + Self::cancelling_in_gains(p, totals, cost));
  }

  HOOK double cancelling_in_gains(const Problem&, const i64*, double) { return 0.0; }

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

  HOOK double bound_bin(const Problem& p, const Around& sums) {
    const Judge& judge = sums.judge;
    double weight = (double)judge.whole(WEIGHT), bound = 0.0;
    double w_left = (double)sums.before(WEIGHT), w_right = (double)sums.after(WEIGHT);
    double w_bin = (double)sums.histogram.within(WEIGHT, sums.bin), lighter = lesser(w_left, w_right);
    double heavier = greater(w_left, w_right) + w_bin;
    double rounding = 2.0 * (double)judge.node.n_entries;  // of the entries' squares
    ROLLED for (int output = 0, k = HEAD; output < p.n_outputs; ++output, k += PER_OUTPUT) {
      double mean = (double)judge.whole(k) / weight;
      // The centred sums left of the bin's two edges.
      double first = ((double)sums.before(k) * (double)sums.from(WEIGHT) - (double)sums.from(k) * w_left) / weight;
      double second = ((double)sums.through(k) * w_right - (double)sums.after(k) * (double)sums.through(WEIGHT)) / weight;
      double spread = over((double)sums.histogram.within(k + SQUARES, sums.bin) + rounding, judge.node.square_scale);
      spread = (spread + mean * mean * w_bin) * (1 + 16 * EPSILON) - 2 * mean * (double)sums.histogram.within(k, sums.bin);
      double set_aside = spread + first * first / greater(w_left, 1.0) + second * second / greater(w_right, 1.0);
      double farthest = (fabs(first + second) + sqrt(w_bin * spread)) / 2;
      double corner = lighter > 0 ? farthest * farthest * weight / (lighter * heavier) : infinity();
      bound += lesser(corner, set_aside) * Self::gain_per_squared_error(judge, output, mean);
    }
    return bound;
  }

  // ---- The screen. A score is the fall in squared error, times the node's weight. ----

  static constexpr float RAISED = 1.0f + 0x1p-20f;

  HOOK Gauge gauge(const Problem& p, const Judge& judge) {
    i64 weight = judge.whole(WEIGHT), largest = 0;
    double factor = 0.0;
    ROLLED for (int output = 0; output < p.n_outputs; ++output) {
      i64 total = judge.whole(sum_at(output, SUM));
      largest = greater(largest, total);
      factor = greater(factor, Self::gain_per_squared_error(judge, output, (double)total / (double)weight));
    }
    int weight_shift = rough_shift(weight), sum_shift = rough_shift(largest);
    float unit = (float)judge.in_grades(factor * power_of_two(2 * sum_shift - weight_shift));
    unit = __fdividef(unit, (float)(u32)(weight >> weight_shift)) * (1.0f + (float)((int)p.n_outputs + 16) * 0x1p-23f);
    return {2.0f * (float)judge.in_grades(judge.node.slack) + 1.0f, fmaxf(unit, 0x1p-100f), weight_shift, sum_shift};
  }

  // At least the size of the left side's centred sum, times the node's weight.
  HOOK float rough_deviation(const Problem& p, const RoughCut& cut, u32 left, u32 right) {
    float w_left = (float)cut.left_weight, w_right = (float)cut.right_weight;
    float most_left = p.weighted ? (float)(cut.left_weight + cut.left_error) : w_left;
    float most_right = p.weighted ? (float)(cut.right_weight + cut.right_error) : w_right;
    return fmaxf((float)(left + cut.left_error) * most_right * RAISED - (float)right * w_left,
                 (float)(right + cut.right_error) * most_left * RAISED - (float)left * w_right);
  }

  HOOK float score_term(const Problem& p, const RoughCut& cut, u32 left, u32 right) {
    float deviation = rough_deviation(p, cut, left, right);
    return __fdividef(deviation * deviation, (float)cut.left_weight * (float)cut.right_weight);
  }

  template <class Sums> HOOK float score_cut(const Problem& p, const Judge& judge, Sums left) {
    const Gauge& gauge = judge.gauge;
    RoughCut cut = gauge.cut(left(WEIGHT), judge.whole(WEIGHT) - left(WEIGHT));
    float score = 0.0f;
    ROLLED for (int k = HEAD; k < p.width; k += PER_OUTPUT) score += score_term(p, cut, gauge.sum(left(k)), gauge.sum(judge.whole(k) - left(k)));
    return score;
  }

  // At least the bin's centred sum of squares.
  HOOK float rough_spread(const Problem& p, const Around& sums, int k) {
    const Judge& judge = sums.judge;
    const Gauge& gauge = judge.gauge;
    auto within = [&](int sum) { return sums.histogram.within(sum, sums.bin); };
    i64 units = within(k + SQUARES) + 2 * judge.node.n_entries;
    int shift = rough_shift(units), shrink = (int)(__double_as_longlong(judge.node.square_scale) >> 52) - 1023;
    float scale = __uint_as_float((127 + shift - shrink + gauge.weight_shift - 2 * gauge.sum_shift) << 23);
    u32 total = gauge.sum(judge.whole(k)), weight = gauge.weight(judge.whole(WEIGHT)), error = (u32)p.weighted;
    float most = __fdividef((float)(total + 1), (float)weight), least = __fdividef((float)total, (float)(weight + error));
    float squares = (float)((u32)(units >> shift) + 1) * scale + most * most * (float)(gauge.weight(within(WEIGHT)) + error);
    return squares * (1.0f + 0x1p-18f) - 2.0f * least * (float)gauge.sum(within(k));
  }

  // `bound_bin`, with every rough unit taken at its worst.
  HOOK float score_bin(const Problem& p, const Around& sums) {
    const Gauge& gauge = sums.judge.gauge;
    RoughCut lower = gauge.cut(sums.before(WEIGHT), sums.from(WEIGHT)), upper = gauge.cut(sums.through(WEIGHT), sums.after(WEIGHT));
    u32 weight = gauge.weight(sums.judge.whole(WEIGHT)), w_bin = gauge.weight(sums.histogram.within(WEIGHT, sums.bin)), error = (u32)p.weighted;
    u32 w_left = lower.left_weight, w_right = upper.right_weight;
    float sides = (float)lesser(w_left, w_right) * (float)(greater(w_left, w_right) + w_bin), score = 0.0f;
    ROLLED for (int k = HEAD; k < p.width; k += PER_OUTPUT) {
      float first = rough_deviation(p, lower, gauge.sum(sums.before(k)), gauge.sum(sums.from(k)));
      float second = rough_deviation(p, upper, gauge.sum(sums.through(k)), gauge.sum(sums.after(k)));
      float spread = rough_spread(p, sums, k), set_aside = spread * (float)(weight + error);
      if (sums.before(WEIGHT)) set_aside += __fdividef(first * first, (float)w_left * (float)weight);
      if (sums.after(WEIGHT)) set_aside += __fdividef(second * second, (float)w_right * (float)weight);
      float farthest = 0.5f * (first + second + sqrtf((float)(w_bin + error) * spread) * (float)(weight + error));
      score += lesser(__fdividef(farthest * farthest, sides), set_aside);
    }
    return score * RAISED;
  }
};

struct SquaredError : Means<SquaredError> {
  HOOK double output_cost(const Problem&, const Summary& summary, i64 output, double) {
    double weight = (double)summary.totals[WEIGHT], total = (double)summary.totals[sum_at(output, SUM)];
    return over((double)summary.totals[sum_at(output, SQUARES)], summary.node.square_scale) - total * total / weight;
  }

  HOOK double in_own_terms(const Problem& p, const Open& node, double cost) {
    return over(over(over(over(cost, node.target_scale), node.weight_scale), node.target_scale), (double)p.n_outputs);
  }

  template <class Sums> HOOK double gain_of(const Problem& p, const Judge& judge, Sums left) {
    i64 left_weight = left(WEIGHT), weight = judge.whole(WEIGHT);
    double w_left = (double)left_weight, w_right = (double)(weight - left_weight), gain = 0.0;
    ROLLED for (int output = 0; output < p.n_outputs; ++output) {
      i64 left_sum = left(sum_at(output, SUM)), total = judge.whole(sum_at(output, SUM));
      double spread = (double)left_sum * w_right - (double)(total - left_sum) * w_left;
      gain += spread * spread / (w_left * w_right);
    }
    return gain / (double)weight;
  }

  HOOK double gain_per_squared_error(const Judge&, i64, double) { return 1.0; }
};
