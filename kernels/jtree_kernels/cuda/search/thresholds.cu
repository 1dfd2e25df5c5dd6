// Giving thresholds to surrogates and to reported cuts. A split gets its own as its entries are placed.
#include "rows/entries.cuh"
#include "rule/thresholds.cuh"
#include "storage/cells.cuh"

// The picked cut with this rank, if it is of a numeric feature; otherwise null.
INLINE Cut* numeric_pick(const Problem& p, const Search& search, i64 index, i64 rank) {
  i64 slot = search.destination == TO_CUTS ? rank : search.picks[index * search.n_picks + rank];
  if (slot == NONE_CHOSEN) return nullptr;
  Cut* cut = search.cuts + index * search.n_slots + slot;
  return cut->grade == NO_CUT || p.columns[cut->feature].n_levels ? nullptr : cut;
}

// A block takes one pick for one piece of a node.
KERNEL find_neighbours(Problem p, Nodes nodes, Entries entries, Search search) {
  Piece piece = piece_at(nodes, blockIdx.x / search.n_picks);
  Cut* cut = numeric_pick(p, search, piece.node, blockIdx.x % search.n_picks);
  if (!cut || cut->has_neighbours) return;
  const int* rows = rows_in_half(entries, nodes.open[piece.node]);
  Column column = p.columns[cut->feature];
  Neighbours neighbours = {cut->boundary};
  for (i64 i = piece.start + threadIdx.x; i < piece.end; i += blockDim.x) neighbours.include(key_at(column, rows[i]));
  neighbours.record(*cut);
}

// A thread per pick.
KERNEL write_thresholds(Problem p, Nodes nodes, Search search, Tree tree) {
  i64 index = thread_in_grid() / search.n_picks, rank = thread_in_grid() % search.n_picks;
  Cut* cut = index < nodes.n_nodes ? numeric_pick(p, search, index, rank) : nullptr;
  if (!cut) return;
  set_threshold(p.rule, *cut);
  if (search.destination == TO_SURROGATES) tree.surrogates[tree.nodes[index].surrogates_start + rank].threshold = cut->threshold;
}
