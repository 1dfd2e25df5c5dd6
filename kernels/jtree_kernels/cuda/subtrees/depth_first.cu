// A block grows a small node's whole subtree: it sorts each feature once, then describes, searches and
// divides one node at a time. Going depth first numbers them as a finished tree is numbered.
#include "rows/children.cuh"
#include "rows/totals.cuh"
#include "rule/thresholds.cuh"
#include "search/acceptance.cuh"
#include "search/description.cuh"
#include "subtrees/search.cuh"

INLINE void sort_lists(const Workshop& shop, const Open& root) {
  i64 first = half_of(shop.entries, root.depth) + root.start;
  BucketSort sorter(shop.shelves, (int)root.n_entries);
  for (int feature = 0; feature < shop.p.n_features; ++feature) {
    u32* items = shop.items(feature, root.depth, 0);
    Column column = shop.p.columns[feature];
    sorter.sort(column, shop.entries.rows + first, [&](int position, u32 rank, int id) {
      u32 label = Criterion::HAS_CLASSES ? ((const int*)shop.entries.targets)[first + id] : 0;
      items[position] = rank << RANK_SHIFT | id << CLASS_BITS | label;
    });
  }
}

// Writes the bench's node into the subtree as a leaf.
INLINE void describe(const Workshop& shop) {
  const Problem& p = shop.p;
  Summary summary = summary_of(p, shop.nodes(), 0);
  if (threadIdx.x < p.extent_width) ((i64*)summary.extent)[threadIdx.x] = 0;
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

INLINE bool is_accepted(const Workshop& shop) {
  const Bench& bench = shop.bench();
  return team_broadcast(threadIdx.x == 0 && accept(shop.p, bench.node, shop.totals(), bench.cut, shop.out.nodes[shop.place()]));
}

// One thread makes the bench's cut the node's split.
INLINE void write_split(const Workshop& shop, int n_left) {
  Bench& bench = shop.bench();
  Node& record = shop.out.nodes[shop.place()];
  Cut& cut = bench.cut;
  const u32* items = shop.list(cut.feature).items + bench.position;
  cut.below = shop.key_of_item(cut.feature, items[0]), cut.above = shop.key_of_item(cut.feature, items[1]);
  set_threshold(shop.p.rule, cut);
  record.threshold = cut.threshold, record.needs_float64 = cut.needs_float64, record.first_child = bench.n_nodes;
  if (shop.p.rule.missing == LEARNED) learn_missing_child(record, n_left, shop.size() - n_left);
}

template <int LANES> INLINE void divide_lists(const Workshop& shop, int n_left) {
  const Open& node = shop.bench().node;
  const u16* new_ids = shelf<u16>(shop.shelves.new_ids);
  for (int feature = threadIdx.x / LANES; feature < shop.p.n_features; feature += blockDim.x / LANES)
    divide_list<LANES>(shop.list(feature), new_ids, n_left, shop.items(feature, node.depth + 1, shop.offset()));
}

// Entries take the order of the split's own list, with the missing ones first if they go left.
// Returns how many do.
INLINE int divide(const Workshop& shop) {
  const Bench& bench = shop.bench();
  const Open& node = bench.node;
  List list = shop.list(bench.cut.feature);
  int n = list.n, n_first = bench.cut.missing_child == 0 ? n - list.count_known() : 0, n_left = n_first + bench.position + 1;
  i64 from = half_of(shop.entries, node.depth) + node.start, to = half_of(shop.entries, node.depth + 1) + node.start;
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
    int id = id_of(list.items[i]), new_id = i + n_first - (i + n_first < n ? 0 : n);
    shelf<u16>(shop.shelves.new_ids)[id] = (u16)new_id;
    copy_entry(shop.p, shop.entries, from + id, shop.entries, to + new_id);
  }
  __syncthreads();  // every entry has its new id
  if (node.depth + 1 >= shop.p.rule.max_depth) return n_left;
  if (n <= TINY_LIST) divide_lists<1>(shop, n_left);
  else divide_lists<WARP>(shop, n_left);
  return n_left;
}

// One thread puts the next node on the bench: the left child if `n_left` entries have gone there, and
// otherwise the latest that waits. A node without entries says that there is none.
INLINE void advance(const Workshop& shop, int n_left) {
  Bench& bench = shop.bench();
  Open& node = bench.node;
  Open* waiting = shop.store.waiting + blockIdx.x * shop.store.capacity;
  double* centres = shop.store.centres + blockIdx.x * shop.store.capacity;
  if (n_left) {
    int trend = shop.p.trends[bench.cut.feature], top = bench.n_waiting++;
    waiting[top] = child_of_node(node, trend, bench.middle, 1, node.start + n_left, node.n_entries - n_left);
    node = child_of_node(node, trend, bench.middle, 0, node.start, n_left);
    node.id = bench.n_nodes++, waiting[top].id = bench.n_nodes++, centres[top] = bench.centre;
  } else if (bench.n_waiting) {
    int top = --bench.n_waiting;
    node = waiting[top], bench.centre = centres[top];
  } else {
    node.n_entries = 0;
  }
}

// From the root on the bench.
INLINE void grow_subtree(const Workshop& shop) {
  const Bench& bench = shop.bench();
  for (;;) {
    __syncthreads();  // the node is on the bench
    if (shop.size() == 0) return;
    describe(shop);
    bool is_split = bench.node.splittable && find_cut(shop) && is_accepted(shop);
    int n_left = is_split ? divide(shop) : 0;
    if (is_split && threadIdx.x == 0) write_split(shop, n_left);
    __syncthreads();  // the bench is free
    if (threadIdx.x == 0) advance(shop, n_left);
  }
}

// Blocks take roots for as long as there are any. `n_taken` starts as 0.
KERNEL grow_subtrees(Problem p, Roots roots, Entries entries, Units units, Store store, Shelves shelves, Tree out) {
  Workshop shop = {p, entries, units, store, shelves, out};
  Bench& bench = shop.bench();
  for (i64 turn; (turn = team_broadcast(threadIdx.x ? 0 : atomicAdd(roots.n_taken, 1))) < roots.n_roots;) {
    int index = roots.order[turn];
    sort_lists(shop, roots.open[index]);
    __syncthreads();  // the shelves are free
    if (threadIdx.x == 0) {
      bench.node = roots.open[index], bench.node.id = 0, bench.centre = roots.centres[index];
      bench.first_place = roots.spans[index].start, bench.root_start = (int)bench.node.start;
      bench.n_nodes = 1, bench.n_waiting = 0;
    }
    grow_subtree(shop);
    if (threadIdx.x == 0) roots.spans[index].n_nodes = bench.n_nodes;
  }
}
