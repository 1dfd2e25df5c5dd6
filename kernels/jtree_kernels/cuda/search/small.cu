// Each numeric feature's best cut in small nodes: a pair's entries are sorted and scanned.
#include "rows/random_cuts.cuh"
#include "search/scan.cuh"

// Whether a cut may fall between two neighbouring keys. A random one has only its `boundary`.
INLINE bool may_cut(const Rule& rule, i64 boundary, i64 below, i64 above) {
  return rule.random_cuts && above != MISSING_KEY ? below <= boundary && boundary < above : below != above;
}

INLINE void record_sorted(const Rule& rule, const Judge& judge, const Best& best, const i64* keys,
                          i64 boundary, i64 n_admissible, Cut& cut) {
  record_best(judge, best, cut);
  cut.boundary = boundary, cut.below = keys[best.position], cut.above = keys[best.position + 1];
  cut.has_neighbours = true;
  cut.n_cuts = rule.selection == BY_C45 ? n_admissible : 0;
}

// A block per pair, for the nodes with more than `fewest` and at most `capacity` entries.
HEAVY_KERNEL search_sorted(Problem p, Nodes nodes, Entries entries, Units units, Search search,
                           i64 fewest, i64 capacity, Scratch scratch) {
  i64 *missing = scratch_of(scratch), *sums = missing + p.width, *space = sums + scan_words(p);
  for (i64 pair = blockIdx.x; pair < nodes.n_nodes * search.n_slots; pair += gridDim.x) {
    i64 index = pair / search.n_slots;
    const Open& node = nodes.open[index];
    int n = (int)node.n_entries, feature = search.cuts[pair].feature, n_admissible = 0;
    if (n <= fewest || n > capacity || feature < 0 || p.columns[feature].n_levels) continue;
    Run run = sort_node(p, node, entries, units, feature, space, capacity, missing);
    if (run.keys[0] == run.keys[n - 1]) continue;
    Judge judge = open_feature(p, nodes, index, feature, missing, 1);
    i64 boundary = 0, start = node.start;
    if (p.rule.random_cuts) {
      Range range = {};
      for (int i = threadIdx.x; i < run.n_known; i += blockDim.x) include(range, run.keys[i]);
      boundary = random_boundary(node, feature, team_range(range));
    }
    Winner winner = scan_run(
        p, judge, sums, run.n_known - (judge.n_sides == 1), [](i64) { return 0ll; },
        [&](int i, auto add) { add_entry(p, units, start + run.ids[i], add); },
        [&](int i) { return may_cut(p.rule, boundary, run.keys[i], run.keys[i + 1]); }, n_admissible);
    if (p.rule.selection == BY_C45) n_admissible = (int)team_sum(n_admissible);
    if (winner.is_own()) record_sorted(p.rule, judge, winner.own, run.keys, boundary, n_admissible, search.cuts[pair]);
  }
}

// A thread per pair, for the nodes of at most TINY_NODE entries: most of a fully grown tree's, and
// too small to occupy a warp. The sums must be at most TINY_WIDTH wide.
HEAVY_KERNEL search_tiny(Problem p, Nodes nodes, Entries entries, Units units, Search search) {
  i64 pair = thread_in_grid(), index = pair / search.n_slots;
  if (index >= nodes.n_nodes) return;
  const Open& node = nodes.open[index];
  int n = (int)node.n_entries, n_known = n, feature = search.cuts[pair].feature, n_admissible = 0;
  if (n == 0 || n > TINY_NODE || feature < 0 || p.columns[feature].n_levels) return;
  const int* rows = rows_in_half(entries, node) + node.start;
  i64 keys[TINY_NODE], missing[TINY_WIDTH], left[TINY_WIDTH];
  u8 ids[TINY_NODE];
  Range range = {};
  for (int i = 0; i < n; ++i) {  // an insertion sort
    i64 key = key_at(p.columns[feature], rows[i]);
    int to = i;
    for (; to && keys[to - 1] > key; --to) keys[to] = keys[to - 1], ids[to] = ids[to - 1];
    keys[to] = key, ids[to] = (u8)i;
    include(range, key);
  }
  if (keys[0] == keys[n - 1]) return;
  for (i64 k = 0; k < p.width; ++k) missing[k] = left[k] = 0;
  for (; keys[n_known - 1] == MISSING_KEY; --n_known)
    add_entry(p, units, node.start + ids[n_known - 1], [&](i64 k, i64 amount) { missing[k] += amount; });
  Judge judge = open_feature(p, nodes, index, feature, missing, 1);
  i64 boundary = p.rule.random_cuts ? random_boundary(node, feature, range) : 0;
  Scanner scanner(
      left, 1, 0, n_known - (judge.n_sides == 1), [&](int i, auto add) { add_entry(p, units, node.start + ids[i], add); },
      [&](int i) { return may_cut(p.rule, boundary, keys[i], keys[i + 1]); });
  Winner winner = scanner.winner<Thread>(p, judge, n_admissible);
  if (winner.is_own()) record_sorted(p.rule, judge, winner.own, keys, boundary, n_admissible, search.cuts[pair]);
}
