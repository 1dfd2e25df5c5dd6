// From a numeric pair's histogram: its best edge, and the bins that may hide a better cut.
#include "rows/histogram.cuh"
#include "rows/segments.cuh"
#include "search/bounds.cuh"
#include "search/precedence.cuh"

// A block per pair.
KERNEL score_edges(Problem p, Nodes nodes, Search search, Codes codes, Histograms histograms, Segments segments) {
  i64 pair = blockIdx.x, index = pair / search.n_slots, n_admissible = 0;
  Cut& cut = search.cuts[pair];
  int feature = cut.feature;
  if (feature < 0 || p.columns[feature].n_levels) return;
  Histogram histogram = histogram_of(p, histograms, index, pair % search.n_slots, feature);
  Judge judge = open_feature(p, nodes, index, feature, histogram.missing(), histogram.stride());
  Best best;
  for (int bin = threadIdx.x; bin < histogram.n_bins; bin += blockDim.x) {
    if (histogram.within(p.width, bin) == 0) continue;
    auto left = [&](i64 k) { return histogram.through(k, bin); };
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
  i64 last_code = ((best.position + 1) << (codes.bits - histogram.bits)) - 1;
  cut.boundary = codes.edges[((i64)feature << codes.bits) + last_code];
  segments.rankings[pair] = ranking(best.grade, (int)best.position, true);
  if (search.floors) atomicMax(search.floors + index, precedence(best.grade, feature));
}

// Notes the bins to refine: those that may beat the floor, or for C4.5's count of cuts all that
// may hold one. If they prove too many, the launch is repeated. A block per pair.
KERNEL bound_bins(Problem p, Nodes nodes, Search search, Codes codes, Histograms histograms,
                  Segments segments, Gathering* gathering) {
  i64 pair = blockIdx.x, index = pair / search.n_slots;
  int feature = search.cuts[pair].feature;
  if (feature < 0 || p.columns[feature].n_levels) return;
  Histogram histogram = histogram_of(p, histograms, index, pair % search.n_slots, feature);
  Judge judge = open_feature(p, nodes, index, feature, histogram.missing(), histogram.stride());
  const u8* is_mixed = codes.is_mixed + ((i64)feature << (codes.bits + 1)) + histogram.n_bins;
  i64 least_grade = search.floors ? grade_to_match(search.floors[index], feature) : 0;
  i64 to_beat = p.rule.selection == BY_C45 ? 0 : segments.rankings[pair];
  for (int bin = threadIdx.x; bin < histogram.n_bins; bin += blockDim.x) {
    i64 count = histogram.within(p.width, bin), position = -1;
    i64 reach = count > 1 && is_mixed[bin] ? reach_of(p, judge, histogram, bin, least_grade) : NO_CUT;
    if (reach >= least_grade && ranking(reach, bin, false) > to_beat) {
      position = atomic_add(&gathering->n_segments, 1);
      i64 start = atomic_add(&gathering->n_entries, count);
      if (position < segments.capacity) segments.all[position] = Segment{start, pair, bin, 0};
      atomicMax(&gathering->largest, count);
      atomicOr(segments.in_pair + pair, 1);
    }
    segments.of_cell[histogram.first + bin] = (int)position;
  }
}
