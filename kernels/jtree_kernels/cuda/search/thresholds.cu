// Giving the picked cuts of numeric features their thresholds.
#include "rows/entries.cuh"
#include "rule/arithmetic.cuh"
#include "runtime/team.cuh"
#include "storage/cells.cuh"

// The picked cut with this rank, if it is of a numeric feature; otherwise null.
INLINE Cut* numeric_pick(const Problem& p, const Search& search, i64 index, i64 rank) {
  i64 slot = search.destination == TO_CUTS ? rank : search.picks[index * search.n_picks + rank];
  if (slot == NONE_CHOSEN) return nullptr;
  Cut* cut = search.cuts + index * search.n_slots + slot;
  return cut->grade == NO_CUT || p.columns[cut->feature].n_levels ? nullptr : cut;
}

// A cut at a bin's edge does not say which values lie on either side of it, so look. A block takes
// one pick for one piece of a node.
KERNEL find_neighbours(Problem p, Nodes nodes, Entries entries, Search search) {
  Piece piece = piece_at(nodes, blockIdx.x / search.n_picks);
  Cut* cut = numeric_pick(p, search, piece.node, blockIdx.x % search.n_picks);
  if (!cut || cut->has_neighbours) return;
  const int* rows = rows_in_half(entries, nodes.open[piece.node]);
  Column column = p.columns[cut->feature];
  i64 boundary = cut->boundary, below = LOWEST, above = MISSING_KEY;
  for (i64 i = piece.start + threadIdx.x; i < piece.end; i += blockDim.x) {
    i64 key = key_at(column, rows[i]);
    if (key <= boundary) below = greater(below, key);
    else above = lesser(above, key);
  }
  below = team_max(below), above = team_min(above);
  if (threadIdx.x == 0) atomicMax(&cut->below, below), atomicMin(&cut->above, above);
}

// A conversion would flush what float32 holds as a denormal.
INLINE double as_float32(double value) {
  if (fabs(value) < power_of_two(-126)) return rint(value * power_of_two(149)) * power_of_two(-149);
  return (double)(float)value;
}

// From the keys on either side of a cut.
INLINE void set_threshold(const Rule& rule, Cut& cut) {
  if (cut.above == MISSING_KEY) {
    cut.threshold = infinity(), cut.needs_float64 = false;
    return;
  }
  double below = value_of(cut.below), above = value_of(cut.above), middle = below / 2 + above / 2;
  cut.threshold = value_of(rule.random_cuts ? cut.boundary : key_of(below <= middle && middle < above ? middle : below));
  cut.needs_float64 = !(as_float32(below) <= cut.threshold && cut.threshold < as_float32(above));
}

// A thread per pick.
KERNEL write_thresholds(Problem p, Nodes nodes, Search search, Tree tree) {
  i64 index = thread_in_grid() / search.n_picks, rank = thread_in_grid() % search.n_picks;
  Cut* cut = index < nodes.n_nodes ? numeric_pick(p, search, index, rank) : nullptr;
  if (!cut) return;
  set_threshold(p.rule, *cut);
  Node& record = tree.nodes[index];
  if (search.destination == TO_NODES) record.threshold = cut->threshold, record.needs_float64 = cut->needs_float64;
  if (search.destination == TO_SURROGATES) tree.surrogates[record.surrogates_start + rank].threshold = cut->threshold;
}
