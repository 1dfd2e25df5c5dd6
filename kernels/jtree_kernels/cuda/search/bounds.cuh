// What a histogram tells of its cuts: the best at an edge, and what a bin can hide.
#include "search/screen.cuh"

// The cuts above the bins that have entries, up to `n_bins` of them. A block takes them together.
struct Edges {
  const Problem& p;
  const Judge& judge;
  const Histogram& histogram;
  int n_bins;

  template <class Visit> INLINE void each(Visit visit) const {
    ROLLED for (int bin = threadIdx.x; bin < n_bins; bin += blockDim.x)
      if (histogram.within(p.width, bin)) visit(bin, [&](i64 k) { return histogram.through(k, bin); });
  }

  // The highest reach among this thread's.
  INLINE float own_top() const {
    float top = NO_REACH;
    each([&](int, auto left) { top = fmaxf(top, screen(p, judge, left)); });
    return top;
  }

  INLINE Winner winner(float own_top) const {
    return team_sift<Block>(judge, own_top, [&](float bar) {
      Best best;
      each([&](int bin, auto left) {
        if (screen(p, judge, left) >= bar) offer(p, judge, left, bin, best);
      });
      return best;
    });
  }
};

// The highest grade that a cut inside the bin can have, or NO_CUT if that is below the judge's least.
// The float64 bound has the last word, since one that is too generous has the whole bin sorted.
INLINE i64 reach_of(const Problem& p, const Judge& judge, const Histogram& histogram, int bin) {
  i64 reach = NO_CUT;
  ROLLED for (int side = 0; side < judge.n_sides; ++side) {
    Around sums = {judge, histogram, bin, side};
    if (lesser(sums.through(ROWS), sums.from(ROWS)) < judge.min_rows) continue;
    if (lesser(sums.through(WEIGHT), sums.from(WEIGHT)) < judge.min_weight) continue;
    if (p.rule.selection == BY_C45) return TOP_GRADE;  // it counts all cuts
    if (judge.gauge.reach(Criterion::score_bin(p, sums)) < bar_for(judge.least_grade)) continue;
    reach = greater(reach, judge.grade_of(Criterion::with_slack(Criterion::bound_bin(p, sums), judge.node.slack)));
  }
  return reach < judge.least_grade ? NO_CUT : reach;
}
