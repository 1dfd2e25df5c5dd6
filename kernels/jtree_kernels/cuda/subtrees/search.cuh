// The best cut of the bench's node, from its lists. Every thread of the block must make each call
// that does not name its LANES.
#include "rows/children.cuh"
#include "rows/random_cuts.cuh"
#include "search/precedence.cuh"
#include "search/scan.cuh"
#include "subtrees/screen.cuh"

// The best of the cuts that one thread has been offered, of any feature.
struct Choice {
  i64 rank = NO_PRECEDENCE, boundary = 0;  // the latter of a random cut
  double gain = 0, middle = 0;
  int position = 0, missing_child = NO_CHILD;
};

// Offers the cuts of a list for which `may_cut(position)` holds. Each of LANES threads, one or a warp,
// sums a stretch of the list, and goes through it again from the sums of those before it.
template <int LANES, class MayCut>
INLINE void offer_list(const Workshop& shop, int feature, i64 boundary, MayCut may_cut, Choice& choice) {
  const Problem& p = shop.p;
  List list = shop.list(feature);
  int stride = blockDim.x, width = (int)p.width, n_known = list.count_known(), stretch = (n_known + LANES - 1) / LANES;
  int start = lesser((int)(threadIdx.x % LANES) * stretch, n_known), end = lesser(start + stretch, n_known);
  i64* left = (shop.store.sums ? shop.store.sums + (i64)blockIdx.x * 2 * width * stride : shelf<i64>(shop.shelves.sums)) + threadIdx.x;
  i64 *missing = left + width * stride, first_entry = shop.bench().node.start;
  auto add = [&](int i) {
    add_entry(p, shop.units, first_entry + id_of(list.items[i]), [&](i64 k, i64 amount) { left[(int)k * stride] += amount; });
  };
  for (int k = 0; k < width; ++k) left[k * stride] = 0;
  if (LANES == WARP || n_known < list.n)
    for (int i = start; i < end; ++i) add(i);
  for (int k = 0; k < width; ++k) {
    i64 own = left[k * stride], through = own, known = own;
    if (LANES == WARP) through = warp_running_sum(own), known = last_lanes(through);
    left[k * stride] = through - own, missing[k * stride] = n_known < list.n ? shop.totals()[k] - known : 0;
  }
  Judge judge = open_feature(p, shop.nodes(), 0, feature, missing, stride);
  Best best;
  for (int i = start; i < lesser(end, list.n - 1); ++i) {
    add(i);
    if (may_cut(i) && values_differ(list.items[i], list.items[i + 1]))
      offer(p, judge, [&](i64 k) { return left[(int)k * stride]; }, i, best);
  }
  if (i64 rank = precedence(best.grade, feature); rank > choice.rank)
    choice = Choice{rank, boundary, best.gain, middle_of(best), (int)best.position, best.missing_child};
}

// Draws a list's `boundary`, and returns the position of the last item up to it.
INLINE int draw_position(const Workshop& shop, int feature, const List& list, int n_known, i64& boundary) {
  auto key = [&](int position) { return shop.key_of_item(feature, list.items[position]); };
  // If the outermost values are infinite, the next ones are not.
  int second = list.count_ranks_below(rank_of(list.items[0]) + 1), last = list.count_ranks_below(rank_of(list.items[n_known - 1]));
  Range range = {};
  include(range, key(0)), include(range, key(second)), include(range, key(greater(last - 1, 0))), include(range, key(last));
  boundary = random_boundary(shop.bench().node, feature, range);
  return count_below(key, n_known, boundary + 1) - 1;
}

// A warp notes which cuts of a list score at least `bar`.
INLINE void mark_cuts(const Workshop& shop, const List& list, float bar, u32* marks) {
  __syncwarp();
  for (int word = own_lane(); word * 32 < list.n; word += WARP) marks[word] = 0;
  __syncwarp();
  score_list(shop, list, [&](int position, float score) {
    if (score >= bar) atomicOr(marks + position / 32, 1u << position % 32);
  });
  __syncwarp();  // the marks are complete
}

