// Poisson deviance, on the sums of squared error and with its bounds.
#include "rule/criteria/means.cuh"

struct Poisson : Means<Poisson> {
  HOOK i64 target_units(double target, double centre, double scale, i64 weight) {
    return greater(Means::target_units(target, centre, scale, weight), target > centre ? 1ll : 0ll);
  }

  static constexpr bool HAS_DEVIANCE = true;
  HOOK i64 deviance_units(double target, double top, double capacity) {
    return nearest(information(target, top - target) / greater(top, TINY) * capacity);
  }

  HOOK double output_cost(const Problem& p, const Summary& summary, i64 output, double mean) {
    double top = extremes_of(summary, output).greatest();
    double deviance = (double)summary.totals[extra_at(p, output, DEVIANCE)] * summary.node.square_scale * top;
    double own = (double)summary.totals[WEIGHT] * mean * log_ratio(top, mean, top - mean);
    return greater(own - deviance, own * power_of_two(-48)) * summary.node.target_scale;
  }

  HOOK double in_own_terms(const Problem& p, const Open& node, double cost) {
    return over(over(over(cost, node.target_scale), node.weight_scale), (double)p.n_outputs);
  }

  HOOK double side_term(i64 side_sum, i64 side_weight, double mean, double offset) {
    double sum = (double)side_sum, weight = (double)side_weight, total = sum + offset * weight;
    return total * log_ratio(total, (mean + offset) * weight, sum - mean * weight);
  }

  template <class Sums> HOOK double gain_of(const Problem& p, const Judge& judge, Sums left) {
    i64 left_weight = left(WEIGHT), weight = judge.whole(WEIGHT);
    double gain = 0.0;
    ROLLED for (int output = 0; output < p.n_outputs; ++output) {
      i64 left_sum = left(sum_at(output, SUM)), total = judge.whole(sum_at(output, SUM));
      double offset = judge.centres[output] * judge.node.target_scale;
      if (offset == 0 && (left_sum == 0 || left_sum == total)) return INADMISSIBLE;
      double mean = (double)total / (double)weight, of_sides = 0.0;
      ROLLED for (int side = 0; side < 2; ++side)
        of_sides += side_term(side ? total - left_sum : left_sum, side ? weight - left_weight : left_weight, mean, offset);
      gain += of_sides;
    }
    return greater(gain, 0.0);
  }

  // From log x <= x - 1.
  HOOK double gain_per_squared_error(const Judge& judge, i64 output, double mean) {
    double rate = judge.centres[output] * judge.node.target_scale + mean;
    return rate > 0 ? 1.0 / rate : 0.0;
  }

  HOOK double cancelling_in_gains(const Problem& p, const i64* totals, double cost) {
    double total = 0.0;
    ROLLED for (int k = HEAD; k < p.width; k += PER_OUTPUT) total += (double)totals[k];
    return cost > 0 ? 16 * total * total / cost : 0.0;
  }

  // ---- The screen. That bound is about twice the gain, so with one output it is discounted. ----

  HOOK Gauge gauge(const Problem& p, const Judge& judge) {
    Gauge gauge = Means::gauge(p, judge);
    ROLLED for (int k = HEAD; k < p.width; k += PER_OUTPUT)  // the sides' terms cancel, but not their rounding
      gauge.base += (float)judge.in_grades((double)judge.whole(k) * 0x1p-46);
    if (p.n_outputs > 1) return gauge;
    double per_rate = gain_per_squared_error(judge, 0, (double)judge.whole(HEAD) / (double)judge.whole(WEIGHT));
    gauge.least_rate = (float)(judge.centres[0] * judge.node.target_scale * per_rate);
    gauge.rate_per_mean = (float)(power_of_two(gauge.sum_shift - gauge.weight_shift) * per_rate);
    return gauge;
  }

  // The share of its term that a side can gain, if it has at least that sum and at most that weight.
  HOOK float discount(const Problem& p, const Gauge& gauge, i64 sum, i64 weight) {
    float mean = __fdividef((float)gauge.sum(sum), (float)(gauge.weight(weight) + (u32)p.weighted));
    float rate = gauge.least_rate + gauge.rate_per_mean * mean;
    return __fdividef(2.0f + rate, 2.0f + 4.0f * rate) * (1.0f + 0x1p-18f);
  }

  // A side without targets often has the top score, and only exact sums can rule it out.
  static constexpr bool SCREENS_ROUGH_LISTS = false;

  template <class Sums> HOOK float score_cut(const Problem& p, const Judge& judge, Sums left) {
    const Gauge& gauge = judge.gauge;
    i64 l = left(HEAD), r = judge.whole(HEAD) - l, v = left(WEIGHT), w = judge.whole(WEIGHT) - v;
    if ((l == 0 || r == 0) && key_of(judge.centres[0]) == 0) return -(float)infinity();
    float mixed = discount(p, gauge, l, v) * (float)(gauge.weight(w) + (u32)p.weighted) +
                  discount(p, gauge, r, w) * (float)(gauge.weight(v) + (u32)p.weighted);
    return Means::score_cut(p, judge, left) * __fdividef(mixed, (float)gauge.weight(v + w));
  }

  HOOK float score_bin(const Problem& p, const Around& sums) {
    const Gauge& gauge = sums.judge.gauge;
    return Means::score_bin(p, sums) * fmaxf(discount(p, gauge, sums.before(HEAD), sums.through(WEIGHT)),
                                             discount(p, gauge, sums.after(HEAD), sums.from(WEIGHT)));
  }
};
