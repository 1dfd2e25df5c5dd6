// Before and after the search for surrogates, which is the ordinary one under Agreement.
#include "rows/entries.cuh"
#include "rule/criteria/agreement.cuh"
#include "search/precedence.cuh"

// A thread per node makes its entry of `copies` the node that the search sees.
KERNEL open_agreements(Problem p, Nodes nodes, Nodes copies, Tree tree, Division division) {
  i64 index = thread_in_grid();
  if (index >= nodes.n_nodes) return;
  copies.open[index] = nodes.open[index];
  copies.wanted[index] = tree.nodes[index].kind != LEAF;
  if (!copies.wanted[index]) return;
  const i64* tally = division.known_tallies + tally_at(division, index);
  i64* totals = copies.totals + index * p.totals_width;
  totals[ROWS] = count_at(tally, 0) + count_at(tally, 1), totals[WEIGHT] = 0;
  for (int side = 0; side <= Agreement::NEITHER_SIDE; ++side)
    totals[WEIGHT] += totals[HEAD + side] = weight_at(tally, side);
  set_cost(copies.open[index], (double)totals[WEIGHT], 0.0);
}

// The threshold or the list of levels follows later.
INLINE Surrogate surrogate_of(const Problem& p, const i64* totals, const Cut& cut) {
  i64 left = totals[Agreement::LEFT], right = totals[Agreement::RIGHT];
  i64 known = left + right, majority = greater(left, right);
  bool is_subset = p.columns[cut.feature].n_levels > 0;
  Surrogate surrogate = {};
  surrogate.feature = cut.feature, surrogate.kind = is_subset ? SUBSET : THRESHOLD;
  surrogate.flipped = !is_subset && cut.left_value > cut.right_value;
  surrogate.agreement = ((double)majority + cut.gain) / (double)known;
  surrogate.adjusted = cut.gain / (double)(known - majority);
  return surrogate;
}

// A thread per node.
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
