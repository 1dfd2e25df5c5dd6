// The float32 screen, which leaves only a few cuts to be judged in float64. Each cut gets a reach, the
// highest grade that it can have. docs/gpu-kernels.md proves the margins.
#include "search/cuts.cuh"

constexpr float NO_REACH = NO_CUT;

// Of a cut, with the missing rows on either side.
template <class Sums> INLINE float screen(const Problem& p, const Judge& judge, Sums known_left) {
  float reach = NO_REACH;
  ROLLED for (int side = 0; side < judge.n_sides; ++side) {
    auto left = [&](i64 k) { return known_left(k) + (side ? judge.missing(k) : 0); };
    if (judge.is_large_enough(left(ROWS), left(WEIGHT))) reach = fmaxf(reach, judge.gauge.reach(Criterion::score_cut(p, judge, left)));
  }
  return reach;
}

// Has the best of some cuts judged, unless it falls short of `least_grade`. `top` is their highest reach.
// `offer_from(bar)` starts afresh, offers those that reach the bar, and returns the best grade.
//
// At first only the cuts near the top are offered. If the best of them gains less than that promised,
// as when a limit rules the top out, all that could match it are offered too.
template <class OfferFrom> INLINE void sift(float top, i64 least_grade, OfferFrom offer_from) {
  constexpr float NEAR_TOP = 1.0f - 0x1p-9f, OF_COST = 0x1p-16f;  // wider than the screen's usual margins
  constexpr float COST = (float)(1 / GRID);                       // at most
  float least = bar_for(least_grade);
  if (top < least) return;
  for (float bar = fmaxf(lesser(top, COST) * NEAR_TOP - COST * OF_COST, least);;) {
    float to_match = fmaxf(bar_for(offer_from(bar)), least);
    if (to_match >= bar) return;
    bar = to_match;
  }
}

// The best of a team's cuts. All its threads know the `grade` and `position`.
struct Winner {
  Best own;
  i64 grade = NO_CUT;
  int position = 0;

  INLINE bool is_own() const { return grade != NO_CUT && own.grade == grade && own.position == position; }
};

// Each thread's cuts have an `own_top`, and `offer_from(bar)` returns the Best of those that reach the bar.
template <class Team, class OfferFrom> INLINE Winner team_sift(const Judge& judge, float own_top, OfferFrom offer_from) {
  Winner winner;
  sift(team_top<Team>(own_top), judge.least_grade, [&](float bar) {
    winner.own = own_top >= bar ? offer_from(bar) : Best{};
    return winner.grade = team_max<Team>(winner.own.grade);
  });
  if (winner.grade != NO_CUT) winner.position = (int)team_min<Team>(winner.own.grade == winner.grade ? winner.own.position : HIGHEST);
  return winner;
}
