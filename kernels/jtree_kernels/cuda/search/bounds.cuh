// What a bin can hide.
#include "search/cuts.cuh"

// The highest grade that a cut inside the bin can have. Below `least_grade` it need not be tight.
INLINE i64 reach_of(const Problem& p, const Judge& judge, const Histogram& histogram, int bin, i64 least_grade) {
  i64 reach = NO_CUT;
  for (int side = 0; side < judge.n_sides; ++side) {
    Around sums = {judge, histogram, bin, side};
    if (lesser(sums.through(ROWS), sums.from(ROWS)) < judge.min_rows) continue;
    if (lesser(sums.through(WEIGHT), sums.from(WEIGHT)) < judge.min_weight) continue;
    double bound = Criterion::with_slack(Criterion::bound_bin(p, sums, least_grade), judge.node.slack);
    reach = greater(reach, judge.grade_of(bound));
  }
  return reach;
}
