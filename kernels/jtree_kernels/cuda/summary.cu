// Describing nodes: measure_pieces -> scale_nodes -> add_up_pieces -> describe_nodes.
#include "rule.cuh"

// `extents` start as zeros, and hold for each node an Extent and its outputs' Extremes.
INLINE Extent* extent_of(const Problem& p, i64* extents, i64 index) {
  return (Extent*)(extents + index * (2 + 2 * p.n_outputs));
}

INLINE Extremes* extremes_of(const Problem& p, i64* extents, i64 index) {
  return (Extremes*)(extent_of(p, extents, index) + 1);
}

// What a sample leaves out: every row if it lists none, and whole shares.
KERNEL open_entries(Entries entries, i64 n, i64 has_rows, i64 has_weights) {
  i64 i = thread_in_grid();
  if (i >= n) return;
  if (!has_rows) entries.rows[i] = (int)i;
  if (entries.weights && !has_weights) entries.weights[i] = 1.0;
  if (entries.shares) entries.shares[i] = 1.0;
}

KERNEL measure_pieces(Problem p, Nodes nodes, Entries entries, i64* extents) {
  Piece piece = piece_at(nodes, blockIdx.x);
  const Open& node = nodes.open[piece.node];
  i64 half = half_of(entries, node.depth), first = half + piece.start + threadIdx.x, end = half + piece.end;
  if (p.weighted) {
    i64 units = 0, heaviest = 0;
    for (i64 i = first; i < end; i += blockDim.x) {
      units += weight_units(p, node.weight_scale, entries, i);
      heaviest = greater(heaviest, key_of(entries.weights[i]));
    }
    units = team_sum(units), heaviest = team_max(heaviest);
    Extent* extent = extent_of(p, extents, piece.node);
    if (threadIdx.x == 0) atomic_add(&extent->units, units), atomicMax(&extent->heaviest, heaviest);
  }
  for (i64 output = 0; output < (is_regression(p) ? p.n_outputs : 0); ++output) {
    i64 low = HIGHEST, high = LOWEST;
    for (i64 i = first; i < end; i += blockDim.x) {
      i64 key = key_of(entries.targets[i * p.n_outputs + output]);
      low = lesser(low, key), high = greater(high, key);
    }
    low = team_min(low), high = team_max(high);
    Extremes& extremes = extremes_of(p, extents, piece.node)[output];
    if (threadIdx.x == 0) atomicMax(&extremes.low, ~Range::raise(low)), atomicMax(&extremes.high, Range::raise(high));
  }
}

KERNEL scale_nodes(Problem p, Nodes nodes, i64* extents) {
  i64 index = thread_in_grid();
  if (index >= nodes.n_nodes) return;
  for (i64 slot = 0; slot < p.totals_width; ++slot) nodes.totals[index * p.totals_width + slot] = 0;
  Open& node = nodes.open[index];
  if (node.start == node.end) return;
  choose_scales(p, node, *extent_of(p, extents, index), extremes_of(p, extents, index), nodes.centres + index * p.n_outputs);
}

INLINE void add_team_sum(i64* total, i64 part) {
  part = team_sum(part);
  if (threadIdx.x == 0 && part) atomic_add(total, part);
}

// Also writes the `units`, after which no loop over entries needs a float64.
KERNEL add_up_pieces(Problem p, Nodes nodes, Entries entries, Units units, i64* extents) {
  Piece piece = piece_at(nodes, blockIdx.x);
  Open node = nodes.open[piece.node];
  i64 half = half_of(entries, node.depth), first = piece.start + threadIdx.x, rows = 0, all_weight = 0;
  i64* totals = nodes.totals + piece.node * p.totals_width;
  Counters classes = {totals + HEAD, p.n_classes * p.n_outputs};
  classes.open();
  for (i64 i = first; i < piece.end; i += blockDim.x) {
    i64 weight = weight_units(p, node.weight_scale, entries, half + i), own_rows = row_units(p, entries, half + i);
    if (p.weighted) units.weights[i] = weight;
    if (p.shares) units.rows[i] = (int)own_rows;
    rows += own_rows, all_weight += weight;
    for (i64 output = 0; output < (is_regression(p) ? 0 : p.n_outputs); ++output) {
      int label = units.labels[i * p.n_outputs + output] = entries.labels[(half + i) * p.n_outputs + output];
      classes.add(output * p.n_classes + label, weight);
    }
  }
  classes.close();
  add_team_sum(totals + ROWS, rows), add_team_sum(totals + WEIGHT, all_weight);
  for (i64 output = 0; output < (is_regression(p) ? p.n_outputs : 0); ++output) {
    Extremes extremes = extremes_of(p, extents, piece.node)[output];
    double centre = nodes.centres[piece.node * p.n_outputs + output], shrink = node.square_scale;
    double own_scale = 1.0 / (shrink * power_above(extremes.spread()));
    i64 total = 0, squares = 0, own = 0, deviance = 0;
    for (i64 i = first; i < piece.end; i += blockDim.x) {
      i64 weight = weight_of(p, units, i), at = i * p.n_outputs + output;
      double target = entries.targets[half * p.n_outputs + at];
      total += units.sums[at] = target_units(p, target, centre, node.target_scale, weight);
      i64 square = square_units(target, centre, node.target_scale, shrink, weight);
      if (units.squares) units.squares[at] = square;
      squares += square;
      own += nearest((target - extremes.least()) * own_scale * (double)weight);
      deviance += deviance_units(p, target, extremes.greatest(), (double)weight / shrink);
    }
    add_team_sum(totals + HEAD + 2 * output, total);
    add_team_sum(totals + HEAD + 2 * output + SQUARES, squares);
    add_team_sum(totals + p.width + 2 * output + OWN_SUM, own);
    if (criterion_of(p) == POISSON) add_team_sum(totals + p.width + 2 * output + DEVIANCE, deviance);
  }
}

// Writes each node into the tree as a leaf. With `want_all`, even pure nodes are searched.
KERNEL describe_nodes(Problem p, Nodes nodes, i64* extents, Tree tree, i64 want_all) {
  i64 index = thread_in_grid(), n_values = p.n_outputs * greater(p.n_classes, 1ll);
  if (index >= nodes.n_nodes) return;
  Open& node = nodes.open[index];
  Node record = {};
  record.first_child = NO_CHILD;
  double* values = tree.values + index * n_values;
  if (node.start < node.end) {
    describe(p, node, extremes_of(p, extents, index), nodes.totals + index * p.totals_width, record, values);
  } else {  // a branch that no row took
    node.splittable = false;
    for (i64 slot = 0; slot < n_values; ++slot) values[slot] = 0.0;
  }
  tree.nodes[index] = record;
  nodes.wanted[index] = node.splittable || want_all;
}
