// Before and after a search: giving slots their features, and turning the best cuts into tests.
#include "rule.cuh"

// A thread per pair. A slot that is not to be searched gets the feature -1.
KERNEL fill_slots(Problem p, Nodes nodes, Search search, i64 first_drawn) {
  i64 pair = thread_in_grid(), index = pair / search.n_slots, position = first_drawn + pair % search.n_slots;
  if (index >= nodes.n_nodes) return;
  Cut cut = {};
  cut.grade = NO_CUT, cut.below = LOWEST, cut.above = MISSING_KEY, cut.feature = -1;
  if (nodes.wanted[index] && position < p.n_features)
    cut.feature = (int)(search.n_slots < p.n_features ? drawn_feature(nodes.open[index].seed, p.n_features, position) : position);
  search.cuts[pair] = cut;
  if (search.floors && position == first_drawn) search.floors[index] = NO_PRECEDENCE;
}

// A thread per node. One in which no feature had a cut stays wanted, and may draw again.
KERNEL choose_splits(Problem p, Nodes nodes, Search search, Tree tree, Division division, double* gains, Counts* counts) {
  i64 index = thread_in_grid();
  if (index >= nodes.n_nodes) return;
  search.picks[index] = NONE_CHOSEN;
  if (!nodes.wanted[index]) return;
  const Open& node = nodes.open[index];
  const Cut* cuts = search.cuts + index * search.n_slots;
  const i64* totals = nodes.totals + index * p.totals_width;
  int n = (int)search.n_slots;
  int slot = p.rule.selection == BY_GAIN    ? best_by_gain(cuts, n)
             : p.rule.selection == BY_RATIO ? best_by_ratio(p, (double)totals[WEIGHT], cuts, n)
                                            : best_by_c45(p, node, (double)totals[WEIGHT], cuts, n);
  if (slot == NONE_CHOSEN) {
    atomic_add(&counts->n_unanswered, 1);
    return;
  }
  nodes.wanted[index] = false;
  const Cut& cut = cuts[slot];
  if (!accept(p, node, totals, cut, tree.nodes[index])) return;
  search.picks[index] = slot;
  division.middles[index] = cut.left_value / 2 + cut.right_value / 2;
  if (gains) gains[index] = in_own_terms(p, node, cut.gain) * p.rule.common_weight;
}

// A thread per node makes its `copies` entry the node that the search for surrogates sees.
KERNEL open_agreements(Problem p, Nodes nodes, Nodes copies, Tree tree, Division division) {
  i64 index = thread_in_grid();
  if (index >= nodes.n_nodes) return;
  copies.open[index] = nodes.open[index];
  copies.wanted[index] = tree.nodes[index].kind != LEAF;
  if (copies.wanted[index]) open_agreement(copies.open[index], division.known_tallies + 6 * index, copies.totals + index * p.totals_width);
}

KERNEL choose_surrogates(Problem p, Nodes nodes, Search search, Tree tree, Counts* counts) {
  i64 index = thread_in_grid();
  if (index >= nodes.n_nodes) return;
  Node& record = tree.nodes[index];
  Cut* cuts = search.cuts + index * search.n_slots;
  int *picks = search.picks + index * search.n_picks, n_kept = 0;
  cuts[record.feature].grade = NO_CUT;
  for (i64 rank = 0, ceiling = HIGHEST; rank < search.n_picks; ++rank) {
    int slot = picks[rank] = rank == n_kept ? best_by_gain(cuts, (int)search.n_slots, ceiling) : NONE_CHOSEN;
    if (slot != NONE_CHOSEN) ceiling = precedence(cuts[slot].grade, slot), ++n_kept;
  }
  if (n_kept == 0) return;
  record.n_surrogates = n_kept, record.surrogates_start = (int)atomic_add(&counts->n_surrogates, n_kept);
  for (int rank = 0; rank < n_kept; ++rank)
    tree.surrogates[record.surrogates_start + rank] = surrogate_of(p, nodes.totals + index * p.totals_width, cuts[picks[rank]]);
}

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
  const int* rows = entries.rows + half_of(entries, nodes.open[piece.node].depth);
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
