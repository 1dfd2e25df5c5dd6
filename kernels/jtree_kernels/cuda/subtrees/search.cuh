// The best cut of the bench's node by a numeric feature. Every thread of the block must make each call.
// A team, which is a thread or a warp, takes one list at a time.
#include "rows/children.cuh"
#include "rows/random_cuts.cuh"
#include "search/precedence.cuh"
#include "search/scan.cuh"
#include "subtrees/scores.cuh"

// Draws a list's `boundary`, and returns the position of the last item up to it.
INLINE int draw_position(const Workshop& shop, int feature, const List& list, int n_known, i64& boundary) {
  auto key = [&](int position) { return shop.key(feature, id_of(list.items[position])); };
  // If the outermost values are infinite, the next ones are not.
  int second = list.count_ranks_below(rank_of(list.items[0]) + 1), last = list.count_ranks_below(rank_of(list.items[n_known - 1]));
  Range range = {};
  ROLLED for (int j = 0; j < 4; ++j) include(range, key(j < 2 ? j * second : greater(last + j - 3, 0)));
  boundary = random_boundary(shop.bench().node, feature, range);
  return count_below(key, n_known, boundary + 1) - 1;
}

// Gives each thread of a team a stretch of a list, and calls `work(judge, scanner, boundary)`.
template <class Team, class Work> INLINE void scan_list(const Workshop& shop, int feature, Work work) {
  const Problem& p = shop.p;
  List list = shop.list(feature);
  i64 boundary = 0;
  int stride = blockDim.x, width = (int)p.width, n_known = list.count_known(), first_entry = (int)shop.bench().node.start;
  int drawn = p.rule.random_cuts ? draw_position(shop, feature, list, n_known, boundary) : 0;
  int stretch = (n_known + Team::size() - 1) / Team::size(), start = lesser(Team::rank() * stretch, n_known), end = lesser(start + stretch, n_known);
  i64* left = (shop.store.sums ? shop.store.sums + (i64)blockIdx.x * 2 * width * stride : shelf<i64>(shop.shelves.sums)) + threadIdx.x;
  i64* missing = left + width * stride;
  Scanner scanner(
      left, stride, start, lesser(end, list.n - 1), [&](int i, auto add) { add_entry(p, shop.units, first_entry + id_of(list.items[i]), add); },
      [&](int i) { return p.rule.random_cuts ? i == drawn || i == n_known - 1 : values_differ(list.items[i], list.items[i + 1]); });
  ROLLED for (int k = 0; k < width; ++k) left[k * stride] = 0;
  if (!is_thread<Team> || n_known < list.n)
    ROLLED for (int i = start; i < end; ++i) scanner.add(i);
  ROLLED for (int k = 0; k < width; ++k) {
    i64 own = left[k * stride], through = own, known = own;
    if (!is_thread<Team>) through = warp_running_sum(own), known = last_lanes(through);
    left[k * stride] = through - own, missing[k * stride] = n_known < list.n ? shop.totals()[k] - known : 0;
  }
  work(open_feature(p, shop.nodes(), 0, feature, missing, stride), scanner, boundary);
}

// Whether the bench's node is screened by `screen_list`, which needs `roughen`, or else by its exact sums.
INLINE bool has_rough_lists(const Workshop& shop) {
  return Criterion::SCREENS_ROUGH_LISTS && shop.size() > TINY_LIST && shop.p.n_outputs == 1 && !shop.p.rule.random_cuts;
}

// Notes each slot's highest reach, and returns the highest of all.
template <class Team> INLINE float screen_slots(const Workshop& shop, int n_slots) {
  float highest = NO_REACH;
  shop.share_out<Team>(n_slots, [&](int slot) {
    int feature = shop.feature(slot), n_admissible = 0;
    List list = shop.list(feature);
    float top = NO_REACH;
    if (!list.is_constant() && !shop.has_levels(feature)) {
      if (!is_thread<Team> && has_rough_lists(shop)) top = screen_list(shop, list);
      else scan_list<Team>(shop, feature, [&](const Judge& judge, const auto& scanner, i64) {
        top = team_top<Team>(scanner.screen_all(shop.p, judge, n_admissible));
      });
    }
    highest = fmaxf(highest, top);
    if (Team::rank() == 0) shelf<float>(shop.shelves.tops)[slot] = top;
  });
  Team::sync();
  return team_top(highest);
}

// The best of the cuts that one thread has been offered, of any feature.
struct Choice {
  i64 rank = NO_PRECEDENCE, boundary = 0;  // the latter of a random cut
  double gain = 0, middle = 0;
  int position = 0, missing_child = NO_CHILD;
};

template <class Team> INLINE Choice offer_slots(const Workshop& shop, int n_slots, float bar) {
  Choice choice;
  shop.share_out<Team>(n_slots, [&](int slot) {
    if (shelf<float>(shop.shelves.tops)[slot] < bar) return;
    int feature = shop.feature(slot);
    scan_list<Team>(shop, feature, [&](const Judge& judge, const auto& scanner, i64 boundary) {
      Best best = scanner.offer_from(shop.p, judge, bar);
      if (i64 rank = precedence(best.grade, feature); rank > choice.rank)
        choice = Choice{rank, boundary, best.gain, judge.trend ? middle_of(best) : 0.0, best.position, best.missing_child};
    });
  });
  return choice;
}

// Puts the best cut of the numeric slots on the bench, and returns its precedence.
template <class Team> INLINE i64 search_numbers(const Workshop& shop, int n_slots) {
  i64 rank = NO_PRECEDENCE;
  sift(screen_slots<Team>(shop, n_slots), 0, [&](float bar) -> i64 {
    Choice choice = offer_slots<Team>(shop, n_slots, bar);
    rank = team_max(choice.rank);
    if (rank == NO_PRECEDENCE) return NO_CUT;
    if (team_min(choice.rank == rank ? choice.position : HIGHEST) == choice.position && choice.rank == rank) {
      Bench& bench = shop.bench();
      Cut& cut = bench.cut;
      cut.feature = feature_of(rank), cut.boundary = choice.boundary, cut.gain = choice.gain;
      cut.missing_child = choice.missing_child, bench.middle = choice.middle, bench.position = choice.position;
    }
    __syncthreads();
    return rank >> FEATURE_BITS;
  });
  return rank;
}
