// The exact best cut inside each bin that its bound could not rule out.
#include "rows/histogram.cuh"
#include "rows/segments.cuh"
#include "search/precedence.cuh"
#include "search/scan.cuh"

// A block sorts and scans a segment at a time.
HEAVY_KERNEL refine_segments(Problem p, Nodes nodes, Units units, Search search, Histograms histograms,
                             Segments segments, i64 n_segments, i64 tile, Scratch scratch) {
  i64 *sums = scratch_of(scratch), *space = sums + scan_words(p);
  for (i64 position = blockIdx.x; position < n_segments; position += gridDim.x) {
    Segment segment = segments.all[position];
    Cut& cut = segments.cuts[position];
    if (!is_in_round(segments, segment)) continue;
    if (segment.n_gathered == 0) {
      if (threadIdx.x == 0) cut.grade = NO_CUT;
      continue;
    }
    i64 index = segment.pair / search.n_slots, start = nodes.open[index].start;
    int feature = search.cuts[segment.pair].feature, n = segment.n_gathered, n_admissible = 0;
    i64* keys = segments.keys + (segment.start - segments.round_start);
    int* ids = segments.ids + (segment.start - segments.round_start);
    team_sort_in_tiles(keys, ids, n, space, (u32)tile);
    Histogram histogram = histogram_of(p, histograms, index, segment.pair % search.n_slots, feature);
    Judge judge = open_feature(p, nodes, index, feature, histogram.missing(), histogram.stride());
    judge.least_grade = greater(search.cuts[segment.pair].grade, least_grade_of(search, index, feature));
    Winner winner = scan_run(
        p, judge, sums, n - 1,
        [&](i64 k) { return segments.befores ? segments.befores[position * p.width + k] : histogram.before(k, segment.bin); },
        [&](int i, auto add) { add_entry(p, units, start + ids[i], add); },
        [&](int i) { return keys[i] != keys[i + 1]; }, n_admissible);
    if (p.rule.selection == BY_C45) add_team_sum(&search.cuts[segment.pair].n_cuts, n_admissible);
    if (winner.grade == NO_CUT && threadIdx.x == 0) cut.grade = NO_CUT;
    if (!winner.is_own()) continue;
    cut = Cut{};
    record_best(judge, winner.own, cut);
    cut.feature = feature, cut.has_neighbours = true;
    cut.below = keys[winner.position], cut.above = keys[winner.position + 1];
    atomicMax(segments.rankings + segment.pair, ranking(winner.grade, segment.bin, false));
  }
}

// A thread per segment: the one whose cut ranks first in its pair takes the best edge's place.
KERNEL adopt_refined(Search search, Segments segments, i64 n_segments) {
  i64 position = thread_in_grid();
  if (position >= n_segments || segments.cuts[position].grade == NO_CUT) return;
  const Segment& segment = segments.all[position];
  Cut cut = segments.cuts[position];
  if (ranking(cut.grade, segment.bin, false) != segments.rankings[segment.pair]) return;
  cut.n_cuts = search.cuts[segment.pair].n_cuts;
  search.cuts[segment.pair] = cut;
}
