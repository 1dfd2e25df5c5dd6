// A block grows a small node's whole subtree: it sorts each feature once, then describes, searches and
// divides one node at a time. Going depth first numbers them as a finished tree is numbered.
#include "rows/children.cuh"
#include "rows/totals.cuh"
#include "rule/thresholds.cuh"
#include "search/acceptance.cuh"
#include "search/description.cuh"
#include "subtrees/levels.cuh"
#include "subtrees/search.cuh"

INLINE void sort_lists(const Workshop& shop, const Open& root) {
  i64 first = half_of(shop.entries, root.depth) + root.start;
  BucketSort sorter(shop.shelves, (int)root.n_entries);
  for (int feature = 0; feature < shop.p.n_features; ++feature) {
    u32* items = shop.items(feature, root.depth, 0);
    Column column = shop.p.columns[feature];
    sorter.sort(column, shop.entries.rows + first, [&](int position, u32 rank, int id) {
      u32 label = Criterion::HAS_CLASSES && shop.p.n_outputs == 1 ? ((const int*)shop.entries.targets)[first + id] : 0;
      items[position] = rank << RANK_SHIFT | id << CLASS_BITS | label;
    });
  }
}

// Writes the bench's node into the subtree as a leaf.
INLINE void describe(const Workshop& shop) {
  const Problem& p = shop.p;
  Summary summary = summary_of(p, shop.nodes(), 0);
  ROLLED for (int k = threadIdx.x; k < p.extent_width; k += blockDim.x) ((i64*)summary.extent)[k] = 0;
  __syncthreads();
  const Open& node = summary.node;
  Span span = {node.start, node.end, half_of(shop.entries, node.depth)};
  measure_span(p, summary, shop.entries, span);
  __syncthreads();
  if (threadIdx.x == 0) scale_node(p, summary);
  __syncthreads();
  add_up_span(p, summary, shop.entries, shop.units, span);
  __syncthreads();
  if (threadIdx.x == 0) shop.out.nodes[shop.place()] = describe_node(p, summary, shop.out.values + shop.place() * p.n_values);
  __syncthreads();
}

// A node in which no drawn feature has a cut draws again.
template <bool HAS_LEVELS> INLINE bool find_cut(const Workshop& shop) {
  const Problem& p = shop.p;
  if (has_rough_lists(shop)) roughen(shop);
  for (int first = 0; first < p.n_features; first += (int)p.rule.n_drawn) {
    int n_slots = (int)lesser(p.rule.n_drawn, p.n_features - first);
    __syncthreads();  // the previous features have been read
    for (int slot = threadIdx.x; slot < n_slots; slot += blockDim.x)
      shelf<int>(shop.shelves.features)[slot] =
          p.rule.n_drawn < p.n_features ? (int)drawn_feature(shop.bench().node.seed, p.n_features, first + slot) : slot;
    __syncthreads();
    i64 rank = shop.size() <= TINY_LIST ? search_numbers<Thread>(shop, n_slots) : search_numbers<Warp>(shop, n_slots);
    if (HAS_LEVELS) rank = search_levels(shop, n_slots, rank);
    if (rank != NO_PRECEDENCE) return true;
  }
  return false;
}

INLINE bool is_accepted(const Workshop& shop) {
  const Bench& bench = shop.bench();
  return team_broadcast(threadIdx.x == 0 && accept(shop.p, bench.node, shop.totals(), bench.cut, shop.out.nodes[shop.place()]));
}

// One thread makes the bench's cut the node's split.
INLINE void write_split(const Workshop& shop, int n_left) {
  Bench& bench = shop.bench();
  Node& record = shop.out.nodes[shop.place()];
  Cut& cut = bench.cut;
  record.first_child = bench.n_nodes;
  if (shop.p.rule.missing == LEARNED) learn_missing_child(record, n_left, shop.size() - n_left);
  if (shop.has_levels(cut.feature)) return;
  const u32* items = shop.list(cut.feature).items + bench.position;
  cut.below = shop.key(cut.feature, id_of(items[0])), cut.above = shop.key(cut.feature, id_of(items[1]));
  set_threshold(shop.p.rule, cut);
  record.threshold = cut.threshold, record.needs_float64 = cut.needs_float64;
}

INLINE void move_entry(const Workshop& shop, int id, int new_id) {
  const Open& node = shop.bench().node;
  i64 from = half_of(shop.entries, node.depth) + node.start, to = half_of(shop.entries, node.depth + 1) + node.start;
  shelf<u16>(shop.shelves.new_ids)[id] = (u16)new_id;
  copy_entry(shop.p, shop.entries, from + id, shop.entries, to + new_id);
}

// Entries take the order of the split's own list, with the missing ones first if they go left.
// Returns how many do.
INLINE int divide_at_position(const Workshop& shop) {
  const Bench& bench = shop.bench();
  List list = shop.list(bench.cut.feature);
  int n = list.n, n_first = bench.cut.missing_child == 0 ? n - list.count_known() : 0;
  for (int i = threadIdx.x; i < n; i += blockDim.x) move_entry(shop, id_of(list.items[i]), i + n_first - (i + n_first < n ? 0 : n));
  return n_first + bench.position + 1;
}

