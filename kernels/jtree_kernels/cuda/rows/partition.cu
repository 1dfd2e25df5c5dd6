// Dividing nodes' entries among their children. Sums are integers, so the order within a child is
// free, and blocks take their places as they come.
//
//   entries    a b c d e f          places  0 1 ? 0 1 0      ? lacks the value
//   moved      a d f | b e | c      in the other half; the unplaced come last
//   spread     a d f c'| b e c''    only where rows are shared: into new entries
#include "rows/entries.cuh"
#include "rule/draws.cuh"
#include "rule/units.cuh"
#include "runtime/team.cuh"
#include "storage/cells.cuh"

// What a sample leaves out: every row if it lists none, and whole shares.
KERNEL open_entries(Entries entries, i64 n, i64 has_rows, i64 has_weights) {
  i64 i = thread_in_grid();
  if (i >= n) return;
  if (!has_rows) entries.rows[i] = (int)i;
  if (entries.weights && !has_weights) entries.weights[i] = 1.0;
  if (entries.shares) entries.shares[i] = 1.0;
}

INLINE int heavier_child(const i64* tally) { return weight_at(tally, 1) > weight_at(tally, 0); }

// Places entries by their node's split or, with `rest`, the unplaced by its surrogates. Either way
// it adds all to the zeroed tallies.
KERNEL place_entries(Problem p, Nodes nodes, Entries entries, Units units, Tree tree, Division division, i64 rest) {
  Piece piece = piece_at(nodes, blockIdx.x);
  Node record = tree.nodes[piece.node];
  if (record.kind == LEAF) return;
  const int* rows = rows_in_half(entries, nodes.open[piece.node]);
  Column column = p.columns[record.feature];
  i64* known_tally = division.known_tallies + tally_at(division, piece.node);
  Counters tally = {rest ? division.tallies + tally_at(division, piece.node) : known_tally,
                    PER_PLACE * (record.n_children + 1)};
  int fallback = rest ? heavier_child(known_tally) : p.rule.missing == LEARNED ? record.missing_child : record.n_children;
  tally.open();
  for (i64 i = piece.start + threadIdx.x; i < piece.end; i += blockDim.x) {
    int child = rest ? division.places[i] : child_of(record, key_at(column, rows[i]), tree.levels);
    if (rest && child == record.n_children) child = ask_surrogates(tree, record, p.columns, rows[i]);
    division.places[i] = child = child == NO_CHILD ? fallback : child;
    tally.add(PER_PLACE * child + COUNT, 1), tally.add(PER_PLACE * child + WEIGHT, weight_of(p, units, i));
  }
  tally.close();
}

INLINE void settle_missing_child(const Rule& rule, Node& record, const i64* known_tally, const i64* tally) {
  if (rule.missing == LEARNED) {
    if (record.missing_child == NO_CHILD) record.missing_child = count_at(tally, 1) >= count_at(tally, 0);
  } else if (rule.missing == SURROGATES) {
    record.known_majority = heavier_child(known_tally), record.missing_child = heavier_child(tally);
  }
}

INLINE void inherit(Open& child, int number, double middle, int trend) {
  child.depth += 1;
  child.seed = (i64)draw(child.seed, CHILDREN, number);
  if (trend) ((number == 0) == (trend > 0) ? child.highest : child.lowest) = middle;
}

INLINE int* cursors_of(const Division& division, i64 index) {
  return division.cursors + index * (division.max_children + 1);
}

// A thread per node appends its children to `children`, and notes in `first_child` where.
KERNEL open_children(Problem p, Nodes nodes, Tree tree, Division division, Nodes children, Share* shares, Counts* counts) {
  i64 index = thread_in_grid();
  if (index >= nodes.n_nodes || tree.nodes[index].kind == LEAF) return;
  Node& record = tree.nodes[index];
  const Open& node = nodes.open[index];
  const i64* tally = division.tallies + tally_at(division, index);
  int* cursors = cursors_of(division, index);
  settle_missing_child(p.rule, record, division.known_tallies + tally_at(division, index), tally);
  i64 first = atomic_add(&counts->n_children, record.n_children), end = node.start, known_weight = 0, largest = 0;
  record.first_child = (int)first;
  for (int number = 0; number < record.n_children; ++number) {
    Open child = node;
    inherit(child, number, division.middles[index], p.trends[record.feature]);
    child.id = number, child.parent = index;
    cursors[number] = (int)end;
    child.n_entries = count_at(tally, number);
    child.start = end, child.end = end += child.n_entries;
    children.open[first + number] = child;
    for (i64 output = 0; output < p.n_outputs; ++output)
      children.centres[(first + number) * p.n_outputs + output] = nodes.centres[index * p.n_outputs + output];
    known_weight += weight_at(tally, number), largest = greater(largest, child.n_entries);
  }
  cursors[record.n_children] = (int)end;
  atomicMax(&counts->largest_child, largest);
  for (int number = 0; number < (shares ? record.n_children : 0); ++number) {
    double share = (double)weight_at(tally, number) / (double)known_weight;
    shares[first + number] = Share{share > 0 ? end : node.end, node.end, share};
  }
}

