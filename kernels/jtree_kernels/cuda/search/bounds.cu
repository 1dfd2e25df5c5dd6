// From a numeric pair's histogram: its best edge, and the bins that may hide a better cut.
#include "rows/histogram.cuh"
#include "rows/segments.cuh"
#include "search/bounds.cuh"
#include "search/precedence.cuh"

// Makes the best edge the pair's cut, and returns its precedence to the thread that has it.
INLINE i64 adopt_edge(const Edges& edges, float own_top, const Search& search, const Codes& codes, const Segments& segments) {
  Winner winner = edges.winner(own_top);
  if (!winner.is_own()) return NO_PRECEDENCE;
  Cut& cut = search.cuts[blockIdx.x];
  record_best(edges.judge, winner.own, cut);
  if (!edges.p.rule.random_cuts) {
    i64 last_code = ((winner.position + 1) << (codes.bits - edges.histogram.bits)) - 1;
    cut.boundary = codes.edges[((i64)cut.feature << codes.bits) + last_code];
    segments.rankings[blockIdx.x] = ranking(winner.grade, winner.position, true);
  } else if (winner.position == 1) {
    cut.boundary = INFINITE_KEY;
  }
  return precedence(winner.grade, cut.feature);
}

// Screens the edges. Where only a node's best cut counts, a pair's are judged now if their top is the
// node's highest so far, which makes a floor; the others wait for `bound_bins`. A block per pair.
HEAVY_KERNEL score_edges(Problem p, Nodes nodes, Search search, Codes codes, Histograms histograms, Segments segments) {
  i64 pair = blockIdx.x, index = pair / search.n_slots;
  Cut& cut = search.cuts[pair];
  int feature = cut.feature;
  if (feature < 0 || p.columns[feature].n_levels) return;
  Histogram histogram = histogram_of(p, histograms, index, pair % search.n_slots, feature);
  Judge judge = open_feature(p, nodes, index, feature, histogram.missing(), histogram.stride());
  Edges edges = {p, judge, histogram, histogram.n_bins};
  if (p.rule.selection == BY_C45) {
    i64 n_admissible = 0;
    edges.each([&](int, auto left) { n_admissible += judge.is_large_enough(left(ROWS), left(WEIGHT)); });
    add_team_sum(&cut.n_cuts, n_admissible);
  }
  float own_top = edges.own_top();
  if (search.floors && !p.rule.random_cuts && !judge.trend) {  // under a trend, the top may be far from the best
    int top = (int)__float_as_uint(team_top(own_top));  // the bits of a reach compare as it does
    if (team_broadcast(threadIdx.x == 0 && top <= atomicMax(segments.leads + index, top))) {
      if (threadIdx.x == 0) segments.tops[pair] = top;
      return;
    }
  }
  i64 own = adopt_edge(edges, own_top, search, codes, segments);
  if (search.floors && own != NO_PRECEDENCE) atomicMax(search.floors + index, own);
}

// A warp notes its lanes' bins that have a `count`, with one atomic of each kind. Returns their positions.
INLINE int note_segments(const Segments& segments, int bin, int count, Gathering* gathering) {
  u32 ballot = __ballot_sync(ALL_LANES, count > 0);
  if (ballot == 0) return -1;
  int through = warp_running_sum(count), largest = warp_max(count);
  i64 position = 0, start = 0;
  if (own_lane() == WARP - 1) {
    position = atomic_add(&gathering->n_segments, __popc(ballot)), start = atomic_add(&gathering->n_entries, through);
    atomicMax(&gathering->largest, (i64)largest), atomicOr(segments.in_pair + blockIdx.x, 1);
  }
  position = last_lanes(position) + votes_before(ballot), start = last_lanes(start) + through - count;
  if (count && position < segments.capacity) segments.all[position] = Segment{start, blockIdx.x, bin, 0};
  return count ? (int)position : -1;
}

// Notes the bins to refine: those that may beat the floor, or for C4.5's count of cuts all that
// may hold one. If they prove too many, the launch is repeated. A block per pair.
HEAVY_KERNEL bound_bins(Problem p, Nodes nodes, Search search, Codes codes, Histograms histograms,
                        Segments segments, Gathering* gathering) {
  i64 pair = blockIdx.x, index = pair / search.n_slots;
  int feature = search.cuts[pair].feature;
  if (feature < 0 || p.columns[feature].n_levels) return;
  Histogram histogram = histogram_of(p, histograms, index, pair % search.n_slots, feature);
  Judge judge = open_feature(p, nodes, index, feature, histogram.missing(), histogram.stride());
  judge.least_grade = least_grade_of(search, index, feature);
  if (int top = segments.tops[pair]; top > 0 && __uint_as_float(top) >= bar_for(judge.least_grade)) {
    Edges edges = {p, judge, histogram, histogram.n_bins};
    adopt_edge(edges, edges.own_top(), search, codes, segments);
    __syncthreads();  // the pair has its edge
  }
  judge.least_grade = greater(judge.least_grade, search.cuts[pair].grade);
  const u8* is_mixed = codes.is_mixed + ((i64)feature << (codes.bits + 1)) + histogram.n_bins;
  for (int first = 0; first < histogram.n_bins; first += blockDim.x) {
    int bin = first + threadIdx.x, count = bin < histogram.n_bins ? (int)histogram.within(p.width, bin) : 0;
    bool survives = count > 1 && is_mixed[bin] && ranking(reach_of(p, judge, histogram, bin), bin, false) > segments.rankings[pair];
    int position = note_segments(segments, bin, survives ? count : 0, gathering);
    if (bin < histogram.n_bins) segments.of_cell[histogram.first + bin] = position;
  }
}
