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
  node.slack = cost * power_of_two(-44) + sqrt(cost * cancelling) * power_of_two(-48);
}

// All that is needed to judge one feature's cuts in one node, given their sums.
struct Judge {
  Open node;
  const double* centres;
  const i64* totals;
  const i64* missing_sums;
  i64 missing_stride, min_rows, min_weight, shared_rows;
  double cost, per_grid;
  int n_sides, trend;
  bool sets_aside;

  INLINE i64 missing(i64 k) const { return missing_sums[k * missing_stride]; }
  INLINE i64 whole(i64 k) const { return totals[k] - (sets_aside ? missing(k) : 0); }

  // The grid is a power of two, so this product is the CPU's quotient.
  INLINE i64 grade_of(double gain) const {
    return gain < 0 ? NO_CUT : nearest(lesser(gain * per_grid, (double)TOP_GRADE));
  }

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

  INLINE i64 stride() const { return n_bins + END_CELLS; }
  INLINE i64& before(i64 k, int bin) const { return cells[k * stride() + bin]; }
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

// The levels present in one node, and a block's space to work on them.
struct Levels {
  i64 *scan_sums, *sums, *keys;
  int *order, *numbers, *sides;
  i64 width;
  int n;

  INLINE i64* of(int level) const { return sums + level * width; }
};

// A cut as the float32 screen sees it. Its weights and sums are *rough*: each entry's units have
// been shifted right, so that a node's add up to less than 2^ROUGH_BITS. docs/gpu-kernels.md has the proofs.
constexpr int ROUGH_BITS = 30;

struct RoughCut {
  u32 n_left, n_right, left_weight, right_weight;
};

// What a node's scores stand for: no cut gains more than `base` + score x `unit`.
struct Gauge {
  double base, unit;
};