template <class Team> INLINE void divide_lists(const Workshop& shop, int n_left) {
  shop.share_out<Team>((int)shop.p.n_features, [&](int feature) {
    u32* children = shop.items(feature, shop.bench().node.depth + 1, shop.offset());
    divide_list<Team>(shop.list(feature), shelf<u16>(shop.shelves.new_ids), n_left, children);
  });
}

// Returns how many entries go left.
template <bool HAS_LEVELS> INLINE int divide(const Workshop& shop, const Roots& roots) {
  bool is_subset = HAS_LEVELS && shop.has_levels(shop.bench().cut.feature);
  if (is_subset) list_levels(shop, roots);
  int n_left = is_subset ? divide_by_levels(shop, [&](int id, int new_id) { move_entry(shop, id, new_id); }) : divide_at_position(shop);
  __syncthreads();  // every entry has its new id
  if (shop.bench().node.depth + 1 >= shop.p.rule.max_depth) return n_left;
  if (shop.size() <= TINY_LIST) divide_lists<Thread>(shop, n_left);
  else divide_lists<Warp>(shop, n_left);
  return n_left;
}

// If all leaves put their entries back in the root's half, its subtree can be grown again.
INLINE void return_entries(const Workshop& shop) {
  if ((shop.bench().node.depth - shop.bench().root_depth) % 2 == 0) return;
  for (int id = threadIdx.x; id < shop.size(); id += blockDim.x) move_entry(shop, id, id);
}

INLINE void copy_centres(const Problem& p, const double* source, double* target) {
  if (!Criterion::HAS_CLASSES) ROLLED for (int output = 0; output < p.n_outputs; ++output) target[output] = source[output];
}

// One thread puts the next node on the bench: the left child if `n_left` entries have gone there, and
// otherwise the latest that waits. A node without entries says that there is none.
INLINE void advance(const Workshop& shop, int n_left) {
  const Problem& p = shop.p;
  Bench& bench = shop.bench();
  Open& node = bench.node;
  i64 top = blockIdx.x * shop.store.capacity + bench.n_waiting;
  if (n_left) {
    int trend = p.trends[bench.cut.feature];
    Open& right = shop.store.waiting[top];
    right = child_of_node(node, trend, bench.middle, 1, node.start + n_left, node.n_entries - n_left);
    node = child_of_node(node, trend, bench.middle, 0, node.start, n_left);
    node.id = bench.n_nodes++, right.id = bench.n_nodes++, ++bench.n_waiting;
    copy_centres(p, shop.centres(), shop.store.centres + top * p.n_outputs);
  } else if (bench.n_waiting) {
    node = shop.store.waiting[--top], --bench.n_waiting;
    copy_centres(p, shop.store.centres + top * p.n_outputs, shop.centres());
  } else {
    node.n_entries = 0;
  }
}

// From the root on the bench.
template <bool HAS_LEVELS> INLINE void grow_subtree(const Workshop& shop, const Roots& roots) {
  const Bench& bench = shop.bench();
  for (;;) {
    __syncthreads();  // the node is on the bench
    if (shop.size() == 0) return;
    describe(shop);
    bool is_split = bench.node.splittable && find_cut<HAS_LEVELS>(shop) && is_accepted(shop);
    int n_left = is_split ? divide<HAS_LEVELS>(shop, roots) : 0;
    if (is_split && threadIdx.x == 0) write_split(shop, n_left);
    if (!is_split && HAS_LEVELS) return_entries(shop);
    __syncthreads();  // the bench is free
    if (threadIdx.x == 0) advance(shop, n_left);
  }
}

// Blocks take roots for as long as there are any. `n_taken` starts as 0.
template <bool HAS_LEVELS> INLINE void take_roots(const Workshop& shop, const Roots& roots) {
  Bench& bench = shop.bench();
  for (i64 turn; (turn = team_broadcast(threadIdx.x ? 0 : atomicAdd(roots.n_taken, 1))) < roots.n_roots;) {
    int index = roots.order[turn];
    sort_lists(shop, roots.open[index]);
    __syncthreads();  // the shelves are free
    if (threadIdx.x == 0) {
      bench.node = roots.open[index], bench.node.id = 0;
      copy_centres(shop.p, roots.centres + index * shop.p.n_outputs, shop.centres());
      bench.first_place = roots.spans[index].start, bench.root_start = (int)bench.node.start, bench.root_depth = (int)bench.node.depth;
      bench.n_nodes = 1, bench.n_waiting = 0;
    }
    grow_subtree<HAS_LEVELS>(shop, roots);
    if (threadIdx.x == 0) roots.spans[index].n_nodes = bench.n_nodes;
  }
}
