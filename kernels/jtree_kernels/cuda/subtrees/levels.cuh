// The bench's node and its categorical features, whose lists are in the order of their levels. A warp
// takes one at a time. Every thread of the block must make each call.
#include "rows/children.cuh"
#include "search/precedence.cuh"
#include "search/subsets.cuh"
#include "subtrees/workshop.cuh"

// A list, as search/ reads a Run.
struct ListRun {
  const Workshop& shop;
  const u32* items;
  int feature, n, n_known;

  INLINE int id(int i) const { return id_of(items[i]); }
  INLINE i64 key(int i) const { return shop.key(feature, id(i)); }
  INLINE bool is_new_value(int i) const { return i == 0 || values_differ(items[i - 1], items[i]); }
};

// What a warp has of its own: the search at hand, and the best so far.
struct Desk {
  Cut cut;
  double best_gain, best_middle;
  int best_missing_child, n_listed;

  INLINE i64* missing() { return (i64*)(this + 1); }
  INLINE Listed* listed(const Problem& p) { return (Listed*)(missing() + p.width); }
  INLINE i64* levels(const Problem& p, i64 capacity) { return missing() + p.width + (capacity + 1) / 2; }
};
static_assert(sizeof(Desk) <= DESK_WORDS * sizeof(i64), "the Desk outgrows its shelf");

INLINE Desk& own_desk(const Workshop& shop) {
  const Store& store = shop.store;
  i64* desks = store.desks ? store.desks + (i64)blockIdx.x * warps_in_block() * store.desk_words : shelf<i64>(shop.shelves.desks);
  return *(Desk*)(desks + own_warp() * store.desk_words);
}

// Returns the higher of `to_beat` and the precedence of the feature's best subset, which is then the desk's best.
INLINE i64 search_subsets(const Workshop& shop, int feature, i64 to_beat) {
  const Problem& p = shop.p;
  Desk& desk = own_desk(shop);
  List list = shop.list(feature);
  ListRun run = {shop, list.items, feature, list.n, list.count_known()};
  Levels levels = lay_out_levels<Warp>(p, desk.levels(p, shop.store.n_levels), shop.store.n_levels);
  __syncwarp();  // the previous feature has been read
  ROLLED for (int k = own_lane(); k < p.width; k += WARP) desk.missing()[k] = 0;
  if (own_lane() == 0) desk.cut.grade = NO_CUT;
  read_run<Warp>(p, shop.units, shop.bench().node.start, run, levels);
  add_up_missing<Warp>(p, shop.units, shop.bench().node.start, run, desk.missing());
  __syncwarp();
  Judge judge = open_feature(p, shop.nodes(), 0, feature, desk.missing(), 1);
  judge.least_grade = grade_to_match(to_beat, feature);
  SubsetSearch<Warp>{p, levels, desk.cut}.choose(judge, feature);
  __syncwarp();
  i64 rank = precedence(desk.cut.grade, feature);
  if (rank <= to_beat) return to_beat;
  ROLLED for (int level = own_lane(); level < levels.n; level += WARP) desk.listed(p)[level] = listed_level(levels, level);
  if (own_lane() == 0) {
    desk.best_gain = desk.cut.gain, desk.best_middle = judge.trend ? middle_of(desk.cut) : 0.0;
    desk.best_missing_child = desk.cut.missing_child, desk.n_listed = levels.n;
  }
  return rank;
}

// Puts the best subset of the slots on the bench if it outranks the cut there. Returns the higher precedence.
INLINE i64 search_levels(const Workshop& shop, int n_slots, i64 to_beat) {
  i64 own = to_beat;
  int n_found = 0;
  for (int first = 0; first < n_slots; first += WARP) {  // the warps take those with levels in turn
    int slot = first + own_lane(), feature = shop.feature(lesser(slot, n_slots - 1));
    u32 ballot = __ballot_sync(ALL_LANES, slot < n_slots && shop.has_levels(feature) && !shop.list(feature).is_constant());
    for (; ballot; ballot &= ballot - 1)
      if (n_found++ % warps_in_block() == own_warp()) own = search_subsets(shop, shop.feature(first + __ffs(ballot) - 1), own);
  }
  i64 rank = team_max(own);
  if (rank == to_beat) return rank;
  if (own == rank && own_lane() == 0) {
    Bench& bench = shop.bench();
    Desk& desk = own_desk(shop);
    bench.cut.feature = feature_of(rank), bench.cut.gain = desk.best_gain, bench.cut.missing_child = desk.best_missing_child;
    bench.middle = desk.best_middle, bench.listed = desk.listed(shop.p), bench.n_listed = desk.n_listed;
  }
  __syncthreads();
  return rank;
}

// Calls `move(id, new_id)` for each entry, and returns how many go left. Those that go right fill
// the node's range from its end.
template <class Move> INLINE int divide_by_levels(const Workshop& shop, Move move) {
  const Bench& bench = shop.bench();
  bool is_left = false;
  auto goes_left = [&](int id) {
    i64 key = shop.key(bench.cut.feature, id);
    return is_left = (key == MISSING_KEY ? bench.cut.missing_child : listed_child(bench.listed, bench.n_listed, level_of(key))) == 0;
  };
  return team_enumerate(shop.size(), goes_left, [&](int id, int n_left) { move(id, is_left ? n_left - 1 : shop.size() - 1 - (id - n_left)); });
}

// Gives the split its levels, if there is room. Otherwise they are only counted.
INLINE void list_levels(const Workshop& shop, const Roots& roots) {
  const Bench& bench = shop.bench();
  i64 start = team_broadcast(threadIdx.x ? 0 : atomic_add(roots.n_listed, bench.n_listed));
  if (start + bench.n_listed > roots.room_to_list) return;
  for (int i = threadIdx.x; i < bench.n_listed; i += blockDim.x) shop.out.levels[start + i] = bench.listed[i];
  Node& record = shop.out.nodes[shop.place()];
  if (threadIdx.x == 0) record.levels_start = (int)start, record.n_listed = bench.n_listed;
}
