// Dividing nodes' entries among their children. Sums are integers, so the order within a child is
// free, and blocks take their places as they come.
//
//   entries    a b c d e f          places  0 1 ? 0 1 0      ? lacks the value
//   moved      a d f | b e | c      in the other half; the unplaced come last
//   spread     a d f c'| b e c''    only where rows are shared: into new entries
#include "rows/children.cuh"
#include "rows/entries.cuh"
#include "rule/thresholds.cuh"
#include "rule/units.cuh"
#include "storage/cells.cuh"

// Two children and the unplaced. So many places are counted in registers and by ballot, where
// atomics would all fall on the same few words.
constexpr int FEW_PLACES = 3;

INLINE int heavier_child(const i64* tally) { return weight_at(tally, 1) > weight_at(tally, 0); }

// Notes the `place_of(i)` of a piece's entries, and adds them to a `tally` of `n_places`.
template <class PlaceOf>
INLINE void place_piece(const Problem& p, const Units& units, const Piece& piece, int* places, i64* tally, int n_places,
                        PlaceOf place_of) {
  Counters counters = {tally, PER_PLACE * n_places};
  auto add = [&](int place, i64 count, i64 weight) {
    counters.add(PER_PLACE * place + COUNT, count), counters.add(PER_PLACE * place + WEIGHT, weight);
  };
  int counts[FEW_PLACES] = {};
  i64 weights[FEW_PLACES] = {};
  counters.open();
  for (i64 i = piece.start + threadIdx.x; i < piece.end; i += blockDim.x) {
    int place = places[i] = place_of(i);
    i64 weight = weight_of(p, units, i);
    if (place >= FEW_PLACES) add(place, 1, weight);
    UNROLLED for (int few = 0; few < FEW_PLACES; ++few) counts[few] += place == few, weights[few] += place == few ? weight : 0;
  }
  UNROLLED for (int few = 0; few < FEW_PLACES; ++few) {
    i64 count = warp_sum(counts[few]), weight = warp_sum(weights[few]);
    if (count && own_lane() == 0) add(few, count, weight);
  }
  counters.close();
}

// Places entries by their node's split, into zeroed tallies. The same look at their cells finds a
// cut's neighbours, from which `open_children` takes the threshold.
KERNEL place_entries(Problem p, Nodes nodes, Entries entries, Units units, Tree tree, Division division) {
  Piece piece = piece_at(nodes, blockIdx.x);
  Node record = tree.nodes[piece.node];
  if (record.kind == LEAF) return;
  const int* rows = rows_in_half(entries, nodes.open[piece.node]);
  Column column = p.columns[record.feature];
  Cut& cut = division.cuts[piece.node];
  Neighbours neighbours = {cut.has_neighbours ? cut.below : cut.boundary};
  int fallback = p.rule.missing == LEARNED ? record.missing_child : record.n_children;
  i64* tally = division.known_tallies + tally_at(division, piece.node);
  place_piece(p, units, piece, division.places, tally, record.n_children + 1, [&](i64 i) {
    i64 key = key_at(column, rows[i]);
    neighbours.include(key);
    int child = record.kind == THRESHOLD && key != MISSING_KEY ? key > neighbours.boundary : child_of(record, key, tree.levels);
    return child == NO_CHILD ? fallback : child;
  });
  if (record.kind == THRESHOLD && !cut.has_neighbours) neighbours.record(cut);
}

// Places the unplaced by their node's surrogates, and tallies all anew.
HEAVY_KERNEL place_the_rest(Problem p, Nodes nodes, Entries entries, Units units, Tree tree, Division division) {
  Piece piece = piece_at(nodes, blockIdx.x);
  Node record = tree.nodes[piece.node];
  if (record.kind == LEAF) return;
  const int* rows = rows_in_half(entries, nodes.open[piece.node]);
  i64 at = tally_at(division, piece.node);
  int fallback = heavier_child(division.known_tallies + at);
  place_piece(p, units, piece, division.places, division.tallies + at, record.n_children + 1, [&](i64 i) {
    int child = division.places[i];
    if (child == record.n_children) child = ask_surrogates(tree, record, p.columns, rows[i]);
    return child == NO_CHILD ? fallback : child;
  });
}