template <class Bits> INLINE void copy_targets(const Problem& p, const void* source, i64 i, void* target, i64 j) {
  for (i64 output = 0; output < p.n_outputs; ++output)
    ((Bits*)target)[j * p.n_outputs + output] = ((const Bits*)source)[i * p.n_outputs + output];
}

INLINE void copy_entry(const Problem& p, const Entries& source, i64 i, const Entries& target, i64 j) {
  target.rows[j] = source.rows[i];
  if (p.target_bytes == sizeof(i64)) copy_targets<i64>(p, source.targets, i, target.targets, j);
  else copy_targets<int>(p, source.targets, i, target.targets, j);
  if (p.weighted) target.weights[j] = source.weights[i];
  if (p.shares) target.shares[j] = source.shares[i];
}

// Copies a piece of the half for `depth` to the `cursors` of its entries' places in the other.
INLINE void move_piece(const Problem& p, const Entries& entries, const Piece& piece, i64 depth,
                       const int* places, int n_places, int* cursors) {
  if (n_places <= SHARED_COUNTERS) {  // reserve a stretch of each child for this block
    int* own = (int*)shared_words();
    for (int place = threadIdx.x; place < n_places; place += blockDim.x) own[place] = 0;
    __syncthreads();
    for (i64 i = piece.start + threadIdx.x; i < piece.end; i += blockDim.x) atomicAdd(own + places[i], 1);
    __syncthreads();  // the counts are complete
    for (int place = threadIdx.x; place < n_places; place += blockDim.x) own[place] = atomicAdd(cursors + place, own[place]);
    __syncthreads();
    cursors = own;
  }
  i64 from = half_of(entries, depth), to = half_of(entries, depth + 1);
  for (i64 i = piece.start + threadIdx.x; i < piece.end; i += blockDim.x)
    copy_entry(p, entries, from + i, entries, to + atomicAdd(cursors + places[i], 1));
}

KERNEL move_entries(Problem p, Nodes nodes, Entries entries, Tree tree, Division division) {
  Piece piece = piece_at(nodes, blockIdx.x);
  int n_children = tree.nodes[piece.node].n_children, *cursors = cursors_of(division, piece.node);
  if (n_children) move_piece(p, entries, piece, nodes.open[piece.node].depth, division.places, n_children + 1, cursors);
}

// Divides the root's entries as a user's node numbers say.
KERNEL group_entries(Problem p, Entries entries, const int* node_ids, i64 n, int* cursors, i64 n_nodes, i64 piece_size) {
  Piece piece = {0, blockIdx.x * piece_size, lesser((blockIdx.x + 1) * piece_size, n)};
  move_piece(p, entries, piece, 0, node_ids, (int)n_nodes, cursors);
}

// Copies stretches of nodes at `depth` to new entries, each with a share of its weight. A block
// per stretch.
KERNEL spread_entries(Problem p, Entries source, Entries target, const Stretch* stretches, i64 depth) {
  Stretch stretch = stretches[blockIdx.x];
  i64 from = half_of(source, depth), to = half_of(target, depth) + stretch.to - stretch.start;
  for (i64 i = stretch.start + threadIdx.x; i < stretch.end; i += blockDim.x) {
    copy_entry(p, source, from + i, target, to + i);
    double weight = source.weights[from + i];
    target.weights[to + i] = greater(weight * stretch.share, lesser(weight, LIGHTEST));
    target.shares[to + i] = source.shares[from + i] * stretch.share;
  }
}
