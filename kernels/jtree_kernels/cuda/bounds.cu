// From a numeric pair's histogram: its best edge, and the bins that may hide a better cut.
// docs/architecture.md proves the bounds.
#include "histogram.cuh"
#include "scan.cuh"
#include "segments.cuh"

// A block per pair.
KERNEL score_edges(Problem p, Nodes nodes, Search search, Bins bins, Histograms histograms, Segments segments) {
  i64 pair = blockIdx.x, index = pair / search.n_slots, n_admissible = 0;
  Cut& cut = search.cuts[pair];
  int feature = cut.feature;
  if (feature < 0 || p.columns[feature].n_levels) return;
  Histogram histogram = histogram_of(p, histograms, index, pair % search.n_slots, feature);
  Judge judge = open_feature(p, nodes, index, feature, histogram.missing(), histogram.stride());
  Best best;
  for (int bin = threadIdx.x; bin < histogram.n_bins; bin += blockDim.x) {
    if (histogram.within(p.width, bin) == 0) continue;
    auto left = [&](i64 slot) { return histogram.through(slot, bin); };
    n_admissible += judge.is_large_enough(left(ROWS), left(WEIGHT));
    offer(p, judge, left, bin, best);
  }
  if (p.rule.selection == BY_C45) {
    n_admissible = team_sum(n_admissible);
    if (threadIdx.x == 0) cut.n_cuts = n_admissible;
  }
  if (!team_winner(best).is(best)) return;
  record_best(judge, best, cut);
  if (p.rule.random_cuts) {
    if (best.position == 1) cut.boundary = INFINITE_KEY;
    return;
  }
  i64 last_code = ((best.position + 1) << (bins.bits - histogram.bits)) - 1;
  cut.boundary = bins.edges[((i64)feature << bins.bits) + last_code];
  segments.rankings[pair] = ranking(best.grade, (int)best.position, true);
  if (search.floors) atomicMax(search.floors + index, precedence(best.grade, feature));
}

// The sums around one bin, with the missing rows on one side.
struct Around {
  const Judge& judge;
  const Histogram& histogram;
  int bin, side;

  INLINE i64 extra(i64 slot) const { return side ? judge.missing(slot) : 0; }
  INLINE i64 before(i64 slot) const { return histogram.before(slot, bin) + extra(slot); }
  INLINE i64 through(i64 slot) const { return histogram.through(slot, bin) + extra(slot); }
  INLINE i64 from(i64 slot) const { return judge.whole(slot) - before(slot); }
  INLINE i64 after(i64 slot) const { return judge.whole(slot) - through(slot); }
};

INLINE double one_class_cost(const Problem& p, i64 own, i64 others) {
  return cost_of_terms(p, class_term(p, (double)own, (double)others), (double)(own + others));
}

INLINE double bound_classes(const Problem& p, const Around& sums, i64 least_grade) {
  const Judge& judge = sums.judge;
  double set_aside = judge.cost - (cost_of(p, [&](i64 slot) { return sums.before(slot); }) +
                                   cost_of(p, [&](i64 slot) { return sums.after(slot); }));
  if (judge.grade_of(greater(set_aside, 0.0) + judge.node.slack) < least_grade) return set_aside;
  double remaining = 0.0;  // each class goes wholly to one side, and all others to the other
  for (i64 slot = HEAD; slot < p.width; ++slot) {
    if (judge.whole(slot) == 0) continue;
    i64 before = sums.before(slot), through = sums.through(slot), from = sums.from(slot), after = sums.after(slot);
    remaining += lesser(
        one_class_cost(p, through, sums.before(WEIGHT) - before) + one_class_cost(p, after, sums.from(WEIGHT) - from),
        one_class_cost(p, before, sums.through(WEIGHT) - through) + one_class_cost(p, from, sums.after(WEIGHT) - after));
  }
  return lesser(set_aside, judge.cost - remaining);
}

// The bin's rows count on both sides.
INLINE double bound_errors(const Problem& p, const Around& sums) {
  double bound = sums.judge.cost;
  i64 weight = sums.judge.whole(WEIGHT);
  for (i64 output = 0; output < p.n_outputs; ++output) {
    i64 on_left = heaviest_class(p, [&](i64 slot) { return sums.through(slot); }, output);
    i64 on_right = heaviest_class(p, [&](i64 slot) { return sums.from(slot); }, output);
    bound += (double)(on_left + on_right - weight) + (p.weighted ? 4 * EPSILON * (double)weight : 0.0);
  }
  return bound;
}

INLINE double bound_agreement(const Around& sums) {
  i64 all_left = sums.judge.whole(HEAD), all_right = sums.judge.whole(HEAD + 1);
  return greater(agreement_gain(sums.through(HEAD) - sums.before(HEAD + 1), all_left, all_right, sums.judge.cost),
                 agreement_gain(sums.before(HEAD) - sums.through(HEAD + 1), all_left, all_right, sums.judge.cost));
}