INLINE void settle_missing_child(const Rule& rule, Node& record, const i64* known_tally, const i64* tally) {
  if (rule.missing == LEARNED) {
    learn_missing_child(record, count_at(tally, 0), count_at(tally, 1));
  } else if (rule.missing == SURROGATES) {
    record.known_majority = heavier_child(known_tally), record.missing_child = heavier_child(tally);
  }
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
  Cut& cut = division.cuts[index];
  if (record.kind == THRESHOLD) set_threshold(p.rule, cut), record.threshold = cut.threshold, record.needs_float64 = cut.needs_float64;
  settle_missing_child(p.rule, record, division.known_tallies + tally_at(division, index), tally);
  i64 first = atomic_add(&counts->n_children, record.n_children), end = node.start, known_weight = 0, largest = 0;
  record.first_child = (int)first;
  for (int number = 0; number < record.n_children; ++number) {
    Open child = child_of_node(node, p.trends[cut.feature], middle_of(cut), number, end, count_at(tally, number));
    child.id = number, child.parent = index;
    cursors[number] = (int)end, end = child.end;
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

// Each warp takes a stretch of the piece, and keeps its entries in their order.
INLINE void move_to_few(const Problem& p, const Entries& entries, const Piece& piece, i64 from, i64 to,
                        const int* places, int* cursors) {
  i64 stretch = (piece.end - piece.start + blockDim.x - 1) / blockDim.x * WARP;
  i64 start = piece.start + own_warp() * stretch, end = lesser(start + stretch, piece.end);
  int next[FEW_PLACES] = {};
  for (i64 i = start + own_lane(); i < end; i += WARP)
    UNROLLED for (int few = 0; few < FEW_PLACES; ++few) next[few] += places[i] == few;
  UNROLLED for (int few = 0; few < FEW_PLACES; ++few) {
    int count = warp_sum(next[few]);
    next[few] = last_lanes(count && own_lane() == WARP - 1 ? atomicAdd(cursors + few, count) : 0);
  }
  for (i64 first = start; first < end; first += WARP) {
    i64 i = first + own_lane();
    int place = i < end ? places[i] : NO_CHILD, position = 0;
    UNROLLED for (int few = 0; few < FEW_PLACES; ++few) {
      u32 ballot = __ballot_sync(ALL_LANES, place == few);
      if (place == few) position = next[few] + votes_before(ballot);
      next[few] += __popc(ballot);
    }
    if (i < end) copy_entry(p, entries, from + i, entries, to + position);
  }
}

// Copies a piece of the half for `depth` to the `cursors` of its entries' places in the other.
INLINE void move_piece(const Problem& p, const Entries& entries, const Piece& piece, i64 depth,
                       const int* places, int n_places, int* cursors) {
  i64 from = half_of(entries, depth), to = half_of(entries, depth + 1);
  if (n_places <= FEW_PLACES) return move_to_few(p, entries, piece, from, to, places, cursors);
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
HEAVY_KERNEL spread_entries(Problem p, Entries source, Entries target, const Stretch* stretches, i64 depth) {
  Stretch stretch = stretches[blockIdx.x];
  i64 from = half_of(source, depth), to = half_of(target, depth) + stretch.to - stretch.start;
  for (i64 i = stretch.start + threadIdx.x; i < stretch.end; i += blockDim.x) {
    copy_entry(p, source, from + i, target, to + i);
    double weight = source.weights[from + i];
    target.weights[to + i] = greater(weight * stretch.share, lesser(weight, LIGHTEST));
    target.shares[to + i] = source.shares[from + i] * stretch.share;
  }
}