// Offers the slots' random cuts, or else those that pass the screen's `bar`. A tiny list, which a
// thread takes, is not worth screening.
template <int LANES> INLINE Choice offer_slots(const Workshop& shop, int n_slots, float bar) {
  bool at_random = shop.p.rule.random_cuts, is_screened = LANES == WARP && !at_random;
  u32* marks = shelf<u32>(shop.shelves.marks) + own_warp() * (shop.store.capacity / 32 + 1);
  Choice choice;
  for (int slot = threadIdx.x / LANES; slot < n_slots; slot += blockDim.x / LANES) {
    if (is_screened && shelf<float>(shop.shelves.tops)[slot] < bar) continue;
    int feature = shelf<int>(shop.shelves.features)[slot], drawn = 0, n_known = 0;
    List list = shop.list(feature);
    i64 boundary = 0;
    if (list.is_constant()) continue;
    if (is_screened) mark_cuts(shop, list, bar, marks);
    if (at_random) n_known = list.count_known(), drawn = draw_position(shop, feature, list, n_known, boundary);
    auto may_cut = [&](int i) { return at_random ? i == drawn || i == n_known - 1 : !is_screened || marks[i / 32] >> i % 32 & 1; };
    offer_list<LANES>(shop, feature, boundary, may_cut, choice);
  }
  return choice;
}

// Notes each slot's highest score, and returns the highest of all.
INLINE double score_slots(const Workshop& shop, int n_slots) {
  float lowest = -(float)infinity(), highest = lowest;
  for (int slot = own_warp(); slot < n_slots; slot += warps_in_block()) {
    List list = shop.list(shelf<int>(shop.shelves.features)[slot]);
    float top = lowest;
    if (!list.is_constant()) score_list(shop, list, [&](int, float score) { top = fmaxf(top, score); });
    top = warp_max(top), highest = fmaxf(highest, top);
    if (own_lane() == 0) shelf<float>(shop.shelves.tops)[slot] = top;
  }
  __syncwarp();
  return value_of(team_max(key_of_float32(__float_as_uint(highest))));
}

// Puts the best cut of the slots on the bench, if they have any.
//
// At first only the cuts near the top score are offered. If the best of them gains less than that
// promised, as when a limit rules the top out, all that could match it are offered too.
INLINE bool search_slots(const Workshop& shop, int n_slots) {
  constexpr double NEAR_TOP = 1.0 - 0x1p-9, OF_COST = 0x1p-14;  // wider than the screen's usual margins
  Bench& bench = shop.bench();
  bool is_tiny = shop.size() <= TINY_LIST, is_screened = !is_tiny && !shop.p.rule.random_cuts;
  double least_gain = -infinity();  // of the cuts to offer
  if (is_screened) {
    double top = score_slots(shop, n_slots), cost = bench.node.cost;
    if (top == -infinity()) return false;
    least_gain = lesser(bench.gauge.base + top * bench.gauge.unit, cost) * NEAR_TOP - cost * OF_COST;
  }
  for (;;) {
    Choice choice = is_tiny ? offer_slots<1>(shop, n_slots, 0.0f)
                            : offer_slots<WARP>(shop, n_slots, is_screened ? least_score(bench.gauge, least_gain) : 0.0f);
    i64 rank = team_max(choice.rank);
    double to_match = rank == NO_PRECEDENCE ? -infinity() : (double)((rank >> FEATURE_BITS) - 1) * bench.node.grid;
    if (to_match < least_gain) {
      least_gain = to_match;
      continue;
    }
    if (rank == NO_PRECEDENCE) return false;
    if (team_min(choice.rank == rank ? choice.position : HIGHEST) == choice.position && choice.rank == rank) {
      Cut& cut = bench.cut;
      cut.feature = MAX_FEATURES - (int)(rank & MAX_FEATURES), cut.boundary = choice.boundary, cut.gain = choice.gain;
      cut.missing_child = choice.missing_child, bench.middle = choice.middle, bench.position = choice.position;
    }
    __syncthreads();
    return true;
  }
}

// A node in which no drawn feature has a cut draws again.
INLINE bool find_cut(const Workshop& shop) {
  const Problem& p = shop.p;
  if (shop.size() > TINY_LIST && !p.rule.random_cuts) roughen(shop);
  for (i64 first = 0; first < p.n_features; first += p.rule.n_drawn) {
    int n_slots = (int)lesser(p.rule.n_drawn, p.n_features - first);
    __syncthreads();  // the previous features have been read
    for (int slot = threadIdx.x; slot < n_slots; slot += blockDim.x)
      shelf<int>(shop.shelves.features)[slot] =
          p.rule.n_drawn < p.n_features ? (int)drawn_feature(shop.bench().node.seed, p.n_features, first + slot) : slot;
    __syncthreads();
    if (search_slots(shop, n_slots)) return true;
  }
  return false;
}
