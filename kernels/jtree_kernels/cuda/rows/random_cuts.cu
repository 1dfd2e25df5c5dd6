// Large nodes' random cuts. Each is the one edge of a histogram with two bins.
#include "rows/entries.cuh"
#include "rows/random_cuts.cuh"
#include "storage/cells.cuh"

// Each pair's extremes, into zeroed `ranges`.
KERNEL find_ranges(Problem p, Nodes nodes, Entries entries, Search search, Range* ranges) {
  Piece piece = piece_at(nodes, blockIdx.x / search.n_slots);
  i64 pair = piece.node * search.n_slots + blockIdx.x % search.n_slots;
  int feature = search.cuts[pair].feature;
  if (feature < 0 || p.columns[feature].n_levels) return;
  const int* rows = rows_in_half(entries, nodes.open[piece.node]);
  Column column = p.columns[feature];
  Range range = {};
  for (i64 i = piece.start + threadIdx.x; i < piece.end; i += blockDim.x) include(range, key_at(column, rows[i]));
  range = team_range(range);
  if (threadIdx.x) return;
  Range& whole = ranges[pair];
  atomicMax(&whole.low, range.low), atomicMax(&whole.high, range.high);
  atomicMax(&whole.finite_low, range.finite_low), atomicMax(&whole.finite_high, range.finite_high);
}

// A thread per pair.
KERNEL draw_boundaries(Nodes nodes, Search search, const Range* ranges) {
  i64 pair = thread_in_grid();
  if (pair >= nodes.n_nodes * search.n_slots) return;
  Cut& cut = search.cuts[pair];
  const Range& range = ranges[pair];
  if (range.high) cut.boundary = random_boundary(nodes.open[pair / search.n_slots], cut.feature, range);
}
