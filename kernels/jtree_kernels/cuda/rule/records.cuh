// What criteria are handed. A set of sums is passed as a function from k to the k-th sum.
#include "rule/arithmetic.cuh"

// The entries that a block takes. Units lie at their positions, and Entries `half` further on.
struct Span {
  i64 start, end, half;
};

// What the criterion measures of the targets follows it in memory. All start as zeros.
struct Extent {
  i64 units;     // of the weights, on the inherited scale
  i64 heaviest;  // a key
};

// All that decisions know of one node.
struct Summary {
  Open& node;
  double* centres;
  Extent* extent;
  i64* totals;  // its sums, then the criterion's extras
};

INLINE Summary summary_of(const Problem& p, const Nodes& nodes, i64 index) {
  return Summary{nodes.open[index], nodes.centres + index * p.n_outputs,
                 (Extent*)(nodes.extents + index * p.extent_width), nodes.totals + index * p.totals_width};
}

INLINE void set_cost(Open& node, double cost, double cancelling) {
  node.cost = cost;
  node.grid = power_above(cost) * GRID;
  node.slack = cost * power_of_two(-44);
  if (cancelling != 0) node.slack += sqrt(cost * cancelling) * power_of_two(-48);
}

// The float32 screen works on *rough* units: weights and sums are shifted right, so that a node's are
// below 2^ROUGH_BITS. Counts always are. docs/gpu-kernels.md has the proofs.
constexpr int ROUGH_BITS = 30;

INLINE int rough_shift(i64 total) { return greater(bit_length(total) - ROUGH_BITS, 0); }

// On each side, a true sum or weight exceeds its rough one by less than the `error`.
struct RoughCut {
  u32 left_weight, right_weight, left_error = 1, right_error = 1;
};

// What the screen's scores stand for in one node.
struct Gauge {
  float base, unit;
  int weight_shift, sum_shift;
  float least_rate, rate_per_mean;  // where gains depend on the sides' means: as shares of the node's

  INLINE u32 weight(i64 units) const { return (u32)(units >> weight_shift); }
  INLINE u32 sum(i64 units) const { return (u32)(units >> sum_shift); }
  INLINE RoughCut cut(i64 left_weight, i64 right_weight) const { return {weight(left_weight), weight(right_weight)}; }

  // No cut with this score has a higher grade. A NaN rules out nothing.
  INLINE float reach(float score) const { return lesser(base + score * unit, (float)TOP_GRADE); }
};

// A cut that has this grade reaches the bar. Conversions of 64 bits are as slow as float64.
INLINE float bar_for(i64 grade) { return (float)(int)(grade >> 8) * 256.0f; }

// All that is needed to judge one feature's cuts in one node, given their sums.
struct Judge {
  const Open& node;
  const double* centres;
  const i64* totals;
  const i64* missing_sums;
  int missing_stride;
  i64 min_rows, min_weight, shared_rows;
  i64 least_grade;  // cuts below it may be passed over
  double cost;
  Gauge gauge;
  int n_sides, trend;
  bool sets_aside;

  INLINE i64 missing(i64 k) const { return missing_sums[(i64)(int)k * missing_stride]; }
  INLINE i64 whole(i64 k) const { return totals[k] - (sets_aside ? missing(k) : 0); }

  // The grid is a power of two, so this product is the CPU's quotient.
  INLINE double in_grades(double gain) const { return gain * inverse_power(node.grid); }
  INLINE i64 grade_of(double gain) const { return gain < 0 ? NO_CUT : nearest(lesser(in_grades(gain), (double)TOP_GRADE)); }

  INLINE bool is_large_enough(i64 rows, i64 weight) const {
    return lesser(rows, whole(ROWS) - rows) >= min_rows &&
           lesser(weight, whole(WEIGHT) - weight) >= min_weight;
  }
};

// One pair's cells, laid out as `Histograms` says.
struct Histogram {
  i64* cells;
  i64 first;  // numbers its cells, for arrays that have one element per bin
  int n_bins, bits;
  bool is_numeric;

  INLINE int stride() const { return n_bins + END_CELLS; }
  INLINE i64& before(i64 k, int bin) const { return cells[(i64)(int)k * stride() + bin]; }
  INLINE i64& through(i64 k, int bin) const { return before(k, bin + 1); }
  INLINE i64 within(i64 k, int bin) const { return through(k, bin) - before(k, bin); }
  INLINE i64* missing() const { return cells + n_bins + 1; }
};

// The sums around one bin, with the missing rows on one side.
struct Around {
  const Judge& judge;
  const Histogram& histogram;
  int bin, side;

  INLINE i64 extra(i64 k) const { return side ? judge.missing(k) : 0; }
  INLINE i64 before(i64 k) const { return histogram.before(k, bin) + extra(k); }
  INLINE i64 through(i64 k) const { return histogram.through(k, bin) + extra(k); }
  INLINE i64 from(i64 k) const { return judge.whole(k) - before(k); }
  INLINE i64 after(i64 k) const { return judge.whole(k) - through(k); }
};

// The levels present in one node, and a team's space to work on them.
struct Levels {
  i64 *scan_sums, *sums, *keys;
  int *order, *numbers, *sides;
  int width, n;

  INLINE i64* of(int level) const { return sums + (i64)level * width; }
};