INLINE double bound_targets(const Problem& p, const Around& sums) {
  const Judge& judge = sums.judge;
  double weight = (double)judge.whole(WEIGHT), bound = 0.0;
  double w_left = (double)sums.before(WEIGHT), w_right = (double)sums.after(WEIGHT);
  double w_bin = (double)sums.histogram.within(WEIGHT, sums.bin), lighter = lesser(w_left, w_right);
  double heavier = greater(w_left, w_right) + w_bin;
  double rounding = 2.0 * (double)(judge.node.end - judge.node.start);  // of the entries' squares
  for (i64 output = 0, slot = HEAD; output < p.n_outputs; ++output, slot += 2) {
    double mean = (double)judge.whole(slot) / weight;
    // The centred sums left of the bin's two edges.
    double first = ((double)sums.before(slot) * (double)sums.from(WEIGHT) - (double)sums.from(slot) * w_left) / weight;
    double second = ((double)sums.through(slot) * w_right - (double)sums.after(slot) * (double)sums.through(WEIGHT)) / weight;
    double spread = ((double)sums.histogram.within(slot + SQUARES, sums.bin) + rounding) / judge.node.square_scale;
    spread = (spread + mean * mean * w_bin) * (1 + 16 * EPSILON) - 2 * mean * (double)sums.histogram.within(slot, sums.bin);
    double set_aside = spread + first * first / greater(w_left, 1.0) + second * second / greater(w_right, 1.0);
    double farthest = (fabs(first + second) + sqrt(w_bin * spread)) / 2;
    double corner = lighter > 0 ? farthest * farthest * weight / (lighter * heavier) : infinity();
    double factor = 1.0;
    if (criterion_of(p) == POISSON) {  // from log x <= x - 1
      double rate = judge.centres[output] * judge.node.target_scale + mean;
      factor = rate > 0 ? 1.0 / rate : 0.0;
    }
    bound += lesser(corner, set_aside) * factor;
  }
  return bound;
}

// The highest grade that a cut inside the bin can have. Below `least_grade` it need not be tight.
INLINE i64 reach_of(const Problem& p, const Judge& judge, const Histogram& histogram, int bin, i64 least_grade) {
  i64 reach = NO_CUT;
  for (int side = 0; side < judge.n_sides; ++side) {
    Around sums = {judge, histogram, bin, side};
    if (lesser(sums.through(ROWS), sums.from(ROWS)) < judge.min_rows) continue;
    if (lesser(sums.through(WEIGHT), sums.from(WEIGHT)) < judge.min_weight) continue;
    double bound;
    if (criterion_of(p) == AGREEMENT) {
      bound = bound_agreement(sums);
    } else {
      bound = is_regression(p) ? bound_targets(p, sums)
              : criterion_of(p) == ERROR_RATE ? bound_errors(p, sums) : bound_classes(p, sums, least_grade);
      bound = greater(bound, 0.0) + judge.node.slack;
    }
    reach = greater(reach, judge.grade_of(bound));
  }
  return reach;
}

// Lists the bins to refine: those that may beat the floor, or for C4.5's count of cuts all that
// may hold one. If the list proves too short, the launch is repeated. A block per pair.
KERNEL bound_bins(Problem p, Nodes nodes, Search search, Bins bins, Histograms histograms,
                  Segments segments, i64 list_size, Gathering* gathering) {
  i64 pair = blockIdx.x, index = pair / search.n_slots;
  int feature = search.cuts[pair].feature;
  if (feature < 0 || p.columns[feature].n_levels) return;
  Histogram histogram = histogram_of(p, histograms, index, pair % search.n_slots, feature);
  Judge judge = open_feature(p, nodes, index, feature, histogram.missing(), histogram.stride());
  const u8* is_mixed = bins.is_mixed + ((i64)feature << (bins.bits + 1)) + histogram.n_bins;
  i64 least_grade = search.floors ? grade_to_match(search.floors[index], feature) : 0;
  i64 to_beat = p.rule.selection == BY_C45 ? 0 : segments.rankings[pair];
  for (int bin = threadIdx.x; bin < histogram.n_bins; bin += blockDim.x) {
    i64 count = histogram.within(p.width, bin), position = -1;
    i64 reach = count > 1 && is_mixed[bin] ? reach_of(p, judge, histogram, bin, least_grade) : NO_CUT;
    if (reach >= least_grade && ranking(reach, bin, false) > to_beat) {
      position = atomic_add(&gathering->n_segments, 1);
      i64 start = atomic_add(&gathering->n_entries, count);
      if (position < list_size) segments.list[position] = Segment{start, pair, bin, 0};
      atomicMax(&gathering->largest, count);
      atomicOr(segments.in_pair + pair, 1);
    }
    segments.of_cell[histogram.first + bin] = (int)position;
  }
}
