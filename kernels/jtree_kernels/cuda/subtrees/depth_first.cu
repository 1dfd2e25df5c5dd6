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
    u32* items = shop.items(feature, root.depth, root.start);
    Column column = shop.p.columns[feature];
    sorter.sort(column, shop.entries.rows + first, [&](int position, u32 rank, int id) {
      u32 label = Criterion::HAS_CLASSES ? ((const int*)shop.entries.targets)[first + id] : 0;
      items[position] = rank << RANK_SHIFT | id << CLASS_BITS | label;
    });
  }
}

// Writes the bench's node into the subtree as a leaf.
INLINE void describe(const Workshop& shop, const Tree& subtree) {
  const Problem& p = shop.p;
  Summary summary = summary_of(p, shop.nodes(), 0);
  if (threadIdx.x < p.extent_width) ((i64*)summary.extent)[threadIdx.x] = 0;
  __syncthreads();  // the node is on the bench
  const Open& node = summary.node;
  Span span = {node.start, node.end, half_of(shop.entries, node.depth)};
  measure_span(p, summary, shop.entries, span);
  __syncthreads();
  if (threadIdx.x == 0) scale_node(p, summary);
  __syncthreads();
  add_up_span(p, summary, shop.entries, shop.units, span);
  __syncthreads();
  if (threadIdx.x == 0) subtree.nodes[node.id] = describe_node(p, summary, subtree.values + node.id * p.n_values);
  __syncthreads();
}

// One thread makes the bench's cut the node's split.
INLINE void write_split(const Workshop& shop, int n_left, int first_child, Node& record) {
  Bench& bench = shop.bench();
  Cut& cut = bench.cut;
  const u32* items = shop.list(cut.feature).items + bench.position;
  cut.below = shop.key_of_item(cut.feature, items[0]), cut.above = shop.key_of_item(cut.feature, items[1]);
  set_threshold(shop.p.rule, cut);
  record.threshold = cut.threshold, record.needs_float64 = cut.needs_float64, record.first_child = first_child;
  if (shop.p.rule.missing == LEARNED) learn_missing_child(record, n_left, shop.size() - n_left);
}

template <int LANES> INLINE void divide_lists(const Workshop& shop, int n_left) {
  const Open& node = shop.bench().node;
  for (int feature = threadIdx.x / LANES; feature < shop.p.n_features; feature += blockDim.x / LANES)
    divide_list<LANES>(shop.list(feature), shelf<u16>(shop.shelves.new_ids), n_left, shop.items(feature, node.depth + 1, node.start));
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

// From the root on the bench. Returns the number of nodes.
INLINE int grow_subtree(const Workshop& shop, const Tree& subtree) {
  const Problem& p = shop.p;
  Bench& bench = shop.bench();
  Open* waiting = shop.store.waiting + blockIdx.x * shop.store.capacity;
  double* centres = shop.store.centres + blockIdx.x * shop.store.capacity;
  for (int n_nodes = 1, n_waiting = 0;;) {
    describe(shop, subtree);
    Node& record = subtree.nodes[bench.node.id];
    bool is_split = bench.node.splittable && find_cut(shop) &&
                    team_broadcast(threadIdx.x == 0 && accept(p, bench.node, shop.totals(), bench.cut, record));
    int n_left = is_split ? divide(shop) : 0;
    if (is_split && threadIdx.x == 0) write_split(shop, n_left, n_nodes, record);
    __syncthreads();  // the bench is free
    if (is_split) {
      if (threadIdx.x == 0) {
        const Open& node = bench.node;
        waiting[n_waiting] = child_of_node(p, node, bench.cut, 1, node.start + n_left, node.n_entries - n_left);
        waiting[n_waiting].id = n_nodes + 1, centres[n_waiting] = bench.centre;
        bench.node = child_of_node(p, node, bench.cut, 0, node.start, n_left), bench.node.id = n_nodes;
      }
      n_nodes += 2, ++n_waiting;
    } else {
      if (n_waiting-- == 0) return n_nodes;
      if (threadIdx.x == 0) bench.node = waiting[n_waiting], bench.centre = centres[n_waiting];
    }
  }
}

// Blocks take roots for as long as there are any. `n_taken` starts as 0.
KERNEL grow_subtrees(Problem p, Roots roots, Entries entries, Units units, Store store, Shelves shelves, Tree out) {
  for (i64 turn; (turn = team_broadcast(threadIdx.x ? 0 : atomicAdd(roots.n_taken, 1))) < roots.n_roots;) {
    int index = roots.order[turn];
    Workshop shop = {p, entries, units, store, shelves, roots.open[index].start};
    sort_lists(shop, roots.open[index]);
    __syncthreads();  // the shelves are free
    if (threadIdx.x == 0) shop.bench().node = roots.open[index], shop.bench().node.id = 0, shop.bench().centre = roots.centres[index];
    Subtree& span = roots.spans[index];
    int n_nodes = grow_subtree(shop, Tree{out.nodes + span.start, out.values + span.start * p.n_values});
    if (threadIdx.x == 0) span.n_nodes = n_nodes;
  }
}
